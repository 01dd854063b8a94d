"""Whether a payment may be signed, and for how long. No I/O: the sums and the clock are passed in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from x402_trust.base.money import dollars, usd
from x402_trust.base.records import Obstacle
from x402_trust.caps import check
from x402_trust.caps.cap import Usage
from x402_trust.errors import PaymentRequiredError, X402TrustError
from x402_trust.settings import SET_A_WALLET, Limits, Settings

MAX_VALIDITY_SECONDS = 300
# Facilitators refuse an authorization in its last six seconds, so a shorter one than this could never be paid.
SETTLING_SECONDS = 6
MIN_VALIDITY_SECONDS = 10
# Beyond this, five minutes by our clock leave the seller no time to settle.
MAX_SKEW_SECONDS = 240
# A Date header is whole seconds, and has been on its way.
_SKEW_NOISE_SECONDS = 5


class Budget:
    """The cap for one tool call, shared by all the requests that it makes."""

    def __init__(self, cap: int, setting: str = "X402_MAX_USD") -> None:
        self._cap = cap
        self._setting = setting
        self._taken = 0

    def allows(self, amount: int) -> bool:
        return self._taken + amount <= self._cap

    def refusals(self, amount: int) -> list[PaymentRequiredError]:
        """The refusal of this amount, or an empty list if the budget allows it."""
        if self.allows(amount):
            return []
        earlier = f" on top of {dollars(self._taken)}" if self._taken else ""
        refusal = PaymentRequiredError(
            "call_cap",
            f"The price, {dollars(amount)}{earlier}, is over the cap of {dollars(self._cap)} for one call.",
            f"To allow it, raise {self._setting} to at least {dollars(self._taken + amount)[1:]}.",
        )
        refusal.needed_usd, refusal.cap = usd(self._taken + amount), self._setting
        return [refusal]

    def check(self, amount: int) -> None:
        refuse(self.refusals(amount))

    @contextmanager
    def holding(self, amount: int) -> Iterator[Callable[[], None]]:
        """Set the amount aside. It returns to the budget unless the function that is yielded has been called."""
        self.check(amount)
        self._taken += amount
        unspent = [amount]
        try:
            yield unspent.clear
        finally:
            self._taken -= sum(unspent)


@dataclass(frozen=True)
class Clocks:
    """Our time and the seller's, in epoch seconds. The chain's is taken to be close to the seller's."""

    local: int
    seller: int

    @classmethod
    def compare(cls, local: float, date_header: float | None) -> "Clocks":
        agree = date_header is None or abs(date_header - local) <= _SKEW_NOISE_SECONDS
        return cls(int(local), int(local if agree or date_header is None else date_header))

    def at(self, local: float) -> "Clocks":
        return Clocks(int(local), int(local) + self.seller - self.local)

    @property
    def earliest(self) -> int:
        """An authorization is taken to have expired only once it has by both clocks."""
        return min(self.local, self.seller)

    @property
    def complaint(self) -> str | None:
        skew = self.local - self.seller
        side = "ahead of" if skew > 0 else "behind"
        return f"This machine's clock is {abs(skew)} s {side} the server's." if skew else None

    def check_skew(self) -> None:
        if abs(self.local - self.seller) > MAX_SKEW_SECONDS:
            raise PaymentRequiredError("clock_skew", str(self.complaint), "Set the system clock, then try again.")

    def valid_before(self, timeout_seconds: int) -> int:
        """Follow the seller's clock, but never sign for more than five minutes by either."""
        return min(self.seller + max(timeout_seconds, MIN_VALIDITY_SECONDS), self.earliest + MAX_VALIDITY_SECONDS)

    def can_settle(self, valid_before: int) -> bool:
        return valid_before - self.seller > SETTLING_SECONDS

    def check_time_left(self, valid_before: int) -> None:
        if not self.can_settle(valid_before):
            raise PaymentRequiredError(
                "signer_failed",
                "The signer took so long that the payment would have expired before it could settle.",
                "Nothing was sent. Try again, and sign sooner.",
            )


def check_on(settings: Settings, *, has_wallet: bool, takes_payment: bool = False) -> None:
    """Raise the refusal that every paid call gets while auto-pay is off."""
    outside = ", or pay the quote with another wallet and call again with `payment`" if takes_payment else ""
    if settings.problems:
        problems = " ".join(settings.problems)
        raise PaymentRequiredError("invalid_settings", f"Auto-pay is off: {problems}", f"Correct this: {problems}")
    if not has_wallet:
        hint = f"{SET_A_WALLET}{outside}."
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


def all_of(refusals: Sequence[PaymentRequiredError]) -> PaymentRequiredError:
    """One refusal that names everything in the way. Its reason is that of the first."""
    if len(refusals) == 1:
        return refusals[0]
    merged = PaymentRequiredError(
        refusals[0].reason,
        " ".join(dict.fromkeys(refusal.message for refusal in refusals)),
        " ".join(dict.fromkeys(refusal.hint for refusal in refusals)),
    )
    for refusal in refusals:
        own = Obstacle(reason=refusal.reason, message=refusal.message, hint=refusal.hint)
        merged.obstacles += refusal.obstacles or (own,)
        if merged.cap is None:
            merged.needed_usd, merged.cap = refusal.needed_usd, refusal.cap
    return merged


def refuse(refusals: Sequence[PaymentRequiredError]) -> None:
    """Raise these refusals as one, if there are any."""
    if refusals:
        raise all_of(refusals)


def check_caps(amount: int, usage: Usage, limits: Limits) -> None:
    refuse(check.refusals(usage, limits, amount))


def check_not_frozen(frozen: bool) -> None:
    if frozen:
        raise check.frozen()


def check_balance(amount: int, balance: int, in_flight: int, address: str) -> None:
    if amount > balance - in_flight:
        promised = f", of which {dollars(in_flight)} is promised to payments in flight" if in_flight else ""
        raise PaymentRequiredError(
            "insufficient_balance",
            f"The price is {dollars(amount)}, and the wallet's balance is {dollars(balance)}{promised}.",
            f"Send USDC to {address} (the wallet of your key or signer), then try again.",
        )


def without_ledger(error: X402TrustError) -> PaymentRequiredError:
    return PaymentRequiredError(error.reason, f"{error.message} Nothing is paid without it.", error.hint)


def surprises(payee: str, last_payee: str | None, clocks: Clocks) -> Iterator[str]:
    """What is within the caps, and so is paid, but is not as it used to be."""
    if last_payee and last_payee.lower() != payee.lower():
        yield f"The payee changed from {last_payee} to {payee}. X402_ALLOWED_PAY_TO can pin it."
    if clocks.complaint:
        yield clocks.complaint
