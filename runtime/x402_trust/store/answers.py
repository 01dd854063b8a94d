"""Saved answers: the bytes as they arrived, with the question, the payment and the verification.

Nothing read from here is trusted. The service's client verifies a saved answer again whenever it serves one.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from sqlite3 import Connection, Row
from typing import Any

from x402_trust.base.clock import now_ms
from x402_trust.base.records import Payment, Record, Verification
from x402_trust.base.strict_json import parse_object
from x402_trust.errors import VerificationError
from x402_trust.payment.order import Answer, Order
from x402_trust.store import watches

RETENTION_DAYS = 30
RETENTION_BYTES = 128 * 1024 * 1024

_WITH_VERIFICATION = "SELECT * FROM answers LEFT JOIN answer_verifications ON answer_id = id"


class SavedAnswer(Record):
    """A line of the list of saved answers. `verified` is what was found when it arrived."""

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
    saved_at: int
    question: dict[str, Any] = field(repr=False)
    payment: Payment | None
    body: bytes = field(repr=False)

    @property
    def age_seconds(self) -> int:
        return max(0, now_ms() - self.saved_at) // 1000


def save(db: Connection, api_base: str, order: Order, answer: Answer, payment: Payment | None) -> int:
    now, question, body = now_ms(), json.dumps(answer.question), answer.body
    answer_id: int = db.execute(
        "INSERT INTO answers (api_base, request_key, tool, subject, saved_at, size, sha256, question, payment)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(api_base, order.key, order.label, order.subject, now, len(body)),
            *(_fingerprint(question, body), question, payment and payment.model_dump_json()),
        ),
    ).lastrowid  # type: ignore[assignment]
    db.execute("INSERT INTO answer_bodies VALUES (?, ?)", (answer_id, body))
    index_scores(db, api_base, answer.scored_urls, answer_id)
    if order.label in watches.TOOLS:
        with suppress(VerificationError):
            watches.record(db, api_base, order.label, answer.question, parse_object(body))
    _prune(db, now, keep=answer_id)
    return answer_id


def record_verification(db: Connection, answer_id: int, verification: Verification) -> None:
    db.execute(
        "INSERT OR REPLACE INTO answer_verifications SELECT id, ? FROM answers WHERE id = ?",
        (verification.model_dump_json(), answer_id),
    )


def index_scores(db: Connection, api_base: str, urls: Iterable[str], answer_id: int) -> None:
    db.executemany("INSERT OR REPLACE INTO scored_urls VALUES (?, ?, ?)", ((api_base, url, answer_id) for url in urls))


def young(db: Connection, request_key: str, max_age: int) -> list[int]:
    """The last few answers to this request that are young enough, newest first."""
    rows = db.execute("SELECT id, saved_at FROM answers WHERE request_key = ? ORDER BY id DESC LIMIT 3", (request_key,))
    return [row["id"] for row in rows if _is_young(row, max_age)]


def bought_with(db: Connection, request_key: str, nonce: str | None) -> list[int]:
    query = "SELECT id FROM answers WHERE request_key = ? AND json_extract(payment, '$.nonce') = ? ORDER BY id DESC"
    return [row["id"] for row in db.execute(query, (request_key, nonce))]


def scored(db: Connection, api_base: str, urls: Iterable[str], max_age: int) -> dict[int, list[str]]:
    """Those of `urls` that a young answer scores, by that answer's id."""
    found: dict[int, list[str]] = {}
    query = "SELECT id, saved_at FROM scored_urls s JOIN answers ON id = answer_id WHERE s.api_base = ? AND url = ?"
    for url in urls:
        if (row := db.execute(query, (api_base, url)).fetchone()) and _is_young(row, max_age):
            found.setdefault(row["id"], []).append(url)
    return found


def load(db: Connection, api_base: str | None, answer_id: int) -> Stored | None:
    """With `api_base`, only an answer that was bought under it."""
    row = db.execute(
        "SELECT *, CAST(body AS BLOB) AS content FROM answers JOIN answer_bodies ON answer_id = id"
        " WHERE id = ? AND api_base = coalesce(?, api_base)",
        (answer_id, api_base),
    ).fetchone()
    if row is None:
        return None
    # Watch answers have no signature to give a change away.
    if _fingerprint(str(row["question"]), row["content"]) != row["sha256"]:
        raise VerificationError(
            "saved_answer_changed",
            f"Saved answer {answer_id} was changed on disk and fails verification.",
            "It is not served. Ask again to buy a new one.",
        )
    return Stored(row["id"], row["tool"], row["saved_at"], json.loads(row["question"]), _payment(row), row["content"])


def listing(db: Connection, api_base: str, offset: int, limit: int) -> list[SavedAnswer]:
    rows = db.execute(
        f"{_WITH_VERIFICATION} WHERE api_base = ? ORDER BY id DESC LIMIT ? OFFSET ?", (api_base, limit, offset)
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


def _prune(db: Connection, now: int, keep: int) -> None:
    db.execute("DELETE FROM answers WHERE saved_at < ?", (now - RETENTION_DAYS * 86_400_000,))
    oldest = "DELETE FROM answers WHERE id = (SELECT min(id) FROM answers) AND id != ?"
    while db.execute("SELECT bytes FROM answer_totals").fetchone()[0] > RETENTION_BYTES:
        if not db.execute(oldest, (keep,)).rowcount:
            break


def _is_young(row: Row, max_age: int) -> bool:
    # An answer from the future means that the clock has jumped, and its age is anyone's guess.
    return bool(0 <= now_ms() - row["saved_at"] < max_age * 1000)


def _payment(row: Row) -> Payment | None:
    return Payment.model_validate_json(row["payment"]) if row["payment"] else None


def _fingerprint(question: str, body: bytes) -> str:
    return hashlib.sha256(question.encode() + b"\n" + body).hexdigest()
