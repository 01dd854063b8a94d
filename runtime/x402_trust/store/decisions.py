"""The log of decisions on whether to pay a seller, refusals included. Each keeps the signed report behind it."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from x402_trust.base import urls
from x402_trust.base.text import plain
from x402_trust.payment.order import DecisionRecord
from x402_trust.records.calls import Payment, Quote
from x402_trust.store import payments
from x402_trust.store.database import Transaction

# The parts of a `Decision`'s JSON that say what was decided and why.
_KEPT = ("decision", "reasons", "offer", "offerIndex", "observed", "notCompared", "recommendation", "score", "grade")

_SCORED = "FROM scored_urls WHERE api_base = :base AND url IN (:url, :route, :slashed)"
_DENIED = "endpoint IN (:route, :templates)"
# SQL for whether `judged_spellings` has more to find than our saved report on `:subject`. It needs `spellings_of`.
ANY_OTHER_SPELLING = (
    f"EXISTS (SELECT 1 {_SCORED} AND url != :subject) OR EXISTS (SELECT 1 FROM denials WHERE {_DENIED})"
)


class Refusal(NamedTuple):
    """A purchase that was not made. `amount` is 0 if its quote had no readable price."""

    reason: str
    agent: str | None
    endpoint: str
    at: int
    amount: int


def latest_refusals(db: Transaction, wallet: str) -> list[Refusal]:
    """The wallet's refusals among the last 1,000 decisions."""
    rows = db.execute(
        "SELECT refusal, agent, endpoint, created_at, facts FROM decisions NOT INDEXED"
        " WHERE id > (SELECT max(id) FROM decisions) - 1000 AND wallet = ? AND refusal IS NOT NULL",
        (wallet,),
    )
    refusals = []
    for reason, agent, endpoint, at, facts in rows:
        amount = str(json.loads(facts).get("offer", {}).get("amount"))
        refusals.append(Refusal(reason, agent, endpoint, at, int(amount) if re.fullmatch("[0-9]+", amount) else 0))
    return refusals


def before_the_gate(quote: Quote | None) -> dict[str, Any]:
    """The facts to log for a refusal that came before any report was read. They are only the seller's terms."""
    accept = (quote and quote.accept) or {}
    terms = {name: accept.get(name) for name in ("payTo", "network", "asset", "scheme")}
    terms["amount"] = accept.get("amount", accept.get("maxAmountRequired"))
    return {"offer": {name: plain(value, 128) if isinstance(value, str) else None for name, value in terms.items()}}


def insert(db: Transaction, wallet: str, agent: str | None, record: DecisionRecord, refusal: str | None = None) -> int:
    facts = record.facts
    row = {
        **vars(record),
        "wallet": wallet,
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
            (_filed_under(record.endpoint), record.endpoint, row["report_sha256"]),
        )
    return db.insert("decisions", row)


def judged_spellings(db: Transaction, api_base: str, url: str) -> dict[str, bytes | None]:
    """Find other spellings and templates of this URL that we may have a report on.

    Each maps to the report behind its last denial, or to None if it was never denied.
    """
    route = urls.route(url)
    rows = db.execute(
        f"SELECT url, NULL AS body {_SCORED}"
        f" UNION ALL SELECT resource, body FROM denials JOIN reports ON sha256 = report_sha256 WHERE {_DENIED}",
        spellings_of(api_base, url),
    )
    # Sort the denials last, so that a denial's report wins where a name appears twice.
    found = sorted(((row["url"], row["body"]) for row in rows), key=lambda pair: pair[1] is not None)
    return {
        name: body for name, body in found if urls.route(name) == route or urls.fits(name.lower().rstrip("/"), route)
    }


def spellings_of(api_base: str, url: str) -> dict[str, str]:
    route = urls.route(url)
    return {"base": api_base, "url": url, "route": route, "slashed": f"{route}/", "templates": _templates_of(url)}


def refuse(
    db: Transaction, wallet: str, agent: str | None, record: DecisionRecord, reason: str, released: Payment | None
) -> None:
    """Log a refusal. If a reservation was `released`, its decision is in the log already, and only gets the reason."""
    unsigned = f"SELECT decision_id FROM payments WHERE {payments.SAME} AND signature IS NULL"
    mark = f"UPDATE decisions SET refusal = :why WHERE id = ({unsigned})"
    if not (released and db.execute(mark, payments.naming(released) | {"why": reason}).rowcount):
        insert(db, wallet, agent, record, reason)


def _filed_under(resource: str) -> str:
    return _templates_of(resource) if urls.is_template(resource) else urls.route(resource)


def _templates_of(url: str) -> str:
    return f"{urls.origin(urls.parse(url))}/*"


def _keep_report(db: Transaction, facts: Mapping[str, Any]) -> str | None:
    """Copy the report behind a decision to a table that is never pruned. Returns the report's signed digest."""
    digest: str | None = (facts.get("verification") or {}).get("digest")
    if digest:
        db.execute(
            "INSERT INTO reports SELECT ?, body FROM answer_bodies JOIN answers ON id = answer_id"
            " WHERE id = ? AND body_id IS NULL ON CONFLICT DO NOTHING",
            (digest, facts.get("savedId")),
        )
    return digest
