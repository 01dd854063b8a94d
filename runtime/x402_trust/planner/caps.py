"""Whether a plan may be bought. No I/O: the settings and the wallet's account are passed in."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Protocol

from x402_trust.base.money import UNITS_PER_USD
from x402_trust.base.records import Plan
from x402_trust.caps import check
from x402_trust.caps.cap import Usage
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.settings import Limits, Settings


class Account(Protocol):
    """The part of `client.spend()` that decides whether a plan can be finished."""

    @property
    def address(self) -> str | None: ...
    @property
    def balance_usd(self) -> Decimal | None: ...
    @property
    def _usage(self) -> Usage: ...


def check_can_start(plan: Plan, settings: Settings, usage: Usage | None, *, has_wallet: bool) -> None:
    """Every plan must pass this: auto-pay is on, and the price is within the cap for one call.

    With `usage`, a plan that is over that cap is also told about the other caps that it is over.
    """
    limits = settings._limits
    with _refusing(plan):
        policy.check_on(settings, has_wallet=has_wallet)
        if refusals := policy.Budget(limits.per_call).refusals(plan.price):
            raise policy.all_of(refusals + (_over_the_caps(plan, usage, limits) if usage else []))


def check_can_finish(plan: Plan, settings: Settings, account: Account) -> None:
    """For a process that has paid nothing yet: also refuse a plan that a cap or the balance would stop part way."""
    limits = settings._limits
    with _refusing(plan):
        policy.check_on(settings, has_wallet=account.address is not None)
        refusals = policy.Budget(limits.per_call).refusals(plan.price) + _over_the_caps(plan, account._usage, limits)
        try:
            if account.address and account.balance_usd is not None:
                policy.check_balance(plan.price, int(account.balance_usd * UNITS_PER_USD), 0, account.address)
        except PaymentRequiredError as refusal:
            refusals.append(refusal)
        policy.refuse(refusals)


def _over_the_caps(plan: Plan, usage: Usage, limits: Limits) -> list[PaymentRequiredError]:
    """The limit on calls comes first, and in a plan's own words, because none of its calls has been made yet."""
    calls = sum(step.requests for step in plan.steps)
    refusals = check.refusals(usage, limits, plan.price, calls=calls)
    if limits.calls is None or calls <= limits.calls:
        return refusals
    needed = f"The plan takes {calls} paid calls, and the limit is {limits.calls}."
    too_many = PaymentRequiredError("call_limit", needed, "Raise X402_MAX_CALLS.")
    return [too_many, *(refusal for refusal in refusals if refusal.reason != too_many.reason)]


@contextmanager
def _refusing(plan: Plan) -> Iterator[None]:
    try:
        yield
    except PaymentRequiredError as refusal:
        refusal.plan, refusal.status = plan, 402
        raise
