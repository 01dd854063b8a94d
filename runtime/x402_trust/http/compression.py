"""Unpacks a compressed reply, with limits on the size of the result and on the work."""

import re
import zlib

import httpx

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


def unpack(body: bytes, layers: int, limit: int) -> bytes | None:
    """The unpacked body, or None if it is larger than `limit`. This can take a second, so call it in a thread."""
    for _ in range(layers):
        try:
            unpacked = _unpack_layer(body, limit)
        except zlib.error:
            raise DamagedBody from None
        if unpacked is None:
            return None
        body = unpacked
    return body


def _unpack_layer(body: bytes, limit: int) -> bytes | None:
    # Servers mix up the names gzip and deflate, so the body's first bytes decide which of the two it is.
    is_gzip = body.startswith(_GZIP_MAGIC)
    unpacked, position = bytearray(), 0
    for _ in range(_MAX_MEMBERS if is_gzip else 1):
        member = zlib.decompressobj(zlib.MAX_WBITS | 16 if is_gzip else zlib.MAX_WBITS)
        while not member.eof:
            if not (chunk := body[position : position + _CHUNK_BYTES]):
                raise DamagedBody
            unpacked += member.decompress(chunk, limit + 1 - len(unpacked))
            if len(unpacked) > limit:
                return None
            position += len(chunk) - len(member.unused_data)
            if member.eof and (padding := _PADDING.match(body, position)):
                position = padding.end()
            if position > _MAX_FILLER_BYTES + _MAX_PACKED_BYTES_PER_BYTE * len(unpacked):
                raise DamagedBody
        if position == len(body):
            return bytes(unpacked)
    raise DamagedBody
