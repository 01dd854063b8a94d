"""Questions to a person, and their answers. An approval holds only for the terms and the reasons that it names."""

import json
import re
import secrets
from dataclasses import dataclass

from x402_trust.base.money import usd
from x402_trust.base.text import plain
from x402_trust.errors import ArgumentError
from x402_trust.records.approval import Approval, Choice
from x402_trust.store import audit
from x402_trust.store.database import Row, Transaction, insertion

_HOUR_MS = 3_600_000
_ALWAYS_MS = 30 * 24 * _HOUR_MS
# A `once` approval is used up by a payment that is reserved now, or that was ever signed.
_LIVE = (
    "expires_at > :now AND NOT (status = 'once' AND EXISTS (SELECT 1 FROM payments p WHERE p.approval_id = approvals.id"
    " AND (p.state != 'void' OR p.signature IS NOT NULL)))"
)


@dataclass(frozen=True)
class Wanted:
    wallet: str
    agent: str | None
    endpoint: str
    method: str
    pay_to: str
    amount: int
    network: str
    reasons: dict[str, str]
    request_key: str
    # The names of the request's fields, under `query` and `body`.
    fields: dict[str, list[str]]
    payee_varies: bool
    by_usage: bool
    # A question keeps its first purpose, so that the words cannot change while a person reads them.
    purpose: str | None


def find(db: Transaction, wanted: Wanted) -> Approval | None:
    """Find an approval that covers the payment. If there is none, find the open question or the rejection about it."""
    rows = db.execute(
        "SELECT * FROM approvals WHERE wallet = :wallet AND endpoint = :endpoint AND method = :method"
        f" AND network = :network AND coalesce(agent, '') = coalesce(:agent, '') AND {_LIVE}",
        _row(wanted) | {"now": db.now_ms},
    )
    fitting = {row["status"]: row for row in rows if _covers(row, wanted)}
    row = next((fitting[status] for status in ("always", "once", "pending", "rejected") if status in fitting), None)
    # If the payee varies, show the payee that would be paid now, and not the one that was stored.
    return of_row(row).model_copy(update={"pay_to": wanted.pay_to}) if row else None


def obtain(db: Transaction, wanted: Wanted, *, ask_again: bool, most_open: int) -> Approval | None:
    """Find an approval that covers the payment, or the open question about it. If there is neither, add the question.

    A rejection is returned once, so that the agent hears of it. Pass `ask_again` if a person is there to answer: then a
    rejection leads to a new question instead.

    Returns None if a new question is needed, and the agent already has `most_open` questions waiting.
    """
    if found := find(db, wanted):
        if found.status != "rejected":
            return found
        mark_told(db, found.id)
        if not ask_again:
            return found
    now = db.now_ms
    (waiting,) = db.execute(
        "SELECT count(*) FROM approvals WHERE status = 'pending' AND expires_at > ? AND wallet = ?"
        " AND coalesce(agent, '') = ?",
        (now, wanted.wallet, wanted.agent or ""),
    ).fetchone()
    if waiting >= most_open:
        return None
    row = _row(wanted) | {"id": secrets.token_hex(6), "status": "pending"}
    row |= {"created_at": now, "expires_at": now + _HOUR_MS}
    db.execute(insertion("approvals", row), row)
    return get(db, str(row["id"]))


def is_in_force(db: Transaction, approval_id: str) -> bool:
    """Whether the approval can still be used.

    The reservation checks this in its own transaction. That is why a `once` approval cannot pay twice.
    """
    query = f"SELECT 1 FROM approvals WHERE id = :id AND status IN ('once', 'always') AND {_LIVE}"
    return db.execute(query, {"id": approval_id, "now": db.now_ms}).fetchone() is not None


def get(db: Transaction, approval_id: str) -> Approval:
    """Get an approval that can still be answered, used or withdrawn. Raises `ArgumentError` for any other."""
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
    return of_row(row)


def answer(db: Transaction, approval_id: str, said: Choice, by: str, who: str) -> Approval:
    """Answer a question. `no` also withdraws an approval. `by` is the way of answering, and `who` is for the audit."""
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
    terms = {
        "endpoint": found.endpoint,
        "payTo": found.pay_to,
        "amountUsd": float(found.amount_usd),
        "agent": found.agent,
    }
    action, who = "rejected" if said == "no" else "approved", f"{who}, by {by}"
    audit.record(
        db,
        who,
        action,
        f"{found.id} for {found.endpoint}",
        terms | {"status": found.status},
        terms | {"status": status},
    )
    return found.model_copy(update=changes)


def issue_ticket(db: Transaction, approval_id: str) -> str | None:
    """Issue a secret for a form in an MCP host. The host returns it with the answer, to prove that it was asked.

    Returns None while an earlier ticket is unused. Some hosts never show a form, and each repeat of the call would
    otherwise wait for one.
    """
    ticket = f"{approval_id}.{secrets.token_hex(24)}"
    statement = "UPDATE approvals SET ticket = ? WHERE id = ? AND status = 'pending' AND ticket IS NULL"
    return ticket if db.execute(statement, (ticket, approval_id)).rowcount else None


def use_ticket(db: Transaction, ticket: str, agent: str | None) -> str | None:
    """Use up the ticket, whatever the answer is. Returns the id of the question that it was issued for."""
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
    return list(map(of_row, db.execute(query, {"now": db.now_ms})))


def waiting(db: Transaction, wallet: str) -> list[Approval]:
    """The open questions, oldest first. If `wallet` is empty, these are the questions of every wallet."""
    query = (
        "SELECT * FROM approvals WHERE status = 'pending' AND expires_at > ? AND ? IN (wallet, '') ORDER BY expires_at"
    )
    return list(map(of_row, db.execute(query, (db.now_ms, wallet))))


def _covers(row: Row, wanted: Wanted) -> bool:
    if row["status"] == "always":
        is_for_it = wanted.amount <= row["amount"]
    else:
        # An answer that was stored in format 2 names no request.
        is_unnamed = row["request_key"] is None and row["status"] != "pending"
        is_for_it = wanted.amount == row["amount"] and (is_unnamed or row["request_key"] == wanted.request_key)
    any_payee = row["payee_varies"] and wanted.payee_varies
    # A person who has approved a varying payee has also approved that the payee changes.
    approved = {*json.loads(row["reasons"]), *(["payee_changed"] if any_payee else [])}
    return is_for_it and (any_payee or row["pay_to"] == wanted.pay_to) and wanted.reasons.keys() <= approved


def _row(wanted: Wanted) -> dict[str, object]:
    as_json = {"reasons": json.dumps(wanted.reasons), "fields": json.dumps(wanted.fields)}
    return {**vars(wanted), **as_json}


def of_row(row: Row) -> Approval:
    as_stored = ("id", "status", "endpoint", "method", "pay_to", "amount", "agent", "answered_by", "purpose")
    return Approval(
        **{name: row[name] for name in (*as_stored, "created_at", "expires_at")},
        amount_usd=usd(row["amount"]),
        network=row["network"],
        reasons=json.loads(row["reasons"]),
        payee_varies=row["payee_varies"],
        by_usage=row["by_usage"],
        overrules_gate=row["allowed_host"] is not None,
        **{f"{part}_fields": names for part, names in json.loads(row["fields"] or "{}").items()},
    )
