"""The bytes of an answer. They are written and read in pieces, so that a large one holds no lock for long."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

from x402_trust.http.reply import PIECE_BYTES
from x402_trust.http.spool import Spool

# A stream is saved this often at most, so that it does not take a row for each word.
_GATHER_SECONDS = 0.25


class Body(Protocol):
    @property
    def size(self) -> int:
        """The number of bytes. If the body is still arriving, it is the number so far."""

    def pieces(self) -> AsyncIterator[bytes]:
        """The bytes in order, from the start. They count as whole only once the iterator has ended without an error."""


@dataclass(frozen=True)
class InMemory:
    content: bytes = field(repr=False)

    @property
    def size(self) -> int:
        return len(self.content)

    async def pieces(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.content), PIECE_BYTES):
            yield self.content[start : start + PIECE_BYTES]


@dataclass(frozen=True)
class Gathered:
    """A body that is still arriving, in pieces that are large enough to be worth saving."""

    spool: Spool

    @property
    def size(self) -> int:
        return self.spool.size

    def pieces(self) -> AsyncIterator[bytes]:
        return self.spool.pieces(_GATHER_SECONDS)


async def read_all(body: Body) -> bytes:
    if isinstance(body, InMemory):
        return body.content
    return b"".join([piece async for piece in body.pieces()])
