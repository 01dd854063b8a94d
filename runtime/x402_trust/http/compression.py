"""Unpacks a compressed reply as it arrives, with a limit on the work for each byte of the result."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator

import httpx

from x402_trust.http.reply import PIECE_BYTES

# We do not ask for deflate, because servers disagree on its format. We still read it if it comes in the standard
# format.
ACCEPT_ENCODING = "gzip"

_KNOWN_CODINGS = {"gzip", "x-gzip", "deflate"}
# A proxy sometimes compresses a body that is already compressed. No honest reply has more layers than that.
_MAX_LAYERS = 2
_GZIP_MAGIC = b"\x1f\x8b"
# Some servers end a compressed body with a newline, or pad it with zeros.
_PADDING = re.compile(rb"[\0\s]*")
# A gzip body is a series of compressed members. Each takes a few microseconds, and 32 MB can hold over a million.
_MAX_MEMBERS = 100_000
# A gzip member that holds one byte takes 21 bytes, and no real encoder is more wasteful. Anything beyond that is
# filler, such as padding, empty members or a huge file name. We stop reading once we have seen too much of it.
_MAX_PACKED_BYTES_PER_BYTE = 21
_MAX_FILLER_BYTES = 100_000
# zlib copies all the input that follows the end of a member, so it is given only a little at a time.
_CHUNK_BYTES = 8192


class DamagedBody(Exception):
    """The body is not what its Content-Encoding says, ends too early, or goes on with something other than padding."""


def layers_to_unpack(headers: httpx.Headers) -> int | None:
    """How many times the body was compressed, or None if it has an encoding that we cannot undo."""
    named = [coding.lower() for coding in headers.get_list("content-encoding", split_commas=True)]
    codings = [coding for coding in named if coding not in ("", "identity")]
    return len(codings) if len(codings) <= _MAX_LAYERS and _KNOWN_CODINGS.issuperset(codings) else None


async def unpacked(packed: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Undo one layer of compression. The work is done in a thread, so that other calls go on meanwhile."""
    unpacker = _Unpacker()
    async for chunk in packed:
        unpacker.feed(chunk)
        while unpacker.has_work:
            if piece := await asyncio.to_thread(unpacker.take):
                yield piece
    unpacker.check_end()


class _Unpacker:
    def __init__(self) -> None:
        # The input that has been fed, and how far we have read it.
        self._input, self._position = b"", 0
        self._is_gzip: bool | None = None
        self._member: zlib._Decompress | None = None
        self._members = self._bytes_in = self._bytes_out = 0
        # Whether zlib had to stop because the piece was full. It may then hold more output.
        self._was_stopped = False

    def feed(self, chunk: bytes) -> None:
        self._input, self._position = self._input[self._position :] + chunk, 0
        # Servers mix up the names gzip and deflate, so the body's first bytes decide which of the two it is.
        if self._is_gzip is None and len(self._input) >= len(_GZIP_MAGIC):
            self._is_gzip = self._input.startswith(_GZIP_MAGIC)

    @property
    def has_work(self) -> bool:
        return self._is_gzip is not None and (self._position < len(self._input) or self._was_stopped)

    def take(self) -> bytes:
        """Unpack one piece at most."""
        piece = bytearray()
        while self.has_work and len(piece) < PIECE_BYTES:
            start = self._position
            if member := self._member or self._next_member():
                piece += self._inflate(member, PIECE_BYTES - len(piece))
            self._bytes_in += self._position - start
            if self._bytes_in > _MAX_FILLER_BYTES + _MAX_PACKED_BYTES_PER_BYTE * self._bytes_out:
                raise DamagedBody
        return bytes(piece)

    def check_end(self) -> None:
        if self._member or self._position < len(self._input):
            raise DamagedBody

    def _next_member(self) -> "zlib._Decompress | None":
        """Skip the padding after a member, and begin the next. Returns None if the input has only padding so far."""
        if self._members and (padding := _PADDING.match(self._input, self._position)):
            self._position = padding.end()
        if self._position == len(self._input):
            return None
        self._members += 1
        if self._members > (_MAX_MEMBERS if self._is_gzip else 1):
            raise DamagedBody
        self._member = zlib.decompressobj(zlib.MAX_WBITS | 16 if self._is_gzip else zlib.MAX_WBITS)
        return self._member

    def _inflate(self, member: "zlib._Decompress", room: int) -> bytes:
        chunk = self._input[self._position : self._position + _CHUNK_BYTES]
        try:
            output = member.decompress(chunk, room)
        except zlib.error:
            raise DamagedBody from None
        self._position += len(chunk) - len(member.unused_data if member.eof else member.unconsumed_tail)
        self._bytes_out += len(output)
        self._was_stopped = len(output) == room and not member.eof
        if member.eof:
            self._member = None
        return output
