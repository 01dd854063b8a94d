"""The bytes of an answer. They are written and read in pieces, so that a large one holds no lock for long."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

PIECE_BYTES = 1024 * 1024


class Body(Protocol):
    def pieces(self) -> AsyncIterator[bytes]:
        """The bytes in order, from the start. They count as whole only once the iterator has ended without an error."""


@dataclass(frozen=True)
class InMemory:
    content: bytes = field(repr=False)

    async def pieces(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.content), PIECE_BYTES):
            yield self.content[start : start + PIECE_BYTES]


async def read_all(body: Body) -> bytes:
    if isinstance(body, InMemory):
        return body.content
    return b"".join([piece async for piece in body.pieces()])
