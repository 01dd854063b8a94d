import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress

import pytest

from tests.support.console import PASSWORD, Visitor
from x402_trust.client.internal import ServerClient
from x402_trust.console import serving
from x402_trust.console.access import Access


@pytest.fixture
def console(stage):
    """Serves the console from a thread, so that it follows the `clock`. Gives a function that makes a new visitor."""

    def start(**settings):
        settings = stage.settings(**{"console_password": PASSWORD} | settings)
        listener, running = socket.create_server(("127.0.0.1", 0)), Future()

        async def serve():
            client = ServerClient(settings)

            async def core():
                return client.core

            running.set_result((asyncio.get_running_loop(), asyncio.current_task()))
            with suppress(asyncio.CancelledError):
                await serving.serve(core, Access(PASSWORD), listener, "127.0.0.1", settings.console_url)
            await client.aclose()

        (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
        loop, task = running.result(30)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, task.cancel)
        return lambda: stack.enter_context(Visitor(f"http://127.0.0.1:{listener.getsockname()[1]}"))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def visitor(console):
    return console()


@pytest.fixture
def owner(visitor):
    (signed_in := visitor()).sign_in()
    return signed_in
