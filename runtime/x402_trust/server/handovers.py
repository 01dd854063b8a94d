"""Deciding when the MCP host has received a paid answer, so that its payment can be closed.

The host has the answer once it is written to a live connection, unless the host cancels the call just afterwards. Such
a cancellation was sent while the answer was on its way, and the host will discard the answer.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from mcp.server.context import ServerRequestContext

from x402_trust.payment.handover import Handover

# The entry of an HTTP request's ASGI scope that lists its paid results that have not been written yet.
UNWRITTEN = "x402_trust.unwritten"
# Some hosts cancel calls that ended long ago. If a cancellation comes more than this long after the answer was written,
# the host had already received the answer.
_CANCEL_WINDOW_SECONDS = 5
# A cancellation must be remembered for longer than its call can last. The paid request alone may take 320 seconds.
_REMEMBERED_SECONDS = 900


@dataclass
class PendingResult:
    """A paid result on its way to the host. Its payments are closed once the host has it."""

    handover: Handover
    made_at: float = field(default_factory=time.monotonic)
    written_at: float | None = None
    cancelled: bool = False

    def written(self) -> None:
        if not self.cancelled and self.written_at is None:
            self.written_at = time.monotonic()
            self.handover.complete()

    def can_be_forgotten(self) -> bool:
        since, seconds = (
            (self.written_at, _CANCEL_WINDOW_SECONDS) if self.written_at else (self.made_at, _REMEMBERED_SECONDS)
        )
        return time.monotonic() - since > seconds

    def cancel(self) -> None:
        self.cancelled = True
        if self.written_at and time.monotonic() - self.written_at < _CANCEL_WINDOW_SECONDS:
            self.handover.take_back()


class Handovers:
    def __init__(self) -> None:
        self._recent: dict[tuple[str | None, str], PendingResult] = {}

    def expect(self, context: ServerRequestContext[Any], handover: Handover) -> None:
        key = (_session(context), str(context.request_id))
        earlier = self._recent.pop(key, None)
        pending = PendingResult(handover, cancelled=bool(earlier and not earlier.handover))
        self._remember(key, pending)
        if context.request:
            context.request.scope[UNWRITTEN].append(pending)

    def written_to_stdout(self, request_id: object) -> None:
        if pending := self._recent.get(("", str(request_id))):
            pending.written()

    def cancelled(self, context: ServerRequestContext[Any], request_id: object) -> None:
        # Without a session, two hosts may use the same request id, so ignore the cancellation. Such a host cancels a
        # call by disconnecting.
        if (session := _session(context)) is None:
            return
        if pending := self._recent.get(key := (session, str(request_id))):
            pending.cancel()
        elif context.request:
            # Over HTTP a cancellation can arrive before its call. An empty handover records that for `expect`.
            self._remember(key, PendingResult(Handover(), cancelled=True))

    def _remember(self, key: tuple[str | None, str], pending: PendingResult) -> None:
        while self._recent and next(iter(self._recent.values())).can_be_forgotten():
            del self._recent[next(iter(self._recent))]
        self._recent[key] = pending


def _session(context: ServerRequestContext[Any]) -> str | None:
    return context.request.headers.get("mcp-session-id") if context.request else ""
