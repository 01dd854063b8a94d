"""Sends one listener's alerts from the outbox. Each listener has its own courier, so none holds up another."""

import asyncio
import logging
from contextlib import suppress

from x402_trust.base.listeners import Listener
from x402_trust.base.threads import call_back_slowly
from x402_trust.payment.ledger import StoreError
from x402_trust.store import outbox
from x402_trust.store.database import Database

_SEND_SECONDS = 60
# A claim outlasts the sending, so another process takes an alert over only if this one has died.
_CLAIM_SECONDS = _SEND_SECONDS + 30

log = logging.getLogger("x402_trust")


async def send(listener: Listener, title: str, body: str) -> bool:
    """Whether the listener has taken the alert."""
    # The text of an exception could quote the listener's URL.
    with suppress(Exception):
        async with asyncio.timeout(_SEND_SECONDS):
            return bool(await call_back_slowly(listener.send, f"x402-trust: {title}", body))
    return False


class Courier:
    def __init__(self, database: Database, listener: Listener) -> None:
        self._database = database
        self._listener = listener
        self._task: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Task[None]:
        """Begin to send what is due, unless that is under way."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._send_what_is_due())
        return self._task

    async def finish(self) -> None:
        """Send what is due. If this is cancelled, an alert that is on its way stays in the outbox."""
        if self._task:
            await self._task
        await self.start()

    async def _send_what_is_due(self) -> None:
        """This stops at the first failure, so that a listener that is down is not flooded."""
        with suppress(StoreError):
            while due := await self._database.read(outbox.next_due, self._listener.key):
                letter = await self._database.write_one_unsynced(outbox.claim, due, _CLAIM_SECONDS)
                if letter and not await self._send(letter):
                    return

    async def _send(self, letter: outbox.Letter) -> bool:
        was_sent = False
        try:
            was_sent = await send(self._listener, letter.title, letter.body)
        finally:
            await self._database.write_one_unsynced(outbox.release, letter, was_sent=was_sent)
            if not was_sent and letter.tries == 1:
                log.warning("X402_NOTIFY_URL: %s did not take an alert. It will be tried again.", self._listener.name)
        return was_sent
