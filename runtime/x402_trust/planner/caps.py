"""Decides whether a plan may be bought. No I/O: the settings and the wallet's spending are passed in."""

from decimal import Decimal
from typing import Protocol

from x402_trust.base.money import UNITS_PER_USD
from x402_trust.caps import check
from x402_trust.caps.call import CallCap
from x402_trust.caps.cap import Usage
from x402_trust.errors import PaymentRequiredError, with_facts
from x402_trust.payment import policy
from x402_trust.records.calls import Plan
from x402_trust.settings import Limits, Settings


class Spending(Protocol):
    """The part of `client.spend()` that decides whether a plan can be finished."""

    @property
    def address(self) -> str | None: ...

    @property
    def network(self) -> str | None: ...
    @property
    def balance_usd(self) -> Decimal | None: ...
    @property
    def _usage(self) -> Usage: ...


def check_can_start(plan: Plan, settings: Settings, usage: Usage | None, *, has_wallet: bool) -> None:
    """Refuse a plan unless automatic payment is on and the price is within the cap for one call.

    Every plan must pass this check. If `usage` is given, a refusal also names the other caps that the plan exceeds.
    """
    limits = settings._limits
    if off := policy.why_off(settings, has_wallet=has_wallet):
        _refuse(plan, [off])
    if refusals := CallCap(limits.per_call).refusals(plan.price):
        _refuse(plan, refusals + (_over_the_caps(plan, usage, limits) if usage else []))


def check_can_finish(plan: Plan, settings: Settings, spending: Spending) -> None:
    """Like `check_can_start`, but also refuse a plan that another cap or the balance would stop part of the way.

    This is meant for a process that has not paid for anything yet.
    """
    limits = settings._limits
    if off := policy.why_off(settings, has_wallet=spending.address is not None):
        _refuse(plan, [off])
    refusals = CallCap(limits.per_call).refusals(plan.price) + _over_the_caps(plan, spending._usage, limits)
    if spending.address and spending.balance_usd is not None:
        balance, network = int(spending.balance_usd * UNITS_PER_USD), spending.network or ""
        refusals += policy.balance_refusals(plan.price, balance, 0, spending.address, network)
    _refuse(plan, refusals)


def _over_the_caps(plan: Plan, usage: Usage, limits: Limits) -> list[PaymentRequiredError]:
    """A refusal for each cap that the plan exceeds.

    The limit on the number of calls comes first. It has its own message, because none of the calls has been made yet.
    """
    calls = sum(step.requests for step in plan.steps)
    refusals = check.refusals(usage, limits, plan.price, calls=calls)
    if limits.calls is None or calls <= limits.calls:
        return refusals
    needed = f"The plan takes {calls} paid calls, and the limit is {limits.calls}."
    too_many = PaymentRequiredError("call_limit", needed, "Raise X402_MAX_CALLS.")
    return [too_many, *(refusal for refusal in refusals if refusal.reason != too_many.reason)]


def _refuse(plan: Plan, refusals: list[PaymentRequiredError]) -> None:
    if refusals:
        raise with_facts(policy.all_of(refusals), plan=plan, status=402)
