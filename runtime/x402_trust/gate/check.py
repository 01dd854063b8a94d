"""One check: get the verified report on an endpoint, telling the service no more than it needs, and decide."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import Field, SkipValidation

from x402_trust.base import urls
from x402_trust.base.clock import now_ms
from x402_trust.base.money import usd
from x402_trust.base.records import Payment, Record, Result, Usd, Verification
from x402_trust.errors import X402TrustError
from x402_trust.gate import rules
from x402_trust.gate.rules import GatePolicy, Outcome, Reason, Terms
from x402_trust.service.pipeline import Pipeline
from x402_trust.service.request import SCORE, invalid, validate
from x402_trust_api.models import BetterAlternative, TrustReport
from x402_trust_api.operations import LOCAL_TOOLS

_TOOL = LOCAL_TOOLS["x402_check"]


class Decision(Record):
    """`resource` is the URL as it was looked up. If there is no report, `error` holds why the look-up failed.

    Its truth value is `allowed`, so that `if client.check(...)` cannot wave a denial through.
    """

    decision: Outcome
    reasons: list[Reason]
    resource: str
    recommendation: str | None = None
    score: float | None = None
    grade: str | None = None
    report_age_seconds: int | None = None
    cost_usd: Usd = Decimal(0)
    cached: bool = False
    better_alternative: SkipValidation[BetterAlternative | None] = None
    saved_id: int | None = None
    payment: Payment | None = None
    verification: Verification | None = None
    error: dict[str, Any] | None = None
    warnings: list[str] = Field(default_factory=list)
    sandbox: bool = False
    report: SkipValidation[TrustReport | None] = Field(default=None, exclude=True, repr=False)

    @property
    def allowed(self) -> bool:
        return self.decision == "allow"

    def __bool__(self) -> bool:
        return self.allowed


async def check(pipeline: Pipeline, arguments: Mapping[str, object], policy: GatePolicy) -> Decision:
    valid = validate(_TOOL, arguments)
    terms = _terms(valid)
    try:
        url = urls.parse(urls.without_query(valid["resource"].strip()), credentials=True)
    except ValueError as error:
        raise invalid(_TOOL, f"resource {error}") from None
    case = _Case(urls.without_secrets(url), policy, pipeline.sandbox)
    if urls.is_private(url):
        return case.without_report("private_address", "The host is private, so it was not looked up.")

    question = {"resource": case.resource, "fresh": valid.get("fresh")}
    try:
        result = await pipeline.call(SCORE, question)
        if (result.age_seconds or 0) > policy.max_age_seconds:
            result = await pipeline.call(SCORE, question | {"fresh": True})
    except X402TrustError as error:
        paid = error.payment.amount if error.payment and error.payment.state != "void" else 0
        facts = {"error": error.to_json(), "payment": error.payment, "cost_usd": usd(paid or 0)}
        return case.without_report("no_report", f"There is no verified report. {error}", **facts)
    return case.judge(result, terms)


@dataclass(frozen=True)
class _Case:
    resource: str
    policy: GatePolicy
    sandbox: bool

    def without_report(self, code: str, message: str, **facts: Any) -> Decision:
        decision, reasons = rules.decide_without_report(code, message, self.policy)
        return Decision(decision=decision, reasons=reasons, resource=self.resource, sandbox=self.sandbox, **facts)

    def judge(self, result: Result[TrustReport], terms: Terms) -> Decision:
        facts: dict[str, Any] = {
            name: getattr(result, name) for name in ("cached", "saved_id", "payment", "verification", "warnings")
        }
        facts["cost_usd"] = usd(result.cost)
        if not result.verification.verified:
            return self.without_report("no_report", "The report failed verification.", **facts)
        report, now = result.data, now_ms()
        decision, reasons = rules.decide(report, terms, self.policy, now)
        return Decision(
            decision=decision,
            reasons=reasons,
            resource=self.resource,
            recommendation=report.recommendation,
            score=report.score,
            grade=report.grade,
            report_age_seconds=rules.age_seconds(report, now),
            better_alternative=report.better_alternative,
            sandbox=self.sandbox,
            report=report,
            **facts,
        )


def _terms(arguments: Mapping[str, Any]) -> Terms:
    given = {
        name: str(arguments[name]).strip() for name in ("pay_to", "amount", "network", "asset") if name in arguments
    }
    if blank := [name for name, text in given.items() if not text]:
        raise invalid(_TOOL, f"{blank[0]} is empty")
    amount = given.get("amount")
    if amount is not None and not re.fullmatch(r"[0-9]{1,78}", amount):
        raise invalid(_TOOL, "amount must be base units in plain digits, as the 402 gives it (5000 is $0.005 in USDC)")
    return Terms(given.get("pay_to"), None if amount is None else int(amount), given.get("network"), given.get("asset"))
