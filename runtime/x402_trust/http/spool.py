"""Takes in a body as fast as it arrives, so that any number of readers can follow it at their own pace.

The bytes go to a temporary file that has no name, so a slow reader costs no memory.
"""

import asyncio
import tempfile
import weakref
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import IO

from x402_trust.http.download import Download
from x402_trust.http.reply import MAX_BODY_BYTES, PIECE_BYTES, BrokenExchange, Reply

_IN_MEMORY_BYTES = 256 * 1024


class Spool:
    def __init__(self, source: AsyncIterator[bytes]) -> None:
        # The number of bytes that have arrived. The first of them are in the file, and the rest are in the tail.
        self.size = 0
        self._file: IO[bytes] | None = None
        self._tail = bytearray()
        self.has_ended = False
        # Set if the body ended before it was whole.
        self.error: BrokenExchange | None = None
        self._changed = asyncio.Event()
        self._filling = asyncio.create_task(self._fill(source))

    async def pieces(self, gather_seconds: float = 0) -> AsyncIterator[bytes]:
        """The bytes from the start, as they arrive. A piece that is not full waits `gather_seconds` for more."""
        position = 0
        while True:
            await self.wait_for(position + 1)
            if gather_seconds:
                await self.wait_for(position + PIECE_BYTES, gather_seconds)
            if position == self.size:
                break
            piece = self._read(position)
            position += len(piece)
            yield piece
        if self.error:
            raise self.error

    async def wait_for(self, size: float, seconds: float | None = None) -> None:
        """Wait until this many bytes have arrived, the body has ended, or the seconds are over."""
        if self.size < size and not self.has_ended:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self.size < size and not self.has_ended:
                        await self._changed.wait()

    def abandon(self) -> None:
        self._filling.cancel()

    async def _fill(self, source: AsyncIterator[bytes]) -> None:
        try:
            async for chunk in source:
                self._add(chunk)
                self._tell_readers()
        except BrokenExchange as broken:
            self.error = broken
        except BaseException:
            self.error = BrokenExchange("client_closed", "The download was stopped before its end.", "Try again.")
            raise
        finally:
            self.has_ended = True
            self._tell_readers()

    def _tell_readers(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _add(self, chunk: bytes) -> None:
        self._tail += chunk
        self.size += len(chunk)
        if len(self._tail) < _IN_MEMORY_BYTES:
            return
        try:
            file = self._file or self._open_file()
            file.seek(self.size - len(self._tail))
            del self._tail[: file.write(self._tail)]
        except OSError as error:
            # The answer may have been paid for, so a full disk loses it only if it does not fit in memory either.
            if len(self._tail) > MAX_BODY_BYTES:
                message = (
                    f"The answer is too large for memory, and no temporary file can be written ({error.strerror})."
                )
                raise BrokenExchange("response_too_large", message, "Free some space, or set TMPDIR.") from None

    def _open_file(self) -> IO[bytes]:
        self._file = tempfile.TemporaryFile(buffering=0, prefix="x402-trust-")  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False
        return self._file

    def _read(self, position: int) -> bytes:
        in_file = self.size - len(self._tail)
        piece = b""
        if self._file and position < in_file:
            self._file.seek(position)
            piece = self._file.read(min(PIECE_BYTES, in_file - position))
        if (start := position + len(piece) - in_file) >= 0:
            piece += self._tail[start : start + PIECE_BYTES - len(piece)]
        return piece


async def spooled(reply: Reply, patience: float | None) -> Reply:
    """Start to take in the reply's body. One that is small and ends within `patience` seconds is returned whole.

    Raises `BrokenExchange` if the body has ended by then with nothing that could be used.
    """
    if not isinstance(download := reply.stream, Download):
        return reply
    spool = Spool(download.pieces())
    try:
        await spool.wait_for(PIECE_BYTES + 1, patience)
    except asyncio.CancelledError:
        spool.abandon()
        raise
    if (error := spool.error) and (not spool.size or (error.head and error.head.body)):
        raise error
    if spool.has_ended and not error and spool.size <= PIECE_BYTES:
        return download.reply_with(b"".join([piece async for piece in spool.pieces()]))
    return Reply(reply.status, reply.headers, b"", spool)
