"""Saved answers: the bytes as they arrived, with the question, the payment and the verification.

Nothing read from here is trusted. The service's client verifies a saved answer again whenever it serves one.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, ValidationError

from x402_trust.errors import VerificationError
from x402_trust.payment.body import Body
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS
from x402_trust.records.calls import Payment, Record, Verification
from x402_trust.store import bodies, payments
from x402_trust.store.database import Database, Row, Transaction, of_agent

# If an answer is dated in the future, the clock has jumped, and we cannot tell how old the answer is.
_YOUNG = "saved_at > :oldest AND saved_at <= :now"
_WITH_BODY = f"SELECT *, {bodies.SIZE} AS bytes FROM answers JOIN answer_bodies ON answer_id = id"
_WITH_VERIFICATION = f"SELECT *, {bodies.SIZE} AS bytes FROM answers LEFT JOIN answer_verifications ON answer_id = id"


class SavedAnswer(Record):
    """One line in the list of saved answers.

    `verified` is the result of the verification when the answer arrived. It is None for a seller's answer.
    `complete` is False if the answer was cut off or is still arriving. `unread` is True while nobody has had all of it.
    """

    id: int
    tool: str
    subject: str
    saved_at: int
    size: int
    payment: Payment | None
    verified: bool | None
    complete: bool = Field(default=True, exclude_if=lambda complete: complete)
    unread: bool = Field(default=False, exclude_if=lambda unread: not unread)


@dataclass(frozen=True)
class Stored:
    id: int
    tool: str
    age_seconds: int
    question: dict[str, Any] = field(repr=False)
    payment: Payment | None
    body: Body = field(repr=False)
    agent: str | None
    complete: bool
    unread: bool
    # Whether a call is still saving this answer. If its process has died, the answer is only incomplete.
    is_arriving: bool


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
    last = "SELECT *, size AS bytes FROM answers WHERE request_key = :key AND complete = 1 ORDER BY id DESC LIMIT 3"
    rows = db.execute(
        f"SELECT * FROM ({last}) a JOIN answer_bodies ON answer_id = id WHERE {_YOUNG} ORDER BY id DESC",
        {"key": request_key, **_ages(db, max_age)},
    )
    return {row["id"]: _if_readable(db, database, row) for row in rows}


def bought_with(db: Transaction, database: Database, request_key: str, nonce: str | None) -> dict[int, Stored | None]:
    query = "SELECT id, payment FROM answers WHERE request_key = ? AND complete = 1 ORDER BY id DESC"
    rows = db.execute(query, (request_key,))
    ids = [row["id"] for row in rows if nonce and (payment := _payment(db, row)) and payment.nonce == nonce]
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


def listing(
    db: Transaction, database: Database, api_base: str, agent: str | None, offset: int, limit: int
) -> list[SavedAnswer]:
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
            size=bodies.size_of(database, row),
            complete=row["complete"] == 1,
            unread=row["unread"] != 0,
            payment=_payment(db, row),
            verified=row["verification"] and Verification.model_validate_json(row["verification"]).verified,
        )
        for row in rows
    ]


def delete(db: Transaction, api_base: str, answer_id: int) -> bool:
    return bool(db.execute("DELETE FROM answers WHERE id = ? AND api_base = ?", (answer_id, api_base)).rowcount)


def _ages(db: Transaction, max_age: int) -> dict[str, int]:
    """The values for `_YOUNG`. A huge `max_age` is cut off at 1970, so that it fits the database's integers."""
    return {"now": db.now_ms, "oldest": max(0, db.now_ms - max_age * 1000)}


def _stored(db: Transaction, database: Database, row: Row) -> Stored:
    """The body is checked later, when it is read."""
    question, age = str(row["question"]), max(0, db.now_ms - row["saved_at"]) // 1000
    size = bodies.size_of(database, row)
    body = bodies.SavedBody(database, row["id"], question, row["body"], row["body_id"], row["sha256"], size)
    payment = _payment(db, row)
    entry = payments.find(db, payment) if payment and not row["sha256"] else None
    is_arriving = entry is not None and entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, db.now_ms / 1000)
    flags = {"complete": row["complete"] == 1, "unread": row["unread"] != 0, "is_arriving": is_arriving}
    try:
        return Stored(row["id"], row["tool"], age, json.loads(question), payment, body, row["agent"], **flags)
    except json.JSONDecodeError:
        raise bodies.changed(row["id"]) from None


def _if_readable(db: Transaction, database: Database, row: Row) -> Stored | None:
    """Returns None for a damaged row, so that it does not hide a good one."""
    with suppress(ValidationError, VerificationError):
        return _stored(db, database, row)
    return None


def _payment(db: Transaction, row: Row) -> Payment | None:
    """The payment as it was saved with the answer. The charge of a payment by usage may have become known since."""
    saved = Payment.model_validate_json(row["payment"]) if row["payment"] else None
    entry = payments.find(db, saved) if saved and saved.is_at_its_maximum else None
    return entry.payment if entry else saved
