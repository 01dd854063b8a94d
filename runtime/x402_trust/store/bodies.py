"""The bytes of saved answers.

A body's first piece is saved with its answer, in one transaction. Most bodies have no other. Any further pieces are
written before that, one by one, without the lock that payments take turns on.
"""

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

from x402_trust.errors import VerificationError
from x402_trust.payment.body import Body
from x402_trust.payment.ledger import StoreError
from x402_trust.store.database import Database, Transaction

# Pieces that no answer has claimed after this long were left by a process that died.
_ORPHAN_MS = 3_600_000
_UNCLAIMED = "NOT EXISTS (SELECT 1 FROM answers a WHERE a.body_id = body_pieces.body_id)"


@dataclass(frozen=True)
class Written:
    """A body whose further pieces, if it has any, are in the database under `body_id`."""

    first_piece: bytes = field(repr=False)
    body_id: str | None
    further_pieces: int
    size: int
    sha256: str
    # A digest that also covers the answer's question. It shows a change on disk in an answer that has no signature.
    fingerprint: str


@dataclass(frozen=True)
class SavedBody:
    database: Database
    answer_id: int
    question: str = field(repr=False)
    first_piece: bytes = field(repr=False)
    body_id: str | None
    fingerprint: str

    async def pieces(self) -> AsyncIterator[bytes]:
        digest, number = _start_of_fingerprint(self.question), 0
        piece: object = self.first_piece
        while isinstance(piece, bytes):
            digest.update(piece)
            yield piece
            number += 1
            piece = self.body_id and await self.database.read_latest(_piece, self.body_id, number)
        if digest.hexdigest() != self.fingerprint:
            raise changed(self.answer_id)


async def write(database: Database, body: Body, question: str) -> Written:
    sha256, fingerprint = hashlib.sha256(), _start_of_fingerprint(question)
    first_piece, body_id, size, count = b"", secrets.token_hex(16), 0, 0
    try:
        async for piece in body.pieces():
            sha256.update(piece)
            fingerprint.update(piece)
            if count == 0:
                first_piece = piece
            else:
                await database.write_one_unsynced(_add_piece, body_id, count, piece)
            size, count = size + len(piece), count + 1
    except StoreError:
        await discard(database, body_id)
        raise
    further = max(0, count - 1)
    return Written(
        first_piece, body_id if further else None, further, size, sha256.hexdigest(), fingerprint.hexdigest()
    )


async def discard(database: Database, body_id: str | None) -> None:
    """Remove the pieces of a body whose answer could not be saved. They may be what has filled the disk."""
    if body_id:
        with suppress(StoreError):
            await database.write_unsynced(_remove_unclaimed, body_id)


def claim(db: Transaction, written: Written) -> None:
    """Check, in the answer's transaction, that no crash of the database has undone a piece."""
    if written.body_id is None:
        return
    (count,) = db.execute("SELECT count(*) FROM body_pieces WHERE body_id = ?", (written.body_id,)).fetchone()
    if count != written.further_pieces:
        raise StoreError("ledger_unavailable", "The database lost a part of the answer.", "Check the database.")
    remove_orphans(db)


def remove_orphans(db: Transaction) -> None:
    db.execute(f"DELETE FROM body_pieces WHERE written_at < ? AND {_UNCLAIMED}", (db.now_ms - _ORPHAN_MS,))


def changed(answer_id: int) -> VerificationError:
    return VerificationError(
        "saved_answer_changed",
        f"Saved answer {answer_id} was changed on disk and fails verification.",
        "It is not served. Ask again to buy a new one.",
    )


def _add_piece(db: Transaction, body_id: str, number: int, content: bytes) -> None:
    db.execute(
        "INSERT INTO body_pieces VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", (body_id, number, db.now_ms, content)
    )


def _remove_unclaimed(db: Transaction, body_id: str) -> None:
    db.execute(f"DELETE FROM body_pieces WHERE body_id = ? AND {_UNCLAIMED}", (body_id,))


def _piece(db: Transaction, body_id: str, number: int) -> bytes | None:
    row = db.execute("SELECT content FROM body_pieces WHERE body_id = ? AND number = ?", (body_id, number)).fetchone()
    return row["content"] if row else None


def _start_of_fingerprint(question: str) -> "hashlib._Hash":
    return hashlib.sha256(question.encode() + b"\n")
