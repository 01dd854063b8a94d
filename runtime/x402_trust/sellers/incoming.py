"""A seller's answer on its way to the caller, who may take it whole, in pieces or as a file.

A paid answer counts as handed over only once the caller has taken all of it. Until then its payment stays open, so an
identical call gets the answer from its start and pays nothing.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from x402_trust.errors import PaymentUnknownError, X402TrustError, with_facts
from x402_trust.files import UNWRITABLE, NewFile
from x402_trust.http.download import Download
from x402_trust.http.reply import MAX_BODY_BYTES, BrokenExchange
from x402_trust.http.spool import Spool
from x402_trust.payment.body import InMemory
from x402_trust.payment.outcome import Outcome
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.goods import Goods

# OpenAI's protocol ends a stream with this event, and its SDKs stop reading there.
_LAST_EVENT = b"data: [DONE]"
# When a caller has taken every byte so far and leaves, we wait this long to see whether the stream ends there.
_END_SECONDS = 0.5
_FREE_REPEAT = "Repeating the call pays nothing new."


class Incoming:
    """Use it on the client's own event loop, and always close it."""

    def __init__(
        self,
        outcome: Outcome[Goods],
        seconds: float,
        on_close: Callable[[Outcome[Goods] | None], None],
        on_read: Callable[[int], Awaitable[None]],
    ) -> None:
        """`seconds` limits the wait for an answer that is wanted whole.

        `on_close` gets the outcome if it has reached the caller, and otherwise None. `on_read` gets the id of an
        incomplete answer, all of whose bytes the caller has had.
        """
        goods = outcome.result()
        # The result has the content only if `is_whole`. It gets its `saved_id` when the body has ended.
        self.result = goods.result
        self.is_whole = goods.body is None
        self._body = goods.body or InMemory(goods.result.content)
        self._outcome = outcome
        self._seconds = seconds
        self._on_close = on_close
        self._on_read = on_read
        self._pieces: AsyncIterator[bytes] = (piece async for piece in self._body.pieces() if piece)
        self._taken = 0
        self._last_bytes = b""
        self._has_ended = False
        # True if bytes were taken that did not reach the caller, because its file could not be written.
        self._is_lost = False
        self._is_closed = False

    @property
    def seconds_to_repeat(self) -> int:
        """After an error: for how long a repeat would send the same payment again."""
        return self._outcome.seconds_to_repeat

    async def read(self) -> bytes:
        """The next piece, as soon as it is there. It is empty at the end. A cut answer raises an error there."""
        try:
            return await self._next_piece()
        except PaymentUnknownError as cut:
            if cut.saved_id:
                await self._on_read(cut.saved_id)
            raise

    async def arrived(self) -> int | None:
        """Wait until the body is here and saved, and return its size. A free body that is read live has none yet."""
        if isinstance(body := self._body, Download):
            return None
        try:
            async with asyncio.timeout(self._seconds):
                if isinstance(body, Spool):
                    await body.wait_for(math.inf)
                await self._finish()
        except TimeoutError:
            message = f"The answer is still arriving after {self._seconds:g} s. {body.size:,} bytes are here so far."
            hint = "It is saved as it comes. Repeat the call, or read it as a stream; neither pays again."
            raise PaymentUnknownError("timeout", message, hint, payment=self.result.payment) from None
        if isinstance(body, Spool) and body.error:
            raise _cut_off(body.error, body.size)
        return body.size

    async def whole(self) -> FetchResult:
        if self.is_whole:
            self._has_ended = True
            return self.result
        if (size := await self.arrived()) and size > MAX_BODY_BYTES:
            raise self._too_large(size)
        pieces = []
        while piece := await self._next_piece():
            pieces.append(piece)
            if self._taken > MAX_BODY_BYTES:
                raise self._too_large(self._taken)
        headers = self.result.headers.copy()
        if isinstance(self._body, Download | Spool) and "content-length" in headers:
            headers["content-length"] = str(self._taken)
        return replace(self.result, headers=headers, content=b"".join(pieces))

    async def write_to(self, file: NewFile) -> FetchResult:
        try:
            while piece := await self._next_piece():
                await asyncio.to_thread(file.write, piece)
            path: Path = await asyncio.to_thread(file.finish)
        except X402TrustError as error:
            if error.reason != UNWRITABLE or self.result.payment is None:
                raise
            self._is_lost = True
            facts = {"payment": self.result.payment, "saved_id": self.result.saved_id}
            raise with_facts(error, hint=f"{error.hint} {_FREE_REPEAT}", **facts) from None
        return replace(self.result, content=b"", file=path, size=self._taken)

    async def close(self, *, is_lost: bool = False) -> None:
        """Pass `is_lost` if a piece that was read may not have reached the caller. A paid body goes on being saved."""
        if self._is_closed:
            return
        self._is_closed, reached = True, None
        try:
            reached = None if is_lost or self._is_lost else await self._what_reached_the_caller()
        finally:
            self._on_close(reached)
            if isinstance(self._body, Download):
                await self._body.aclose()
            elif isinstance(self._body, Spool) and not self._outcome.paid:
                self._body.abandon()

    async def _next_piece(self) -> bytes:
        try:
            piece = await anext(self._pieces, b"")
        except BrokenExchange as broken:
            await self._finish()
            raise _cut_off(broken, self._taken) from None
        if piece:
            self._taken, self._last_bytes = self._taken + len(piece), (self._last_bytes + piece[-32:])[-32:]
        else:
            await self._finish()
            self._has_ended = True
        return piece

    async def _what_reached_the_caller(self) -> Outcome[Goods] | None:
        body, outcome = self._body, self._outcome
        if self._has_ended or isinstance(outcome.value, X402TrustError) or isinstance(body, Download):
            return outcome
        saw_last_event = self._last_bytes.rstrip().endswith(_LAST_EVENT)
        if not (outcome.ending and isinstance(body, Spool)):
            may_lack_its_end = isinstance(body, Spool) and (body.error or not body.has_ended)
            return outcome if saw_last_event or (self._taken == body.size and not may_lack_its_end) else None
        if saw_last_event or self._taken == body.size:
            await body.wait_for(self._taken + 1, _END_SECONDS)
        if body.has_ended and not body.error and self._taken == body.size:
            return await asyncio.shield(outcome.ending)
        return replace(outcome, to_close=self.result.payment) if saw_last_event else None

    async def _finish(self) -> None:
        """Wait until a paid body has been saved. Raises its error if it was cut off."""
        if ending := self._outcome.ending:
            self._outcome = await asyncio.shield(ending)
            final = self._outcome.result().result
            warnings = tuple(dict.fromkeys((*self.result.warnings, *final.warnings)))
            self.result = replace(self.result, payment=final.payment, saved_id=final.saved_id, warnings=warnings)

    def _too_large(self, size: int) -> X402TrustError:
        result, limit = self.result, f"the limit of {MAX_BODY_BYTES // 2**20} MB for memory"
        advice = "Write it to a file, with `to=` in Python or `-o` on the command line."
        if result.payment is None:
            return BrokenExchange("response_too_large", f"The answer is too large: over {limit}.", advice)
        kept = f"It is saved as answer {result.saved_id}." if result.saved_id else "It could not be saved."
        message = f"The answer was paid for and has arrived, but its {size:,} bytes are over {limit}. {kept}"
        export = f" Or run `x402-trust saved {result.saved_id} --export FILE`." if result.saved_id else ""
        error = PaymentUnknownError("response_too_large", message, f"{advice} {_FREE_REPEAT}{export}")
        return with_facts(error, payment=result.payment, saved_id=result.saved_id)


def _cut_off(broken: BrokenExchange, size: int) -> BrokenExchange:
    return with_facts(broken, message=f"{broken.message} {size:,} bytes had arrived.", arrived=size)
