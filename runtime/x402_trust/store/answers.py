"""Saved answers: the bytes as they arrived, with the question, the payment and the verification.

Nothing read from here is trusted. The service's client verifies a saved answer again whenever it serves one.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from x402_trust.base.records import Payment, Record, Verification
from x402_trust.base.strict_json import parse_object
from x402_trust.errors import VerificationError
from x402_trust.payment.order import Answer, Order
from x402_trust.store import watches
from x402_trust.store.database import Row, Transaction, of_agent

RETENTION_DAYS = 30
RETENTION_BYTES = 128 * 1024 * 1024

# An answer from the future means that the clock has jumped, and its age is anyone's guess.
_YOUNG = "saved_at > :oldest AND saved_at <= :now"
_WITH_BODY = "SELECT * FROM answers JOIN answer_bodies ON answer_id = id"
_WITH_VERIFICATION = "SELECT * FROM answers LEFT JOIN answer_verifications ON answer_id = id"


class SavedAnswer(Record):
    """A line of the list of saved answers. `verified` is what was found when it arrived, and None for a seller's."""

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
    body: bytes = field(repr=False)
    agent: str | None


def save(db: Transaction, api_base: str, order: Order, answer: Answer, payment: Payment | None, age: int = 0) -> int:
    """`age` is how many seconds ago the answer came."""
    now, question, body = db.now_ms, json.dumps(answer.question), answer.body
    about = {"api_base": api_base, "request_key": order.key, "tool": order.label, "subject": order.subject}
    content = {"size": len(body), "sha256": _fingerprint(question, body), "question": question}
    purchase = {"saved_at": now - age * 1000, "agent": order.agent, "payment": payment and payment.model_dump_json()}
    answer_id = db.insert("answers", about | content | purchase)
    db.execute("INSERT INTO answer_bodies VALUES (?, ?)", (answer_id, body))
    index_scores(db, api_base, answer.scored_urls, answer_id)
    if order.label in watches.TOOLS:
        with suppress(VerificationError):
            watches.record(db, api_base, order.agent, order.label, answer.question, parse_object(body))
    _prune(db, now, keep=answer_id, is_paid=payment is not None)
    return answer_id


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


def young(db: Transaction, request_key: str, max_age: int) -> dict[int, Stored | None]:
    """Those of the last few answers to this request that are young enough, newest first. None is unreadable."""
    last = "SELECT * FROM answers WHERE request_key = :key ORDER BY id DESC LIMIT 3"
    rows = db.execute(
        f"SELECT * FROM ({last}) a JOIN answer_bodies ON answer_id = id WHERE {_YOUNG} ORDER BY id DESC",
        {"key": request_key, **_ages(db, max_age)},
    )
    return {row["id"]: _if_readable(db, row) for row in rows}


def bought_with(db: Transaction, request_key: str, nonce: str | None) -> dict[int, Stored | None]:
    rows = db.execute("SELECT id, payment FROM answers WHERE request_key = ? ORDER BY id DESC", (request_key,))
    ids = [row["id"] for row in rows if nonce and (payment := _payment(row)) and payment.nonce == nonce]
    return {each: _if_readable(db, row) for each in ids for row in db.execute(f"{_WITH_BODY} WHERE id = ?", (each,))}


def scored(db: Transaction, api_base: str, urls: Iterable[str], max_age: int) -> dict[int, list[str]]:
    """Those of `urls` that a young answer scores, by that answer's id."""
    found: dict[int, list[str]] = {}
    query = "SELECT id FROM scored_urls s JOIN answers ON id = answer_id WHERE s.api_base = :base AND url = :url"
    for url in urls:
        if row := db.execute(f"{query} AND {_YOUNG}", {"base": api_base, "url": url, **_ages(db, max_age)}).fetchone():
            found.setdefault(row["id"], []).append(url)
    return found


def load(db: Transaction, api_base: str | None, answer_id: int) -> Stored | None:
    """With `api_base`, only an answer that was bought under it."""
    query = f"{_WITH_BODY} WHERE id = ? AND api_base = coalesce(?, api_base)"
    if (row := db.execute(query, (answer_id, api_base)).fetchone()) is None:
        return None
    if not _is_intact(row):
        raise changed(answer_id)
    return _stored(db, row)


def changed(answer_id: int) -> VerificationError:
    return VerificationError(
        "saved_answer_changed",
        f"Saved answer {answer_id} was changed on disk and fails verification.",
        "It is not served. Ask again to buy a new one.",
    )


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
    """Free answers go first, and a paid one never makes room for a free one."""
    size, first = db.execute("SELECT bytes, (SELECT min(saved_at) FROM answers) FROM answer_totals").fetchone()
    if first >= (too_old := now - RETENTION_DAYS * 86_400_000) and size <= RETENTION_BYTES:
        return
    db.execute("DELETE FROM answers WHERE saved_at < ?", (too_old,))
    oldest = "(SELECT min(id) FROM answers WHERE payment IS NULL)"
    if is_paid:
        oldest = f"coalesce({oldest}, (SELECT min(id) FROM answers))"
    while db.execute("SELECT bytes FROM answer_totals").fetchone()[0] > RETENTION_BYTES:
        if not db.execute(f"DELETE FROM answers WHERE id = {oldest} AND id != ?", (keep,)).rowcount:
            break


def _ages(db: Transaction, max_age: int) -> dict[str, int]:
    """The values for `_YOUNG`. An age that is meant as "for ever" may not fit into the database's integers."""
    return {"now": db.now_ms, "oldest": max(0, db.now_ms - max_age * 1000)}


def _is_intact(row: Row) -> bool:
    """Watch answers have no signature to give a change away."""
    return isinstance(row["body"], bytes) and _fingerprint(str(row["question"]), row["body"]) == row["sha256"]


def _if_readable(db: Transaction, row: Row) -> Stored | None:
    """So that a damaged answer does not hide a good one beside it."""
    with suppress(ValidationError):
        return _stored(db, row) if _is_intact(row) else None
    return None


def _stored(db: Transaction, row: Row) -> Stored:
    age = max(0, db.now_ms - row["saved_at"]) // 1000
    return Stored(row["id"], row["tool"], age, json.loads(row["question"]), _payment(row), row["body"], row["agent"])


def _payment(row: Row) -> Payment | None:
    return Payment.model_validate_json(row["payment"]) if row["payment"] else None


def _fingerprint(question: str, body: bytes) -> str:
    return hashlib.sha256(question.encode() + b"\n" + body).hexdigest()
