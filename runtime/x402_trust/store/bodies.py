"""The bytes of saved answers.

A small body is saved with its answer, in `answer_bodies`. Any other is in `body_pieces`, which is written and deleted
one piece at a time, without the lock that payments take turns on. On SQLite, a large body goes on in a file: see
`body_files`.
"""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from x402_trust.errors import VerificationError
from x402_trust.payment.ledger import StoreError
from x402_trust.store.database import Database, Row, Transaction

# SQL for the number of bytes in an answer's pieces.
IN_PIECES = "(SELECT coalesce(sum(length(content)), 0) FROM body_pieces p WHERE p.body_id = answers.body_id)"
# An answer that is still arriving, or whose process died, has a `size` that lags behind its bytes.
# Select this as `bytes`, and give the row to `size_of`.
SIZE = f"CASE WHEN answers.sha256 != '' THEN size ELSE {IN_PIECES} END"
_PIECES_PER_SWEEP = 4


@dataclass(frozen=True)
class SavedBody:
    """`fingerprint` is empty if the writing never finished. The pieces that were written are then served unchecked."""

    database: Database
    answer_id: int
    question: str = field(repr=False)
    content: bytes = field(repr=False)
    body_id: str | None
    fingerprint: str
    size: int

    async def pieces(self) -> AsyncIterator[bytes]:
        if self.body_id is None:
            if not isinstance(self.content, bytes) or fingerprint(self.question, self.content) != self.fingerprint:
                raise changed(self.answer_id)
            yield self.content
            return
        digest = hashlib.sha256()
        async for piece in _pieces(self.database, self.body_id):
            digest.update(piece)
            yield piece
        if self.fingerprint and fingerprint(self.question, digest.digest()) != self.fingerprint:
            raise changed(self.answer_id)


def fingerprint(question: str, content: bytes) -> str:
    """Shows a change on disk in an answer that has no signature. For a body in pieces, `content` is its SHA-256."""
    digest = hashlib.sha256(question.encode() + b"\n")
    digest.update(content)
    return digest.hexdigest()


def size_of(database: Database, row: Row) -> int:
    """The size of an answer's body. The row has the columns of `answers`, and `SIZE` as `bytes`."""
    if database.body_files and row["body_id"] and not row["sha256"]:
        return database.body_files.size(row["body_id"], row["bytes"])
    return int(row["bytes"])


def add_piece(db: Transaction, body_id: str, number: int, content: bytes) -> None:
    db.execute("INSERT INTO body_pieces VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (body_id, number, content))


def count_pieces(db: Transaction, body_id: str) -> int:
    return int(db.execute("SELECT count(*) FROM body_pieces WHERE body_id = ?", (body_id,)).fetchone()[0])


def discard(db: Transaction, body_id: str) -> None:
    """Delete the answer that has this body, if it is still there, and leave the pieces for `sweep`."""
    db.execute("DELETE FROM answers WHERE body_id = ?", (body_id,))
    db.execute("INSERT INTO discarded_bodies VALUES (?) ON CONFLICT DO NOTHING", (body_id,))


def discard_unless_sealed(db: Transaction, body_id: str) -> None:
    """A commit can succeed and still report a failure, as when the connection breaks just then. That answer stays."""
    if not db.execute("SELECT 1 FROM answers WHERE body_id = ? AND sha256 != ''", (body_id,)).fetchone():
        discard(db, body_id)


async def sweep(database: Database) -> None:
    """Delete the pieces and files of deleted answers. Deleting a gigabyte in one transaction would hold up payments."""
    for body_id in await database.read_latest(_discarded):
        while await database.write_one_unsynced(_delete_some_pieces, body_id):
            pass
        try:
            if database.body_files:
                await asyncio.to_thread(database.body_files.delete, body_id)
        except StoreError as error:
            # The next sweep tries this file again.
            logging.getLogger(__name__).warning("A deleted answer still takes up room. %s", error)
        else:
            await database.write_one_unsynced(_forget, body_id)


def changed(answer_id: int) -> VerificationError:
    return VerificationError(
        "saved_answer_changed",
        f"Saved answer {answer_id} was changed on disk and fails verification.",
        "It is not served. Ask again to buy a new one.",
    )


async def _pieces(database: Database, body_id: str) -> AsyncIterator[bytes]:
    number, position, files = 1, 0, database.body_files
    while isinstance(piece := await database.read_latest(_piece, body_id, number), bytes):
        yield piece
        number, position = number + 1, position + len(piece)
    while files and (piece := await asyncio.to_thread(files.read, body_id, position)):
        yield piece
        position += len(piece)


def _discarded(db: Transaction) -> list[str]:
    return [row["body_id"] for row in db.execute("SELECT body_id FROM discarded_bodies")]


def _delete_some_pieces(db: Transaction, body_id: str) -> bool:
    some = f"SELECT number FROM body_pieces WHERE body_id = :id LIMIT {_PIECES_PER_SWEEP}"
    return (
        db.execute(f"DELETE FROM body_pieces WHERE body_id = :id AND number IN ({some})", {"id": body_id}).rowcount > 0
    )


def _forget(db: Transaction, body_id: str) -> None:
    db.execute("DELETE FROM discarded_bodies WHERE body_id = ?", (body_id,))


def _piece(db: Transaction, body_id: str, number: int) -> bytes | None:
    row = db.execute("SELECT content FROM body_pieces WHERE body_id = ? AND number = ?", (body_id, number)).fetchone()
    return row["content"] if row else None
