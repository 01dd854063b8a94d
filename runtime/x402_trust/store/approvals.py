"""Questions to a person, and their answers. An approval holds only for the terms and the reasons that it names."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Literal, get_args

from x402_trust.base.chains import CHAINS
from x402_trust.base.money import dollars, usd
from x402_trust.base.records import Record, Usd
from x402_trust.base.text import plain
from x402_trust.errors import ArgumentError
from x402_trust.store.database import Row, Transaction, insertion

Answer = Literal["once", "always", "no"]
ANSWERS: tuple[Answer, ...] = get_args(Answer)

_HOUR_MS = 3_600_000
_ALWAYS_MS = 30 * 24 * _HOUR_MS
# A `once` is spent by a payment that is reserved or was ever signed.
_LIVE = (
    "expires_at > :now AND NOT (status = 'once' AND EXISTS (SELECT 1 FROM payments p WHERE p.approval_id = approvals.id"
    " AND (p.state != 'void' OR p.signature IS NOT NULL)))"
)


class Approval(Record):
    """A payment that needs a person. `reasons` says why, by code. Times are epoch milliseconds.

    `endpoint` has no query, and is a template where the seller has one.
    """

    id: str
    status: Literal["pending", "once", "always", "rejected"]
    endpoint: str
    method: str
    pay_to: str
    amount: int
    amount_usd: Usd
    network: str
    reasons: dict[str, str]
    agent: str | None
    answered_by: str | None
    created_at: int
    expires_at: int

    @property
    def question(self) -> str:
        """For a person to read. Of the seller's words it holds only the URL, which is ASCII without spaces."""
        chain = next(chain for chain in CHAINS.values() if chain.network == self.network)
        lines = [
            f"Pay {dollars(self.amount)} in USDC on {chain.name}?",
            f"Endpoint: {self.method} {plain(self.endpoint, 300)}",
            f"Payee: {self.pay_to}",
            *([f"Agent: {self.agent}"] if self.agent else []),
            *(f"Why we ask: {plain(message, 300)}" for message in self.reasons.values()),
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class Wanted:
    wallet: str
    agent: str | None
    endpoint: str
    method: str
    pay_to: str
    amount: int
    chain_id: int
    reasons: dict[str, str]


def obtain(db: Transaction, wanted: Wanted, *, ask_again: bool) -> Approval:
    """An approval that covers the payment, or else the question about it, which is made if there is none.

    A rejection is returned once, so that the agent hears of it. With `ask_again` a person is at hand, and is asked.
    """
    now = db.now_ms
    row = {**vars(wanted), "wallet": wanted.wallet.lower(), "reasons": json.dumps(wanted.reasons), "now": now}
    rows = db.execute(
        "SELECT * FROM approvals WHERE wallet = :wallet AND endpoint = :endpoint AND method = :method"
        f" AND pay_to = :pay_to AND chain_id = :chain_id AND coalesce(agent, '') = coalesce(:agent, '') AND {_LIVE}",
        row,
    )
    fitting = {found.status: found for found in map(_approval, rows) if _covers(found, wanted)}
    if found := fitting.get("always") or fitting.get("once") or fitting.get("pending"):
        return found
    if found := fitting.get("rejected"):
        mark_told(db, found.id)
        if not ask_again:
            return found
    del row["now"]
    row |= {"id": secrets.token_hex(6), "status": "pending", "created_at": now, "expires_at": now + _HOUR_MS}
    db.execute(insertion("approvals", row), row)
    return get(db, str(row["id"]))


def holds(db: Transaction, approval_id: str) -> bool:
    """Asked again in the reservation's transaction, which is what makes a `once` serve only once."""
    query = f"SELECT 1 FROM approvals WHERE id = :id AND status IN ('once', 'always') AND {_LIVE}"
    return db.execute(query, {"id": approval_id, "now": db.now_ms}).fetchone() is not None


def get(db: Transaction, approval_id: str) -> Approval:
    """One that can still be answered, used or withdrawn."""
    query = f"SELECT *, ({_LIVE}) AS live FROM approvals WHERE id = :id"
    row = db.execute(query, {"id": plain(approval_id).strip().lower(), "now": db.now_ms}).fetchone()
    if row is None:
        raise ArgumentError("unknown_approval", "There is no approval with that id.", "Check it against the list.")
    if not row["live"]:
        raise ArgumentError(
            "approval_expired",
            f"Approval {row['id']} has expired, or has been used or withdrawn.",
            "A repeat of the call asks anew.",
        )
    return _approval(row)


def answer(db: Transaction, approval_id: str, said: Answer, by: str) -> Approval:
    """Answer a question. `no` also withdraws an approval that was given."""
    found, now = get(db, approval_id), db.now_ms
    if found.status != "pending" and (said != "no" or found.status == "rejected"):
        raise ArgumentError(
            "already_answered", f"Approval {found.id} has been answered already: {found.status}.", "Nothing changed."
        )
    status = "rejected" if said == "no" else said
    lifetime = _ALWAYS_MS if said == "always" else _HOUR_MS if found.status == "pending" else 0
    changes = {"status": status, "answered_by": by, "expires_at": now + lifetime}
    db.execute(
        "UPDATE approvals SET status = :status, answered_by = :answered_by, expires_at = :expires_at WHERE id = :id",
        {**changes, "id": found.id},
    )
    return found.model_copy(update=changes)


def issue_ticket(db: Transaction, approval_id: str) -> str | None:
    """A secret that no tool shows. A host that returns it with an answer proves that it was asked this question."""
    statement = "UPDATE approvals SET ticket = coalesce(ticket, ?) WHERE id = ? AND status = 'pending'"
    if not db.execute(statement, (f"{approval_id}.{secrets.token_hex(24)}", approval_id)).rowcount:
        return None
    return str(db.execute("SELECT ticket FROM approvals WHERE id = ?", (approval_id,)).fetchone()[0])


def use_ticket(db: Transaction, ticket: str, agent: str | None) -> str | None:
    """The id of the question that the ticket was issued for. A ticket serves once, whatever the answer."""
    values = {"id": ticket.partition(".")[0], "ticket": ticket, "agent": agent or ""}
    statement = (
        "UPDATE approvals SET ticket = NULL WHERE id = :id AND ticket = :ticket AND coalesce(agent, '') = :agent"
    )
    return values["id"] if re.fullmatch(r"[0-9a-f.]+", ticket) and db.execute(statement, values).rowcount else None


def mark_told(db: Transaction, approval_id: str) -> None:
    db.execute("UPDATE approvals SET expires_at = 0 WHERE id = ? AND status = 'rejected'", (approval_id,))


def listing(db: Transaction) -> list[Approval]:
    """The open questions, and the approvals that can still be used, newest first."""
    query = f"SELECT * FROM approvals WHERE status != 'rejected' AND {_LIVE} ORDER BY created_at DESC"
    return list(map(_approval, db.execute(query, {"now": db.now_ms})))


def _covers(found: Approval, wanted: Wanted) -> bool:
    price_fits = wanted.amount <= found.amount if found.status == "always" else wanted.amount == found.amount
    return price_fits and wanted.reasons.keys() <= found.reasons.keys()


def _approval(row: Row) -> Approval:
    as_stored = ("id", "status", "endpoint", "method", "pay_to", "amount", "agent", "answered_by")
    return Approval(
        **{name: row[name] for name in (*as_stored, "created_at", "expires_at")},
        amount_usd=usd(row["amount"]),
        network=CHAINS[row["chain_id"]].network,
        reasons=json.loads(row["reasons"]),
    )
