"""Whether a plan may be bought. No I/O: the settings and the wallet's account are passed in."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Protocol

from x402_trust.base.money import UNITS_PER_USD
from x402_trust.base.records import Plan
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.settings import Settings


class _Daily(Protocol):
    @property
    def daily_usd(self) -> Decimal | None: ...


class Account(Protocol):
    """The part of `client.spend()` that decides whether a plan can be finished."""

    @property
    def address(self) -> str | None: ...
    @property
    def balance_usd(self) -> Decimal | None: ...
    @property
    def frozen(self) -> bool: ...
    @property
    def caps(self) -> _Daily: ...
    @property
    def room(self) -> _Daily: ...


def check_can_start(plan: Plan, settings: Settings, *, has_wallet: bool) -> None:
    """Every plan must pass this: auto-pay is on, and the price is within the cap for one call."""
    with _refusing(plan):
        policy.check_on(settings, has_wallet=has_wallet)
        policy.Budget(settings._limits.per_call).check(plan.price)


def check_can_finish(plan: Plan, settings: Settings, account: Account) -> None:
    """For a process that has paid nothing yet: also refuse a plan that a cap or the balance would stop part way."""
    check_can_start(plan, settings, has_wallet=account.address is not None)
    limits = settings._limits
    with _refusing(plan):
        calls = sum(step.requests for step in plan.steps)
        if limits.calls is not None and calls > limits.calls:
            needed = f"The plan takes {calls} paid calls, and the limit is {limits.calls}."
            raise PaymentRequiredError("call_limit", needed, "Raise X402_MAX_CALLS.")
        cap, room = (
            None if usd is None else int(usd * UNITS_PER_USD)
            for usd in (account.caps.daily_usd, account.room.daily_usd)
        )
        stored = None if cap == limits.daily else cap
        spent = policy.Spent(0, 0, (cap or 0) - (room or 0), frozen=account.frozen, budget=stored)
        policy.check_caps(plan.price, spent, limits)
        if account.address and account.balance_usd is not None:
            policy.check_balance(plan.price, int(account.balance_usd * UNITS_PER_USD), 0, account.address)


@contextmanager
def _refusing(plan: Plan) -> Iterator[None]:
    try:
        yield
    except PaymentRequiredError as refusal:
        refusal.plan, refusal.status = plan, 402
        raise
