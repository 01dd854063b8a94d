"""What the owner has allowed with `allow`: one endpoint and one payee up to a price, whatever the gate would say.

An allowance is a row of `approvals` that has an `allowed_host`. So it is listed, withdrawn and checked by the
reservation like any approval that was given for `always`.
"""

import json
import secrets
from dataclasses import dataclass

from x402_trust.base import urls
from x402_trust.records.approval import ANY, Approval
from x402_trust.store import approvals, audit
from x402_trust.store.controls import EVERY_WALLET
from x402_trust.store.database import Transaction, insertion
from x402_trust.store.usage import DAY

_IN_FORCE = "FROM approvals WHERE allowed_host = :host AND status = 'always' AND expires_at > :now"
# A dry run without a wallet sees the allowances of every wallet.
AT_HOST = f"{_IN_FORCE} AND (wallet IN (:wallet, '{EVERY_WALLET}') OR :wallet = '')"


@dataclass(frozen=True)
class Allowed:
    """`endpoint` is a URL or a template, and `amount` is the highest price of one purchase."""

    endpoint: str
    pay_to: str
    amount: int
    days: int


def add(db: Transaction, wallet: str, allowed: Allowed, by: str, who: str) -> Approval:
    """Store an allowance in place of any for this endpoint and payee. `by` and `who` are as in `approvals.answer`."""
    terms = {"wallet": wallet, "endpoint": allowed.endpoint, "pay_to": allowed.pay_to}
    host = urls.host(urls.parse(allowed.endpoint))
    rows = db.execute(
        f"SELECT * {_IN_FORCE} AND endpoint = :endpoint AND pay_to = :pay_to AND :wallet IN (wallet, '{EVERY_WALLET}')",
        terms | {"host": host, "now": db.now_ms},
    )
    replaced = list(map(approvals.of_row, rows))
    db.executemany("UPDATE approvals SET expires_at = 0 WHERE id = ?", [(each.id,) for each in replaced])
    row = terms | {
        "id": secrets.token_hex(6),
        "allowed_host": host,
        "amount": allowed.amount,
        "method": ANY,
        "network": ANY,
        "reasons": json.dumps({}),
        "status": "always",
        "answered_by": by,
        "created_at": db.now_ms,
        "expires_at": db.now_ms + allowed.days * DAY,
    }
    db.execute(insertion("approvals", row), row)
    given = approvals.get(db, str(row["id"]))
    before = _terms(replaced[0]) if replaced else None
    audit.record(db, f"{who}, by {by}", "allowed", f"{given.id} for {given.endpoint}", before, _terms(given))
    return given


def for_url(db: Transaction, wallet: str, url: str) -> list[Approval]:
    """The allowances in force for exactly this URL, or for a template that it fits, newest first."""
    values = {"wallet": wallet, "host": urls.host(urls.parse(url)), "now": db.now_ms}
    rows = db.execute(f"SELECT * {AT_HOST} ORDER BY created_at DESC", values)
    return [approvals.of_row(row) for row in rows if urls.fits(row["endpoint"], url)]


def _terms(allowance: Approval) -> dict[str, object]:
    return {"payTo": allowance.pay_to, "upToUsd": float(allowance.amount_usd), "expiresAt": allowance.expires_at}
