"""The bytes of saved answers.

A small body is saved with its answer, in `answer_bodies`. Any other is in `body_pieces`, which is written and deleted
one piece at a time, without the lock that payments take turns on. On SQLite, a large body goes on in a file: see
`body_files`.
"""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from x402_trust.errors import ArgumentError, VerificationError, X402TrustError
from x402_trust.payment.ledger import StoreError
from x402_trust.store import retention
from x402_trust.store.body_files import FILE_START, BodyFiles
from x402_trust.store.database import Database, Row, Transaction

# SQL for the number of bytes in an answer's pieces.
_IN_PIECES = "(SELECT coalesce(sum(length(content)), 0) FROM body_pieces p WHERE p.body_id = answers.body_id)"
# An answer that is still arriving, or whose process died, has a `size` that lags behind its bytes.
# Select this as `bytes`, and give the row to `size_of`.
SIZE = f"CASE WHEN answers.sha256 != '' THEN size ELSE {_IN_PIECES} END"
# SQL for the answers whose bodies are in pieces, with what is needed to tell whether a body has all its bytes.
IN_PIECES_BY_ANSWER = f"SELECT id, body_id, size, {_IN_PIECES} AS in_pieces FROM answers WHERE body_id IS NOT NULL"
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
        digest, size = hashlib.sha256(), 0
        async for piece in _pieces(self.database, self.body_id):
            digest.update(piece)
            size += len(piece)
            yield piece
        if self.fingerprint and fingerprint(self.question, digest.digest()) != self.fingerprint:
            raise await self._why_it_differs(self.body_id, size)

    async def _why_it_differs(self, body_id: str, size: int) -> X402TrustError:
        if not await self.database.read_latest(is_sealed, body_id):
            message = f"Answer {self.answer_id} was deleted while it was being read."
            return ArgumentError("not_saved", message, "Omit the id to list the saved answers.")
        if (files := self.database.body_files) and FILE_START <= size < self.size:
            # The whole file may come back. After a failure of the store, the payment stays open, so no repeat pays.
            return StoreError("ledger_unavailable", *on_missing_files([self.answer_id], files))
        return changed(self.answer_id)


def fingerprint(question: str, content: bytes) -> str:
    """Shows a change on disk in an answer that has no signature. For a body in pieces, `content` is its SHA-256."""
    digest = hashlib.sha256(question.encode() + b"\n")
    digest.update(content)
    return digest.hexdigest()


def size_of(database: Database, row: Row) -> int:
    """The size of an answer's body. The row has the columns of `answers`, and `SIZE` as `bytes`."""
    if database.body_files and row["body_id"] and not row["sha256"]:
        # One file that cannot be read must not hide the list of all answers.
        with suppress(StoreError):
            return database.body_files.size(row["body_id"], row["bytes"])
    return int(row["bytes"])


def with_missing_files(db: Transaction, files: BodyFiles) -> list[int]:
    """The ids of the answers whose file is gone, or is shorter than it was."""
    rows = db.execute(f"{IN_PIECES_BY_ANSWER} AND size > {FILE_START}")
    return [row["id"] for row in rows if files.size(row["body_id"], row["in_pieces"]) < row["size"]]


def on_missing_files(answer_ids: Iterable[int], files: BodyFiles) -> tuple[str, str]:
    """The message and the hint for these answers."""
    return (
        f"A part of these saved answers is missing from {files.directory}: {', '.join(map(str, answer_ids))}.",
        "If the state file was moved, move that directory too. If the part is lost for good, delete the answer with "
        "`x402-trust saved ID --delete`.",
    )


def add_piece(db: Transaction, body_id: str, number: int, content: bytes) -> None:
    db.execute("INSERT INTO body_pieces VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (body_id, number, content))


def count_pieces(db: Transaction, body_id: str) -> int:
    return int(db.execute("SELECT count(*) FROM body_pieces WHERE body_id = ?", (body_id,)).fetchone()[0])


def discard(db: Transaction, body_id: str) -> None:
    """Delete the answer that has this body, if it is still there, and leave the pieces for `sweep`."""
    db.execute("DELETE FROM answers WHERE body_id = ?", (body_id,))
    db.execute("INSERT INTO discarded_bodies VALUES (?) ON CONFLICT DO NOTHING", (body_id,))


def is_sealed(db: Transaction, body_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM answers WHERE body_id = ? AND sha256 != ''", (body_id,)).fetchone())


def discard_unless_sealed(db: Transaction, body_id: str) -> None:
    """A commit can succeed and still report a failure, as when the connection breaks just then. That answer stays."""
    if not is_sealed(db, body_id):
        discard(db, body_id)


async def sweep(database: Database) -> None:
    """Delete the pieces and files of deleted answers. Deleting a gigabyte in one transaction would hold up payments."""
    for body_id in await database.read_latest(_discarded):
        # The file goes first, because on a full disk the database needs its room even to delete the pieces.
        is_gone = await _delete_file(database, body_id)
        while await database.write_one_unsynced(_delete_some_pieces, body_id):
            pass
        if is_gone:
            await database.write_one_unsynced(_forget, body_id)


async def expire_stray_files(database: Database) -> None:
    """Putting back an older backup leaves files whose answers the database does not know. They expire as answers do."""
    expired = database.time() - retention.RETENTION_DAYS * 86_400
    if (files := database.body_files) and (old := await asyncio.to_thread(files.last_written_before, expired)):
        for body_id in old - await database.read_latest(_in_use):
            await _delete_file(database, body_id)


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


async def _delete_file(database: Database, body_id: str) -> bool:
    """Returns False if the file is still there. The next sweep then tries again."""
    try:
        if database.body_files:
            await asyncio.to_thread(database.body_files.delete, body_id)
    except StoreError as error:
        logging.getLogger(__name__).warning("A deleted answer still takes up room. %s", error)
        return False
    return True


def _in_use(db: Transaction) -> set[str]:
    return {row["body_id"] for row in db.execute("SELECT body_id FROM answers WHERE body_id IS NOT NULL")}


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
