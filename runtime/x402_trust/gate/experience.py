"""What our own ledger adds to a decision: an endpoint's failures to deliver."""

from collections.abc import Sequence

from x402_trust.gate import rules
from x402_trust.gate.rules import GatePolicy
from x402_trust.records.decision import Decision
from x402_trust.records.reasons import Reason, reason
from x402_trust.service.calls import TrustService
from x402_trust.store import experience

# A failure to deliver is held against an endpoint for this long, or until the endpoint delivers again.
DISTRUST_DAYS = 7


async def with_experience(service: TrustService, decision: Decision, url: str, policy: GatePolicy) -> Decision:
    """One failure after a delivery is a warning, as it may be the caller's mistake. Anything worse needs a review."""
    database, endpoints = service.database, (url, decision.resource)
    record = await database.read_latest(experience.track_record, endpoints, DISTRUST_DAYS)
    if unresolved := [entry for entry in record.failures if entry.state != "settled"]:
        # A seller that refuses a request usually takes no money, so the chain is asked first.
        await service.payer.reconciler.resolve(unresolved)
        record = await database.read_latest(experience.track_record, endpoints, DISTRUST_DAYS)

    # A payment that has not expired, and that the chain does not show as used, can still be sent again.
    now = database.time()
    failures = [e.payment for e in record.failures if e.state == "settled" or e.terms.expires_at < now]
    if not failures:
        return decision
    took = "took" if any(payment.state == "settled" for payment in failures) else "may have taken"
    payments = "a payment" if len(failures) == 1 else f"{len(failures)} payments in a row"
    status = f" (HTTP {failures[0].http_status})" if failures[0].http_status else ""
    message = (
        f"Within the last {DISTRUST_DAYS} days this endpoint {took} {payments} of ours and did not deliver{status}."
    )
    if len(failures) == 1 and record.has_delivered:
        warning = f"{message} It has delivered before. After a second failure in a row, a person is asked."
        return decision.model_copy(update={"warnings": [*decision.warnings, warning]})
    return stricter(decision, [reason("undelivered", "review", message)], policy)


def stricter(decision: Decision, doubts: Sequence[Reason], policy: GatePolicy) -> Decision:
    """The decision with further reasons against paying. It never becomes milder."""
    if not doubts:
        return decision
    outcome, reasons = rules.conclude([*(why for why in decision.reasons if why.level != "allow"), *doubts], policy)
    gravest = max(outcome, decision.decision, key=("allow", "review", "deny").index)
    return decision.model_copy(update={"decision": gravest, "reasons": reasons})
