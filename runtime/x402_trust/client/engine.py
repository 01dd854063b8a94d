"""A client's life. Its work runs on an event loop of its own, in a thread that starts with the first call.

So a payment does not depend on the caller's loop, which may end or be replaced at any moment. The thread never keeps
a program from exiting; a payment in flight does, until it is saved. A forked child builds everything anew, and
leaves alone what it has inherited: those sockets and that loop are still its parent's.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from x402_trust.base.threads import DaemonThreads, callers_loop
from x402_trust.core import Core
from x402_trust.errors import SettingsError
from x402_trust.payment import handover

T = TypeVar("T")
Work = Callable[[Core], Awaitable[T]]

_MAX_THREADS = 32
# A close waits this long for callers to take their answers, which closes their payments. Their loop may have stopped.
_RETURN_SECONDS = 1

# Set during a call, and so also in the user's functions that it calls back.
_working_for: ContextVar["_Worker | None"] = ContextVar("x402_trust_working_for", default=None)


class Engine:
    def __init__(self, build: Callable[[], Core]) -> None:
        self._build = build
        self._by_process: dict[int, _Worker] = {}
        self._closed = False
        self.settings = self._worker().core.settings

    def block(self, work: Work[T]) -> T:
        worker = self._worker()
        if threading.current_thread() is worker.thread:
            raise SettingsError("client_busy", "A callback has called its own client.", "Use another client there.")
        with worker.handing_over():
            future = worker.submit(work, None)
            try:
                return future.result()
            finally:
                # After Ctrl-C the call must not go on to sign.
                future.cancel()

    async def run(self, work: Work[T]) -> T:
        worker = self._by_process.get(os.getpid())
        if worker and threading.current_thread() is worker.thread:
            return await work(worker.core)
        worker = self._worker()
        with worker.handing_over():
            return await asyncio.wrap_future(worker.submit(work, _running_loop()))

    def close(self) -> Future[None] | None:
        """Begin to close, from any thread. The future is done once every payment in flight has been saved."""
        self._closed = True
        worker = self._by_process.pop(os.getpid(), None)
        stopped = worker.stop() if worker else None
        # The close waits for the calls in progress, so a callback of one of them must not wait for the close.
        return None if _working_for.get() is worker else stopped

    def _worker(self) -> "_Worker":
        if self._closed:
            raise _closed()
        pid = os.getpid()
        return self._by_process.get(pid) or self._by_process.setdefault(pid, _Worker(self._build()))


class _Worker:
    """The parts and the thread of one client in one process."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._calls: set[asyncio.Task[Any] | None] = set()
        self._callers: set[object] = set()
        self._lock = threading.RLock()
        self._stopping = False
        self._stopped: Future[None] = Future()
        # A caller who stops waiting for the close must not cancel it.
        self._stopped.set_running_or_notify_cancel()

    @contextmanager
    def handing_over(self) -> Iterator[None]:
        self._callers.add(caller := object())
        try:
            with handover.on_return():
                yield
        finally:
            self._callers.discard(caller)

    def submit(self, work: Work[T], caller: asyncio.AbstractEventLoop | None) -> Future[T]:
        async def call() -> T:
            callers_loop.set(caller)
            _working_for.set(self)
            self._calls.add(task := asyncio.current_task())
            try:
                return await work(self.core)
            finally:
                self._calls.discard(task)

        with self._lock:
            if self._stopping:
                raise _closed()
            return asyncio.run_coroutine_threadsafe(call(), self._loop or self._start())

    def stop(self) -> Future[None] | None:
        with self._lock:
            self._stopping = True
            if self._loop is None:
                self.core.clean_up()
                return None
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop)
            return self._stopped

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = self._loop = asyncio.new_event_loop()
        loop.set_default_executor(DaemonThreads(_MAX_THREADS))

        def serve() -> None:
            loop.run_forever()
            # A handover that comes too late leaves its payment open, which is the safe side.
            if late := asyncio.all_tasks(loop):
                for task in late:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(late))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()
            self._stopped.set_result(None)

        self.thread = threading.Thread(target=serve, name="x402-trust", daemon=True)
        self.thread.start()
        return loop

    async def _wind_down(self) -> None:
        try:
            if calls := set(filter(None, self._calls)):
                await asyncio.wait(calls)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETURN_SECONDS):
                    while self._callers:
                        await asyncio.sleep(0.001)
            await self.core.aclose()
        finally:
            asyncio.get_running_loop().stop()


def _running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise SettingsError(
            "needs_asyncio", "AsyncClient needs asyncio.", "Under trio, call a Client through trio.to_thread.run_sync."
        ) from None


def _closed() -> SettingsError:
    return SettingsError("client_closed", "The client is closed.", "Make a new one.")
