"""Every decision on whether to pay a seller, refusals too, with the signed report that it rested on."""

import json
from dataclasses import dataclass
from typing import Any

from x402_trust.base.records import Quote
from x402_trust.base.text import plain
from x402_trust.store.approvals import Approval
from x402_trust.store.database import Transaction

# The parts of a `Decision`'s JSON that say what was decided and why.
_KEPT = ("decision", "reasons", "offer", "offerIndex", "observed", "notCompared", "recommendation", "score", "grade")


@dataclass(frozen=True)
class Decided:
    """`method` is None for a check, which pays no seller. `facts` is a `Decision` as JSON."""

    wallet: str
    agent: str | None
    endpoint: str
    method: str | None
    facts: dict[str, Any]
    quote_sha256: str | None = None
    approval: Approval | None = None


def before_the_gate(quote: Quote | None) -> dict[str, Any]:
    """The facts of a refusal that no report was read for: only what the seller asked."""
    accept = (quote and quote.accept) or {}
    terms = {name: accept.get(name) for name in ("payTo", "network", "asset", "scheme")}
    terms["amount"] = accept.get("amount", accept.get("maxAmountRequired"))
    return {"offer": {name: plain(value, 128) if isinstance(value, str) else None for name, value in terms.items()}}


def insert(db: Transaction, decided: Decided) -> int:
    approval = decided.approval
    row = {
        **{name: getattr(decided, name) for name in ("agent", "endpoint", "method", "quote_sha256")},
        "wallet": decided.wallet.lower(),
        "created_at": db.now_ms,
        "outcome": decided.facts.get("decision"),
        "facts": json.dumps({name: decided.facts[name] for name in _KEPT if decided.facts.get(name) is not None}),
        "report_sha256": _keep_report(db, decided.facts),
        "approval_id": approval and approval.id,
        "approved_by": approval.answered_by if approval and approval.status in ("once", "always") else None,
    }
    return db.insert("decisions", row)


def record_refusal(db: Transaction, decision_id: int, reason: str) -> None:
    db.execute("UPDATE decisions SET refusal = ? WHERE id = ?", (reason, decision_id))


def _keep_report(db: Transaction, facts: dict[str, Any]) -> str | None:
    """Saved answers are pruned. The verified report behind a decision is kept for good, under its signed digest."""
    digest: str | None = (facts.get("verification") or {}).get("digest")
    if digest:
        db.execute(
            "INSERT INTO reports SELECT ?, body FROM answer_bodies WHERE answer_id = ? ON CONFLICT DO NOTHING",
            (digest, facts.get("savedId")),
        )
    return digest
