"""Writes answers to the store: a small one in one transaction, and any other piece by piece as it arrives."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from x402_trust.errors import with_facts
from x402_trust.http.reply import PIECE_BYTES, BrokenExchange
from x402_trust.payment.body import InMemory
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.order import Answer, Order
from x402_trust.records.calls import Payment
from x402_trust.store import bodies, payments, retention
from x402_trust.store.body_files import FILE_START, BodyFiles
from x402_trust.store.database import Database, Transaction

# While a body arrives, the store's total is brought up to date after each so many bytes.
_COUNT_EVERY_BYTES = 16 * PIECE_BYTES


class Completion(NamedTuple):
    """What the transaction that completes a paid answer has found, and what else it must write."""

    payment: Payment
    is_unread: bool
    # Gets the answer's id and the SHA-256 of its body.
    record: Callable[[int, str], None]


Completing = Callable[[Transaction], Completion]


@dataclass
class _Draft:
    order: Order
    answer: Answer
    payment: Payment | None
    question: str = field(repr=False)
    age: int
    body_id: str | None = None
    answer_id: int = 0
    size: int = 0
    pieces: int = 0
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    needs_sweep: bool = False


class Saver:
    def __init__(self, database: Database, api_base: str, max_bytes: int) -> None:
        self._database = database
        self._api_base = api_base
        self.max_bytes = max_bytes
        # The size of the files that the MCP server has written for its host. They share the limit with the answers.
        self.file_bytes = 0
        # Only one piece is written at a time. However many bodies arrive at once, a payment waits for one at most.
        self._turn = asyncio.Lock()
        self._looked_for_stray_files_at = 0.0

    async def save_free(self, order: Order, answer: Answer) -> int | None:
        """Save an answer that cost nothing, so that it can be read in parts. Returns None if that fails."""
        with suppress(StoreError):
            return (await self.save(order, answer, None, 0, None))[0]
        return None

    async def save(
        self, order: Order, answer: Answer, payment: Payment | None, age: int, completing: Completing | None
    ) -> tuple[int, Payment | None]:
        """Save the answer, and return its id and its payment. `age` is the number of seconds since the answer arrived.

        If the body breaks off, what has arrived stays saved as an incomplete answer, whose id is in the error.
        """
        draft = _Draft(order, answer, payment, json.dumps(answer.question), age)
        try:
            if not (isinstance(answer.body, InMemory) and answer.body.size <= PIECE_BYTES):
                await self._write_pieces(draft)
            saved = await self._database.write(self._complete, draft, completing)
        except StoreError:
            await self._discard(draft)
            raise
        await self._sweep(draft)
        return saved

    async def make_room(self, file_bytes: int) -> None:
        """Note the size of the MCP server's files, and delete old answers until both fit within the limit."""
        self.file_bytes = file_bytes
        with suppress(StoreError):
            if await self._database.write_unsynced(retention.prune, self._room, 0, None, is_paid=True):
                await bodies.sweep(self._database)

    @property
    def _room(self) -> int:
        return self.max_bytes - self.file_bytes

    async def _write_pieces(self, draft: _Draft) -> None:
        database, files, counted = self._database, self._database.body_files, 0
        draft.body_id = body_id = secrets.token_hex(16)
        draft.answer_id = await database.write_unsynced(self._begin, draft)
        try:
            async for piece in draft.answer.body.pieces():
                split = max(0, FILE_START - draft.size) if files else len(piece)
                if start := piece[:split]:
                    await self._add_piece(body_id, draft, start)
                if files and (rest := piece[split:]):
                    await self._append(files, body_id, draft, rest)
                if draft.size - counted >= _COUNT_EVERY_BYTES:
                    counted = draft.size
                    await database.write_unsynced(self._count, draft)
                    await self._sweep(draft)
        except BrokenExchange as broken:
            await self._secure_file(draft)
            await database.write(self._seal, draft)
            await self._sweep(draft)
            raise with_facts(broken, saved_id=draft.answer_id) from None
        await self._secure_file(draft)

    async def _add_piece(self, body_id: str, draft: _Draft, piece: bytes) -> None:
        async with self._turn:
            writing = self._database.write_one_unsynced(bodies.add_piece, body_id, draft.pieces + 1, piece)
            if len(piece) < PIECE_BYTES // 4:
                draft.digest.update(piece)
                await writing
            else:
                await asyncio.gather(writing, asyncio.to_thread(draft.digest.update, piece))
        draft.size, draft.pieces = draft.size + len(piece), draft.pieces + 1

    async def _append(self, files: BodyFiles, body_id: str, draft: _Draft, piece: bytes) -> None:
        def append() -> None:
            files.append(body_id, piece)
            draft.digest.update(piece)

        if draft.size == FILE_START:
            # The answer reaches the disk first. Otherwise a power cut could leave a file that nothing would delete.
            await self._database.write(self._count, draft)
            await asyncio.to_thread(files.create, body_id)
        async with self._turn:
            await asyncio.to_thread(append)
        draft.size += len(piece)

    async def _secure_file(self, draft: _Draft) -> None:
        """Wait until the body's file, if it has one, is on disk."""
        if (files := self._database.body_files) and draft.body_id and draft.size > FILE_START:
            await asyncio.to_thread(files.wait_for_the_disk, draft.body_id)

    def _begin(self, db: Transaction, draft: _Draft) -> int:
        entry = draft.payment and payments.find(db, draft.payment)
        unread = retention.UNTIL_HANDED_OVER if draft.payment else retention.READ
        answer_id = self._insert(db, draft, draft.payment, b"", sha256="", complete=0, unread=unread)
        if entry:
            payments.change(db, entry.id, partial_id=answer_id, attended_at=db.now_ms)
        return answer_id

    def _count(self, db: Transaction, draft: _Draft) -> None:
        """Bring the answer's size up to date, and make room for it."""
        statement = "UPDATE answers SET size = ? WHERE id = ? AND body_id = ?"
        if not db.execute(statement, (draft.size, draft.answer_id, draft.body_id)).rowcount:
            raise _lost_a_part()
        self._prune(db, draft, draft.answer_id)

    def _seal(self, db: Transaction, draft: _Draft) -> None:
        """Record that no more pieces will come. A crash of the database may have undone one, so they are counted."""
        self._count(db, draft)
        files, body_id = self._database.body_files, draft.body_id or ""
        lacks_its_end = files and draft.size > FILE_START and files.size(body_id, FILE_START) != draft.size
        if lacks_its_end or bodies.count_pieces(db, body_id) != draft.pieces:
            raise _lost_a_part()
        fingerprint = bodies.fingerprint(draft.question, draft.digest.digest())
        db.execute("UPDATE answers SET sha256 = ? WHERE id = ?", (fingerprint, draft.answer_id))

    def _complete(self, db: Transaction, draft: _Draft, completing: Completing | None) -> tuple[int, Payment | None]:
        completion, body = completing(db) if completing else None, draft.answer.body
        payment = completion.payment if completion else None
        unread = retention.UNTIL_HANDED_OVER if completion and completion.is_unread else retention.READ
        if draft.body_id is None and isinstance(body, InMemory):
            fingerprint, digest = bodies.fingerprint(draft.question, body.content), hashlib.sha256(body.content)
            answer_id = self._insert(db, draft, payment, body.content, sha256=fingerprint, unread=unread)
            self._prune(db, draft, answer_id)
        else:
            answer_id, digest = draft.answer_id, draft.digest
            self._seal(db, draft)
            statement = "UPDATE answers SET complete = 1, payment = ? WHERE id = ?"
            db.execute(statement, (payment and payment.model_dump_json(), answer_id))
            # Otherwise the answer stays as it is. A caller who has taken a stream's last event has read it already.
            if unread == retention.READ:
                retention.mark(db, answer_id, unread)
        if completion:
            completion.record(answer_id, digest.hexdigest())
        if draft.answer.on_save:
            draft.answer.on_save(db, answer_id, payment)
        return answer_id, payment

    def _insert(
        self, db: Transaction, draft: _Draft, payment: Payment | None, content: bytes, **columns: object
    ) -> int:
        order, paid = draft.order, payment and payment.model_dump_json()
        about = {"api_base": self._api_base, "request_key": order.digest, "tool": order.label, "subject": order.subject}
        body = {"size": len(content), "question": draft.question, "body_id": draft.body_id}
        purchase = {"saved_at": db.now_ms - draft.age * 1000, "agent": order.agent, "payment": paid}
        answer_id = db.insert("answers", about | body | purchase | columns)
        db.execute("INSERT INTO answer_bodies VALUES (?, ?)", (answer_id, content))
        return answer_id

    def _prune(self, db: Transaction, draft: _Draft, keep: int) -> None:
        draft.needs_sweep = retention.prune(db, self._room, keep, draft.order.agent, is_paid=draft.payment is not None)

    async def _sweep(self, draft: _Draft) -> None:
        with suppress(StoreError):
            if draft.needs_sweep:
                await bodies.sweep(self._database)
            if (now := self._database.time()) - self._looked_for_stray_files_at > 86_400:
                self._looked_for_stray_files_at = now
                await bodies.expire_stray_files(self._database)

    async def _discard(self, draft: _Draft) -> None:
        """Remove the bytes of a body whose answer could not be saved. They may be what has filled the disk."""
        database, files, body_id = self._database, self._database.body_files, draft.body_id
        if not body_id:
            return
        with suppress(StoreError):
            # On a full disk, the database needs the file's room even to delete the answer. Otherwise the answer goes
            # first. If the database is locked, both then stay, and what was paid for can still be read after a crash.
            is_in_the_way = files and draft.size >= FILE_START and await asyncio.to_thread(files.is_the_disk_full)
            if files and is_in_the_way and not await database.read_latest(bodies.is_sealed, body_id):
                await asyncio.to_thread(files.delete, body_id)
            await database.write_unsynced(bodies.discard_unless_sealed, body_id)
            await bodies.sweep(database)


def _lost_a_part() -> StoreError:
    message = "A part of the answer was deleted or lost while it was being saved."
    return StoreError("ledger_unavailable", message, "Check the database.")
