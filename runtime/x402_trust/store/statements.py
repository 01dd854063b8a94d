"""Reads the ledger for statements and receipts: the payments of a period, and all that is known about one payment."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from x402_trust.payment.ledger import Entry
from x402_trust.store import payments
from x402_trust.store.database import COUNTED, UNRESOLVED, Transaction, of_agent

# A page is a range of this many ids, not a number of matches. So a query stays quick even if few payments match.
PAGE = 5000

_IN_SCOPE = f"p.wallet = coalesce(:wallet, p.wallet) AND {of_agent('p.agent')}"
_COMPUTED = {
    "amount": COUNTED,
    "max_amount": "CASE WHEN by_usage = 1 THEN amount END",
    "payer": "coalesce(payer, wallet)",
}
_IN_PERIOD = "p.created_at >= :since AND p.created_at < :until"


@dataclass(frozen=True)
class Filter:
    """Which payments or decisions to read. Times are epoch milliseconds.

    If `wallet` is None, every wallet is included. If `agent` is None, every agent and the owner are included.
    """

    wallet: str | None
    agent: str | None
    since: int = 0
    until: int = 2**62


class Line(NamedTuple):
    id: int
    created_at: int
    state: str
    amount: int
    agent: str | None
    host: str | None
    api_base: str
    tool: str
    subject: str
    network: str
    payer: str
    pay_to: str
    nonce: str
    tx_hash: str | None
    answer_id: int | None
    answer_status: int | None
    max_amount: int | None

    @property
    def delivered(self) -> bool | None:
        return payments.delivered(self.state, self.answer_id)


# The columns from which a `Line` is made.
LINE = ", ".join(_COMPUTED.get(name, name) for name in Line._fields)


@dataclass(frozen=True)
class PaymentDetails:
    entry: Entry
    signature: str | None
    delivered: dict[str, Any] | None
    decision: dict[str, Any] | None
    # The signed report on which the decision was based.
    report: bytes | None


def page(db: Transaction, scope: Filter, after: int) -> list[Line]:
    rows = db.execute(
        f"SELECT {LINE} FROM payments p NOT INDEXED WHERE id > :after AND id <= :last"
        f" AND {_IN_SCOPE} AND {_IN_PERIOD} ORDER BY id",
        {**vars(scope), "after": after, "last": after + PAGE},
    )
    return list(map(Line._make, rows))


def unresolved(db: Transaction, scope: Filter, after: int, limit: int) -> list[Entry]:
    rows = db.execute(
        f"SELECT * FROM payments p INDEXED BY payments_unresolved WHERE {UNRESOLVED}"
        f" AND id > :after AND {_IN_SCOPE} AND {_IN_PERIOD} ORDER BY id LIMIT :limit",
        {**vars(scope), "after": after, "limit": limit},
    )
    return list(map(payments.entry_of, rows))


def undelivered(db: Transaction, scope: Filter) -> list[Entry]:
    """The payments that were charged and brought no answer, oldest first."""
    rows = db.execute(
        "SELECT * FROM payments p INDEXED BY payments_without_goods WHERE state = 'settled' AND answer_id IS NULL"
        f" AND {_IN_SCOPE} AND {_IN_PERIOD} ORDER BY id",
        vars(scope),
    )
    return list(map(payments.entry_of, rows))


def details(db: Transaction, agent: str | None, payment_id: int) -> PaymentDetails | None:
    query = f"SELECT * FROM payments WHERE id = :id AND {of_agent()}"
    if (row := db.execute(query, {"id": payment_id, "agent": agent}).fetchone()) is None:
        return None
    decided = db.execute(
        "SELECT * FROM decisions LEFT JOIN reports ON sha256 = report_sha256 WHERE id = ?", (row["decision_id"],)
    ).fetchone()
    return PaymentDetails(
        payments.entry_of(row),
        row["signature"],
        row["answer_sha256"] and {"status": row["answer_status"], "sha256": row["answer_sha256"]},
        decided and _decision(decided),
        decided and decided["body"],
    )


def decisions(db: Transaction, scope: Filter, offset: int, limit: int) -> list[dict[str, Any]]:
    """The recorded decisions, newest first."""
    query = f"SELECT * FROM decisions p WHERE {_IN_SCOPE} ORDER BY id DESC LIMIT :limit OFFSET :offset"
    return list(map(_decision, db.execute(query, {**vars(scope), "limit": limit, "offset": offset})))


def decision_that_asked(db: Transaction, approval_id: str) -> tuple[dict[str, Any] | None, bytes | None]:
    """The newest decision that names this approval, and the report on which it was based."""
    row = db.execute(
        "SELECT * FROM decisions LEFT JOIN reports ON sha256 = report_sha256 WHERE approval_id = ?"
        " ORDER BY id DESC LIMIT 1",
        (approval_id,),
    ).fetchone()
    return (_decision(row), row["body"]) if row else (None, None)


def _decision(row: Any) -> dict[str, Any]:
    columns = {
        **{name: name for name in ("id", "agent", "method", "endpoint", "refusal")},
        "createdAt": "created_at",
        "quoteSha256": "quote_sha256",
        "reportSha256": "report_sha256",
        "approvalId": "approval_id",
        "approvedBy": "approved_by",
    }
    return {name: row[column] for name, column in columns.items()} | dict(json.loads(row["facts"]))
