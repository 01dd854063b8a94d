"""Results as JSON, for the MCP server and the command line. The npm package's shapes are added to, never changed."""

from collections.abc import Mapping
from typing import Any

from x402_trust.base.money import dollars
from x402_trust.base.records import Result
from x402_trust.errors import PaymentRequiredError
from x402_trust.gate.check import Decision
from x402_trust.planner.scores import ScoreRow, Scores
from x402_trust.service.decoding import failed

Json = dict[str, Any]

_QUOTE_FIELDS = ("x402Version", "resource", "accepts", "extensions")
_KEEP_THE_SECRET = "The service gives a watch's secret only once. It is needed to verify webhooks, so keep it safe."


def answer_json(result: Result[Any], *, spends: bool) -> Json:
    """A free answer is the body itself, untouched so that it can be verified again. A paid one is wrapped."""
    proof = {"verification": result.verification.to_json(), **_present(warnings=list(result.warnings))}
    if not spends:
        return result.raw | proof if failed(result.verification) else result.raw
    return {
        "paid": result.payment is not None,
        "result": result.raw,
        **({"payment": result.payment.to_json()} if result.payment else {}),
        **proof,
        "charged": result.charged,
        **({"cached": True, "ageSeconds": result.age_seconds} if result.cached else {}),
        **_present(savedId=result.saved_id, sandbox=result.sandbox),
        **({"important": _KEEP_THE_SECRET} if "secret" in result.raw else {}),
    }


def x402_quote_json(refusal: Json) -> Json:
    """A refusal with the service's 402 at its top level, where the official x402 SDK's MCP client looks for it."""
    ours = dict(refusal)
    quote = ours.pop("paymentRequired")
    return {"x402Version": 2} | {name: quote[name] for name in _QUOTE_FIELDS if name in quote} | ours


def scores_json(scores: Scores) -> Json:
    marks = _present(errors=scores.errors, warnings=scores.warnings, sandbox=scores.sandbox)
    if scores.dry_run:
        price = dollars(scores.plan.price)
        refusal = PaymentRequiredError(
            "dry_run",
            f"This plan costs {price}. Nothing was signed.",
            f"Call again without dry_run to buy it. X402_MAX_USD must be at least {price[1:]}.",
        )
        refusal.plan = scores.plan
        return refusal.to_json() | marks
    plan = scores.plan.to_json()
    return {
        "paid": True,
        "result": {
            "rows": [_row(row) for row in scores.rows],
            "missing": [{"resource": url.resource, "reason": url.reason} for url in scores.missing],
            "invalid": plan.pop("invalid"),
        },
        "plan": plan,
        "charged": bool(scores.payments),
        "costUsd": float(scores.cost_usd),
        "payments": [payment.to_json() for payment in scores.payments],
        "verification": {"verified": all(row.verified for row in scores.rows)},
        **marks,
    }


def decision_json(decision: Decision) -> Json:
    """A model could take the report's settled `payment` for the seller's, so the result says whose it is."""
    note = "The seller has not been paid."
    if decision.payment:
        note += " `payment` is for the trust report only."
    if decision.other_offers:
        note += f" The decision covers accepts[{decision.offer_index}] only, and no other offer."
    fields = {name: value for name, value in decision.to_json().items() if value not in (None, [])}
    return {"decision": decision.decision, "sellerPaid": False, "note": note, **fields}


def marked(document: Mapping[str, Any], *, sandbox: bool) -> Json:
    """One of our own documents, with `sandbox` only where it is true."""
    return {**document, "sandbox": True} if sandbox else {k: v for k, v in document.items() if k != "sandbox"}


def without_secret(answer: Json, mask: str) -> Json:
    """A watch's secret is shown once, to whoever made the watch. Its answer also quotes it in links and advice."""
    secret = answer.get("secret")
    if not secret or not isinstance(secret, str):
        return answer

    def hide(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: hide(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(hide, value))
        return value.replace(secret, mask) if isinstance(value, str) else value

    return dict(hide(answer))


def _row(row: ScoreRow) -> Json:
    """Thousands of these are read by a model, so the usual case goes without saying."""
    verdict = {"recommendation": row.recommendation, "score": row.score, "grade": row.grade}
    return {
        "resource": row.resource,
        **(verdict if row.found else {"found": False}),
        **({} if row.verified else {"verified": False}),
        **_present(errorFlags=row.error_flags, cached=row.cached, savedId=row.saved_id),
    }


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
