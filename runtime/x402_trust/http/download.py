"""Reads the body of a reply from its connection, once, within a size limit and a deadline."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import httpx

from x402_trust.errors import with_facts
from x402_trust.http.compression import DamagedBody, layers_to_unpack, unpacked
from x402_trust.http.reply import MAX_BODY_BYTES, PIECE_BYTES, BrokenExchange, Reply

# A stream that never ends is stopped after this long.
MAX_STREAM_SECONDS = 3600
# The reasons with which we stop a download ourselves. They are no failure of the seller.
OUR_LIMITS = ("response_too_large", "stream_too_long", "client_closed")
NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError)


class CannotBeUnpacked(BrokenExchange):
    """The body is not what its Content-Encoding says."""


@dataclass(frozen=True)
class BodyLimits:
    """`max_bytes` limits the body both as it is sent and after unpacking. `advice` is the hint for a larger one.

    With `silence`, the request's deadline covers only the wait for the body's first byte. After that, the body may take
    up to `MAX_STREAM_SECONDS`, as long as it never pauses for more than `silence` seconds.
    """

    max_bytes: int
    advice: str
    silence: float | None = None


class Download:
    def __init__(
        self,
        response: httpx.Response,
        limits: BodyLimits,
        deadline: float,
        explain: Callable[[Exception], BrokenExchange],
        on_close: Callable[["Download"], None],
    ) -> None:
        """`deadline` is a time on the event loop's clock. `explain` turns a network error into ours."""
        self.limits = limits
        self._response = response
        self._head = Reply(response.status_code, response.headers, b"")
        self._layers = layers_to_unpack(response.headers) if "content-encoding" in response.headers else None
        self._explain = explain
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._deadline = deadline
        self._too_long_at = self._loop.time() + MAX_STREAM_SECONDS
        self._closing_at = math.inf
        self._timeout: asyncio.Timeout | None = None
        self._has_begun = False
        # The start of a compressed body as it was sent. It goes into the error if the body cannot be unpacked.
        self._packed = bytearray()

    def head(self) -> Reply:
        """The status and the headers that describe the bytes of `pieces()`."""
        if self._layers is None:
            return self._head
        headers = self._head.headers.copy()
        del headers["content-encoding"]
        headers.pop("content-length", None)
        return replace(self._head, headers=headers)

    def reply_with(self, body: bytes) -> Reply:
        """The reply, given all the bytes of `pieces()`."""
        if self._layers is None or not self._has_begun:
            return replace(self._head, body=body)
        reply = replace(self.head(), body=body)
        reply.headers["content-length"] = str(len(body))
        return reply

    async def whole(self) -> Reply:
        return self.reply_with(b"".join([piece async for piece in self.pieces()]))

    async def pieces(self) -> AsyncIterator[bytes]:
        """The body, unpacked if we know its encoding. Raises `BrokenExchange` if it does not arrive whole."""
        # We read the raw bytes, because httpx would unpack them without any limit.
        pieces = sent = self._within(self.limits.max_bytes, self._in_time(self._response.aiter_raw()))
        # Two layers can turn a kilobyte into a gigabyte, and no large file is compressed twice.
        limit = min(self.limits.max_bytes, MAX_BODY_BYTES) if self._layers == 2 else self.limits.max_bytes
        for _ in range(self._layers or 0):
            pieces = self._within(limit, unpacked(pieces))
        try:
            async for piece in pieces:
                yield piece
        except DamagedBody:
            raise await self._damaged(sent) from None
        except BrokenExchange as broken:
            raise with_facts(broken, head=self._head) from None
        finally:
            await self.aclose()

    def end_within(self, seconds: float) -> None:
        """Stop a stream that has not ended by then, because the client is closing."""
        self._closing_at = min(self._closing_at, self._loop.time() + seconds)
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(min(self._closing_at, self._timeout.when() or math.inf))

    async def aclose(self) -> None:
        self._on_close(self)
        await self._response.aclose()

    async def _in_time(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        silence, until = self.limits.silence, self._deadline
        while True:
            try:
                async with asyncio.timeout_at(min(until, self._too_long_at, self._closing_at)) as self._timeout:
                    chunk = await anext(chunks, None)
            except NETWORK_ERRORS as error:
                raise self._stopped(error) from None
            finally:
                self._timeout = None
            if chunk is None:
                return
            self._has_begun = True
            if self._layers and len(self._packed) <= PIECE_BYTES:
                self._packed += chunk
            yield chunk
            if silence:
                until = self._loop.time() + silence

    async def _within(self, limit: int, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        room = limit
        async for piece in pieces:
            if len(piece) > room:
                if room:
                    yield piece[:room]
                message = f"The answer is too large: over the limit of {limit / 2**20:g} MB."
                raise BrokenExchange("response_too_large", message, self.limits.advice)
            room -= len(piece)
            yield piece

    def _stopped(self, error: Exception) -> BrokenExchange:
        # A timer may fire a moment before its time.
        now, silence = self._loop.time() + 0.05, self.limits.silence
        if not isinstance(error, TimeoutError):
            return self._explain(error)
        if now >= self._closing_at:
            return BrokenExchange("client_closed", "The client was closed before the stream had ended.", "Try again.")
        if now >= self._too_long_at:
            message = f"The answer had not ended after {MAX_STREAM_SECONDS} s, which is the limit."
            return BrokenExchange("stream_too_long", message, "Ask for less.")
        if silence and self._has_begun:
            message = f"The answer stopped: nothing more came for {silence:g} s."
            return BrokenExchange("timeout", message, "Try again, or raise X402_TIMEOUT_MS.")
        return self._explain(error)

    async def _damaged(self, rest: AsyncIterator[bytes]) -> BrokenExchange:
        with suppress(BrokenExchange):
            while len(self._packed) <= PIECE_BYTES and await anext(rest, None) is not None:
                pass
        message = "The answer is cut off or damaged: it cannot be unpacked as its Content-Encoding says."
        body = bytes(self._packed) if len(self._packed) <= PIECE_BYTES else b""
        error = CannotBeUnpacked("connection_lost", message, "Try again.")
        return with_facts(error, head=replace(self._head, body=body))
