"""Undoing a reply's Content-Encoding, with a limit on the size of the result and on the work."""

import gzip
import io
import zlib

import httpx

# Deflate is not asked for, because servers disagree on its format. It is read if it comes in the standard one.
ACCEPT_ENCODING = "gzip"

_KNOWN_CODINGS = {"gzip", "x-gzip", "deflate"}
# A proxy sometimes compresses a body that is already compressed. No honest reply has more layers than that.
_MAX_LAYERS = 2
_GZIP_MAGIC = b"\x1f\x8b"
# A real body of 32 MB takes about 4,000 reads, and one more for each gzip member.
_MAX_READS = 100_000


class DamagedBody(Exception):
    """The body is not what its Content-Encoding says, or it ends too early."""


def layers_to_unpack(headers: httpx.Headers) -> int | None:
    """How many times the body was compressed, or None if it has an encoding that we cannot undo."""
    named = [coding.lower() for coding in headers.get_list("content-encoding", split_commas=True)]
    codings = [coding for coding in named if coding not in ("", "identity")]
    return len(codings) if len(codings) <= _MAX_LAYERS and _KNOWN_CODINGS.issuperset(codings) else None


def unpack(body: bytes, layers: int, limit: int) -> bytes | None:
    """The unpacked body, or None if it is larger than `limit`. This can take a second, so call it in a thread."""
    for _ in range(layers):
        try:
            # Servers mix up the names gzip and deflate, so the body's first bytes decide.
            body = _gunzip(body, limit + 1) if body.startswith(_GZIP_MAGIC) else _inflate(body, limit + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DamagedBody from None
        if len(body) > limit:
            return None
    return body


def _gunzip(body: bytes, max_bytes: int) -> bytes:
    with gzip.GzipFile(fileobj=_LimitedReads(body)) as file:
        return file.read(max_bytes)


def _inflate(body: bytes, max_bytes: int) -> bytes:
    stream = zlib.decompressobj()
    unpacked = stream.decompress(body, max_bytes)
    if len(unpacked) < max_bytes and (not stream.eof or stream.unused_data):
        raise DamagedBody
    return unpacked


class _LimitedReads(io.BytesIO):
    """Empty gzip members, padding and file names unpack to nothing, and millions of them would take half a minute."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > _MAX_READS:
            raise DamagedBody
        return super().read(size)
