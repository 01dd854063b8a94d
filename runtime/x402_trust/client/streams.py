"""A seller's answer that the caller reads in pieces, on its own thread or event loop."""

from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Self

import httpx

from x402_trust.base.content_type import text_decoder
from x402_trust.client.engine import Engine
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, SettingsError, X402TrustError
from x402_trust.records.calls import Payment
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.incoming import Incoming


class Reader:
    """Carries the pieces of an `Incoming` from the client's event loop to the caller, and closes it at their end."""

    def __init__(self, engine: Engine, incoming: Incoming) -> None:
        self.incoming = incoming
        self._engine = engine
        # True during a read. If the caller is interrupted then, a piece may have been taken that it never sees.
        self._is_reading = False
        self._is_closed = False

    def pieces(self) -> Iterator[bytes]:
        while not self._is_closed:
            self._is_reading = True
            piece, self._is_reading = self._engine.block(self._read), False
            if piece:
                yield piece

    async def apieces(self) -> AsyncIterator[bytes]:
        while not self._is_closed:
            self._is_reading = True
            piece, self._is_reading = await self._engine.run(self._read), False
            if piece:
                yield piece

    def close(self, *, is_lost: bool = False) -> None:
        # If the client was closed first, the payment stays open, which is the safe side.
        with suppress(SettingsError):
            if not self._is_closed:
                self._engine.block(lambda _: self._close(is_lost or self._is_reading))

    async def aclose(self, *, is_lost: bool = False) -> None:
        with suppress(SettingsError):
            if not self._is_closed:
                await self._engine.run(lambda _: self._close(is_lost or self._is_reading))

    async def _read(self, _: Core) -> bytes:
        try:
            piece = await self.incoming.read()
        except X402TrustError:
            await self._close(False)
            raise
        if not piece:
            await self._close(False)
        return piece

    async def _close(self, is_lost: bool) -> None:
        self._is_closed = True
        await self.incoming.close(is_lost=is_lost)


class _Lines:
    """Splits text only at CR and LF, as server-sent events do. JSON may hold other characters that count as breaks."""

    def __init__(self, content_type: str | None) -> None:
        self._decoder = text_decoder(content_type)
        self._whole: deque[str] = deque()
        self._begun: list[str] = []

    @property
    def has_more(self) -> bool:
        return any(self._whole) or any(self._begun)

    def after(self, piece: bytes) -> Iterator[str]:
        """The lines that this piece completes. An empty piece ends the text."""
        *ends, rest = self._decoder.decode(piece, final=not piece).split("\n")
        for end in ends:
            self._whole.append("".join([*self._begun, end]))
            self._begun.clear()
        self._begun.append(rest)
        if not piece and any(self._begun):
            self._whole.append("".join(self._begun))
        while self._whole:
            yield self._whole.popleft()


class _Answer:
    def __init__(self, client: object, engine: Engine, call: Fetch) -> None:
        # Keep a reference to the client, because it closes its engine when it is garbage-collected.
        self._client = client
        self._engine = engine
        self._call = call
        self._opened: Reader | None = None
        self._lines: _Lines | None = None
        self._is_being_read = False

    @property
    def result(self) -> FetchResult:
        """The facts that `fetch` would return, such as `charged` and `warnings`. It gets its `saved_id` at the end."""
        return self._reader.incoming.result

    @property
    def status_code(self) -> int:
        return self.result.status_code

    @property
    def headers(self) -> httpx.Headers:
        return self.result.headers

    @property
    def payment(self) -> Payment | None:
        return self.result.payment

    @property
    def _reader(self) -> Reader:
        if self._opened is None:
            raise ArgumentError("invalid_arguments", "The stream is not open.", "Use it in a `with` statement.")
        return self._opened

    async def _open(self, core: Core) -> Reader:
        if self._opened:
            raise ArgumentError("invalid_arguments", "A stream can be opened only once.", "Call `stream` again.")
        return Reader(self._engine, (await core.buyer.open(self._call)).result())

    def _once(self) -> Reader:
        if self._is_being_read:
            raise ArgumentError("invalid_arguments", "A stream can be read only once.", "Keep the first iterator.")
        reader, self._is_being_read = self._reader, True
        return reader

    def _is_lost(self, error: object) -> bool:
        return error is not None or bool(self._lines and self._lines.has_more)


class Stream(_Answer):
    """What `Client.stream` returns. Entering it makes the request, and pays if that is needed."""

    def __enter__(self) -> Self:
        self._opened = self._engine.block(self._open)
        return self

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        self._reader.close(is_lost=self._is_lost(error))

    def iter_bytes(self) -> Iterator[bytes]:
        """Yield the body in pieces, as they arrive. If the answer is cut off, an error follows the last piece."""
        return self._once().pieces()

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines of the body, without their line ends."""
        pieces = self.iter_bytes()
        self._lines = lines = _Lines(self.headers.get("content-type"))
        for piece in pieces:
            yield from lines.after(piece)
        yield from lines.after(b"")


class AsyncStream(_Answer):
    """What `AsyncClient.stream` returns. Entering it makes the request, and pays if that is needed."""

    async def __aenter__(self) -> Self:
        self._opened = await self._engine.run(self._open)
        return self

    async def __aexit__(self, _kind: object, error: object, _traceback: object) -> None:
        await self._reader.aclose(is_lost=self._is_lost(error))

    def iter_bytes(self) -> AsyncIterator[bytes]:
        """Yield the body in pieces, as they arrive. If the answer is cut off, an error follows the last piece."""
        return self._once().apieces()

    async def iter_lines(self) -> AsyncIterator[str]:
        """Yield the lines of the body, without their line ends."""
        pieces = self.iter_bytes()
        self._lines = lines = _Lines(self.headers.get("content-type"))
        async for piece in pieces:
            for line in lines.after(piece):
                yield line
        for line in lines.after(b""):
            yield line


def blocking(stream: AsyncStream) -> Stream:
    """The same request, which has not been made yet, for a caller without an event loop."""
    return Stream(stream._client, stream._engine, stream._call)
