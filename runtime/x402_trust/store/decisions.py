"""Every decision on whether to pay a seller, refusals too, with the signed report that it rested on."""

import json
from collections.abc import Mapping
from typing import Any

from x402_trust.base import urls
from x402_trust.base.records import Quote
from x402_trust.base.text import plain
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment.order import Grounds
from x402_trust.store import payments
from x402_trust.store.database import Transaction

# The parts of a `Decision`'s JSON that say what was decided and why.
_KEPT = ("decision", "reasons", "offer", "offerIndex", "observed", "notCompared", "recommendation", "score", "grade")


def before_the_gate(quote: Quote | None) -> dict[str, Any]:
    """The facts of a refusal that no report was read for: only what the seller asked."""
    accept = (quote and quote.accept) or {}
    terms = {name: accept.get(name) for name in ("payTo", "network", "asset", "scheme")}
    terms["amount"] = accept.get("amount", accept.get("maxAmountRequired"))
    return {"offer": {name: plain(value, 128) if isinstance(value, str) else None for name, value in terms.items()}}


def insert(db: Transaction, wallet: str, agent: str | None, grounds: Grounds, refusal: str | None = None) -> int:
    facts = grounds.facts
    row = {
        **vars(grounds),
        "wallet": wallet.lower(),
        "agent": agent,
        "created_at": db.now_ms,
        "outcome": facts.get("decision"),
        "facts": json.dumps({name: facts[name] for name in _KEPT if facts.get(name) is not None}),
        "report_sha256": _keep_report(db, facts),
        "refusal": refusal,
    }
    if row["outcome"] == "deny" and row["report_sha256"]:
        db.execute(
            "INSERT INTO denials VALUES (?, ?, ?)"
            " ON CONFLICT (endpoint, resource) DO UPDATE SET report_sha256 = excluded.report_sha256",
            (urls.route(grounds.endpoint), grounds.endpoint, row["report_sha256"]),
        )
    return db.insert("decisions", row)


def judged_spellings(db: Transaction, api_base: str, url: str) -> dict[str, bytes | None]:
    """The spellings of this URL on which we may hold a report, each with the report behind its last denial."""
    rows = db.execute(
        "SELECT url, NULL AS body FROM scored_urls WHERE api_base = :base AND url IN (:url, :route, :slashed)"
        " UNION ALL SELECT resource, body FROM denials JOIN reports ON sha256 = report_sha256 WHERE endpoint = :route",
        {"base": api_base, "url": url, "route": (route := urls.route(url)), "slashed": f"{route}/"},
    )
    return dict(sorted(((row["url"], row["body"]) for row in rows), key=lambda pair: pair[1] is not None))


def refuse(db: Transaction, wallet: str, agent: str | None, grounds: Grounds, refusal: PaymentRequiredError) -> None:
    """If it came after a reservation, the decision has been recorded with that."""
    unsigned = f"SELECT decision_id FROM payments WHERE {payments.SAME} AND signature IS NULL"
    mark = f"UPDATE decisions SET refusal = :why WHERE id = ({unsigned})"
    reserved = refusal._reserved
    if not (reserved and db.execute(mark, payments.naming(reserved) | {"why": refusal.reason}).rowcount):
        insert(db, wallet, agent, grounds, refusal.reason)


def _keep_report(db: Transaction, facts: Mapping[str, Any]) -> str | None:
    """Saved answers are pruned. The verified report behind a decision is kept for good, under its signed digest."""
    digest: str | None = (facts.get("verification") or {}).get("digest")
    if digest:
        db.execute(
            "INSERT INTO reports SELECT ?, body FROM answer_bodies WHERE answer_id = ? ON CONFLICT DO NOTHING",
            (digest, facts.get("savedId")),
        )
    return digest
