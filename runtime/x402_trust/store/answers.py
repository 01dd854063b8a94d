"""Saved answers: the bytes as they arrived, with the question, the payment and the verification.

Nothing read from here is trusted. The service's client verifies a saved answer again whenever it serves one.
"""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from x402_trust.errors import VerificationError
from x402_trust.payment.body import Body
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.order import Answer, Order
from x402_trust.records.calls import Payment, Record, Verification
from x402_trust.store import bodies
from x402_trust.store.database import Database, Row, Transaction, of_agent

RETENTION_DAYS = 30
RETENTION_BYTES = 128 * 1024 * 1024

# If an answer is dated in the future, the clock has jumped, and we cannot tell how old the answer is.
_YOUNG = "saved_at > :oldest AND saved_at <= :now"
_WITH_BODY = "SELECT * FROM answers JOIN answer_bodies ON answer_id = id"
_WITH_VERIFICATION = "SELECT * FROM answers LEFT JOIN answer_verifications ON answer_id = id"


class SavedAnswer(Record):
    """One line in the list of saved answers.

    `verified` is the result of the verification when the answer arrived. It is None for a seller's answer.
    """

    id: int
    tool: str
    subject: str
    saved_at: int
    size: int
    payment: Payment | None
    verified: bool | None


@dataclass(frozen=True)
class Stored:
    id: int
    tool: str
    age_seconds: int
    question: dict[str, Any] = field(repr=False)
    payment: Payment | None
    body: Body = field(repr=False)
    agent: str | None


@dataclass(frozen=True)
class Draft:
    """An answer that is ready to be saved in one short transaction."""

    answer: Answer
    question: str = field(repr=False)
    body: bodies.Written


@asynccontextmanager
async def drafted(database: Database, answer: Answer) -> AsyncIterator[Draft]:
    """Write a large body ahead of its transaction, except for its first piece. The block must then call `save`.

    If the block fails with a `StoreError`, the written pieces are removed.
    """
    question = json.dumps(answer.question)
    written = await bodies.write(database, answer.body, question)
    try:
        yield Draft(answer, question, written)
    except StoreError:
        await bodies.discard(database, written.body_id)
        raise


def save(db: Transaction, api_base: str, order: Order, draft: Draft, payment: Payment | None, age: int = 0) -> int:
    """Save the answer and return its id. `age` is the number of seconds since the answer arrived."""
    now, body = db.now_ms, draft.body
    about = {"api_base": api_base, "request_key": order.digest, "tool": order.label, "subject": order.subject}
    content = {"size": body.size, "sha256": body.fingerprint, "question": draft.question, "body_id": body.body_id}
    purchase = {"saved_at": now - age * 1000, "agent": order.agent, "payment": payment and payment.model_dump_json()}
    answer_id = db.insert("answers", about | content | purchase)
    db.execute("INSERT INTO answer_bodies VALUES (?, ?)", (answer_id, body.first_piece))
    bodies.claim(db, body)
    if draft.answer.on_save:
        draft.answer.on_save(db, answer_id)
    _prune(db, now, keep=answer_id, is_paid=payment is not None)
    return answer_id


async def save_free(database: Database, api_base: str, order: Order, answer: Answer) -> int | None:
    """Save an answer that cost nothing, so that it can be read in parts. Returns None if that fails."""
    with suppress(StoreError):
        async with drafted(database, answer) as draft:
            return await database.write(save, api_base, order, draft, None)
    return None


def record_verification(db: Transaction, answer_id: int, verification: Verification) -> None:
    db.execute(
        "INSERT INTO answer_verifications SELECT id, ? FROM answers WHERE id = ?"
        " ON CONFLICT (answer_id) DO UPDATE SET verification = excluded.verification",
        (verification.model_dump_json(), answer_id),
    )


def index_scores(db: Transaction, api_base: str, urls: Iterable[str], answer_id: int) -> None:
    db.executemany(
        "INSERT INTO scored_urls VALUES (?, ?, ?)"
        " ON CONFLICT (api_base, url) DO UPDATE SET answer_id = excluded.answer_id",
        ((api_base, url, answer_id) for url in urls),
    )


def young(db: Transaction, database: Database, request_key: str, max_age: int) -> dict[int, Stored | None]:
    """The newest answers to this request, by id, if they are at most `max_age` seconds old. A damaged one is None."""
    last = "SELECT * FROM answers WHERE request_key = :key ORDER BY id DESC LIMIT 3"
    rows = db.execute(
        f"SELECT * FROM ({last}) a JOIN answer_bodies ON answer_id = id WHERE {_YOUNG} ORDER BY id DESC",
        {"key": request_key, **_ages(db, max_age)},
    )
    return {row["id"]: _if_readable(db, database, row) for row in rows}


