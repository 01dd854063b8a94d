"""Whether a payment may be signed, and for how long. No I/O: the sums and the clock are passed in."""

from dataclasses import dataclass

from x402_trust.base.money import dollars
from x402_trust.errors import PaymentRequiredError
from x402_trust.settings import Limits, Settings

MAX_VALIDITY_SECONDS = 300
# Beyond this, five minutes by our clock leave the service no time to settle.
MAX_SKEW_SECONDS = 240
# A Date header is whole seconds, and has been on its way.
_SKEW_NOISE_SECONDS = 5


@dataclass(frozen=True)
class Spent:
    """Everything that counts against the caps: all payments but the void ones."""

    total: int
    calls: int
    daily: int


class Budget:
    """The cap for one tool call, shared by all the requests that it makes."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._taken = 0

    def check(self, amount: int) -> None:
        if self._taken + amount > self._cap:
            earlier = f" on top of {dollars(self._taken)}" if self._taken else ""
            raise PaymentRequiredError(
                "call_cap",
                f"The price, {dollars(amount)}{earlier}, is over the cap of {dollars(self._cap)} for one call.",
                f"To allow it, raise X402_MAX_USD to at least {dollars(self._taken + amount)[1:]}.",
            )

    def take(self, amount: int) -> None:
        self.check(amount)
        self._taken += amount

    def give_back(self, amount: int) -> None:
        self._taken -= amount


@dataclass(frozen=True)
class Clocks:
    """Our time and the service's, in epoch seconds. The chain's is close to the service's."""

    local: int
    service: int

    @classmethod
    def compare(cls, local: float, date_header: float | None) -> "Clocks":
        agree = date_header is None or abs(date_header - local) <= _SKEW_NOISE_SECONDS
        return cls(int(local), int(local if agree or date_header is None else date_header))

    @property
    def earliest(self) -> int:
        """An authorization is taken to have expired only once it has by both clocks."""
        return min(self.local, self.service)

    @property
    def complaint(self) -> str | None:
        skew = self.local - self.service
        side = "ahead of" if skew > 0 else "behind"
        return f"This machine's clock is {abs(skew)} s {side} the service's." if skew else None

    def valid_before(self, timeout_seconds: int) -> int:
        """Follow the service's clock, but never sign for more than five minutes by either."""
        if abs(self.local - self.service) > MAX_SKEW_SECONDS:
            raise PaymentRequiredError("clock_skew", str(self.complaint), "Set the system clock, then try again.")
        return min(self.service + timeout_seconds, self.earliest + MAX_VALIDITY_SECONDS)


def check_on(settings: Settings, *, has_wallet: bool, takes_payment: bool = False) -> None:
    """Raise the refusal that every paid call gets while auto-pay is off."""
    outside = ", or pay the quote with another wallet and call again with `payment`" if takes_payment else ""
    if settings.problems:
        problems = " ".join(settings.problems)
        raise PaymentRequiredError("invalid_settings", f"Auto-pay is off: {problems}", f"Correct this: {problems}")
    if not has_wallet:
        hint = f"Set X402_PRIVATE_KEY to a wallet with a little USDC on Base{outside}."
        raise PaymentRequiredError("no_wallet", "Auto-pay is off: there is no wallet.", hint)
    if not settings._limits.per_call:
        hint = f"Raise X402_MAX_USD{outside}."
        raise PaymentRequiredError("auto_pay_off", "Auto-pay is off: X402_MAX_USD is 0.", hint)


def why_off(settings: Settings, *, has_wallet: bool) -> PaymentRequiredError | None:
    try:
        check_on(settings, has_wallet=has_wallet)
    except PaymentRequiredError as refusal:
        return refusal
    return None


def check_caps(amount: int, spent: Spent, limits: Limits) -> None:
    price = dollars(amount)
    if limits.total is not None and spent.total + amount > limits.total:
        raise PaymentRequiredError(
            "total_cap",
            f"This process has spent {dollars(spent.total)} of {dollars(limits.total)}; {price} more is over the cap.",
            "Raise X402_MAX_TOTAL_USD to spend more.",
        )
    if limits.calls is not None and spent.calls >= limits.calls:
        raise PaymentRequiredError(
            "call_limit", f"This process has made its {limits.calls} paid calls.", "Raise X402_MAX_CALLS to make more."
        )
    if limits.daily is not None and spent.daily + amount > limits.daily:
        raise PaymentRequiredError(
            "daily_cap",
            f"This wallet has spent {dollars(spent.daily)} of {dollars(limits.daily)} in the last 24 hours; "
            f"{price} more is over the cap.",
            "Wait, or raise X402_MAX_DAILY_USD.",
        )


def check_balance(amount: int, balance: int, in_flight: int, address: str) -> None:
    if amount > balance - in_flight:
        promised = f", of which {dollars(in_flight)} is promised to payments in flight" if in_flight else ""
        raise PaymentRequiredError(
            "insufficient_balance",
            f"The price is {dollars(amount)}, and the wallet's balance is {dollars(balance)}{promised}.",
            f"Send USDC to {address} (the wallet of X402_PRIVATE_KEY, or your signer), then try again.",
        )