def bought_with(db: Transaction, database: Database, request_key: str, nonce: str | None) -> dict[int, Stored | None]:
    rows = db.execute("SELECT id, payment FROM answers WHERE request_key = ? ORDER BY id DESC", (request_key,))
    ids = [row["id"] for row in rows if nonce and (payment := _payment(row)) and payment.nonce == nonce]
    return {
        each: _if_readable(db, database, row)
        for each in ids
        for row in db.execute(f"{_WITH_BODY} WHERE id = ?", (each,))
    }


def scored(db: Transaction, api_base: str, urls: Iterable[str], max_age: int) -> dict[int, list[str]]:
    """Find the URLs that have a score at most `max_age` seconds old. They are grouped by the id of that answer."""
    found: dict[int, list[str]] = {}
    query = "SELECT id FROM scored_urls s JOIN answers ON id = answer_id WHERE s.api_base = :base AND url = :url"
    for url in urls:
        if row := db.execute(f"{query} AND {_YOUNG}", {"base": api_base, "url": url, **_ages(db, max_age)}).fetchone():
            found.setdefault(row["id"], []).append(url)
    return found


def load(db: Transaction, database: Database, api_base: str | None, answer_id: int) -> Stored | None:
    """Load one answer. If `api_base` is given, the answer must have been bought with that API base."""
    query = f"{_WITH_BODY} WHERE id = ? AND api_base = coalesce(?, api_base)"
    if (row := db.execute(query, (answer_id, api_base)).fetchone()) is None:
        return None
    return _stored(db, database, row)


def listing(db: Transaction, api_base: str, agent: str | None, offset: int, limit: int) -> list[SavedAnswer]:
    rows = db.execute(
        f"{_WITH_VERIFICATION} WHERE api_base = :api_base AND {of_agent()}"
        " ORDER BY id DESC LIMIT :limit OFFSET :offset",
        {"api_base": api_base, "agent": agent, "limit": limit, "offset": offset},
    )
    return [
        SavedAnswer(
            id=row["id"],
            tool=row["tool"],
            subject=row["subject"],
            saved_at=row["saved_at"],
            size=row["size"],
            payment=_payment(row),
            verified=row["verification"] and Verification.model_validate_json(row["verification"]).verified,
        )
        for row in rows
    ]


def _prune(db: Transaction, now: int, keep: int, *, is_paid: bool) -> None:
    """Delete old answers to stay within the limits. Free answers go first, and never push out a paid one."""
    size, first = db.execute("SELECT bytes, (SELECT min(saved_at) FROM answers) FROM answer_totals").fetchone()
    if first >= (too_old := now - RETENTION_DAYS * 86_400_000) and size <= RETENTION_BYTES:
        return
    db.execute("DELETE FROM answers WHERE saved_at < ?", (too_old,))
    bodies.remove_orphans(db)
    oldest = "(SELECT min(id) FROM answers WHERE payment IS NULL)"
    if is_paid:
        oldest = f"coalesce({oldest}, (SELECT min(id) FROM answers))"
    while db.execute("SELECT bytes FROM answer_totals").fetchone()[0] > RETENTION_BYTES:
        if not db.execute(f"DELETE FROM answers WHERE id = {oldest} AND id != ?", (keep,)).rowcount:
            break


def _ages(db: Transaction, max_age: int) -> dict[str, int]:
    """The values for `_YOUNG`. A huge `max_age` is cut off at 1970, so that it fits the database's integers."""
    return {"now": db.now_ms, "oldest": max(0, db.now_ms - max_age * 1000)}


def _stored(db: Transaction, database: Database, row: Row) -> Stored:
    """The body is checked later, when it is read."""
    question, age = str(row["question"]), max(0, db.now_ms - row["saved_at"]) // 1000
    body = bodies.SavedBody(database, row["id"], question, row["body"], row["body_id"], row["sha256"])
    try:
        return Stored(row["id"], row["tool"], age, json.loads(question), _payment(row), body, row["agent"])
    except json.JSONDecodeError:
        raise bodies.changed(row["id"]) from None


def _if_readable(db: Transaction, database: Database, row: Row) -> Stored | None:
    """Returns None for a damaged row, so that it does not hide a good one."""
    with suppress(ValidationError, VerificationError):
        return _stored(db, database, row)
    return None


def _payment(row: Row) -> Payment | None:
    return Payment.model_validate_json(row["payment"]) if row["payment"] else None
