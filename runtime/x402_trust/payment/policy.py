"""Refusals to pay: while auto-pay is off, when the balance is too low, and for several reasons at once. No I/O."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from x402_trust.base.chains import BASE, name_of
from x402_trust.base.money import dollars
from x402_trust.errors import PaymentRequiredError, X402TrustError, with_facts
from x402_trust.settings import Settings

if TYPE_CHECKING:
    from x402_trust.records.calls import Obstacle

OR_WITH_ANOTHER_WALLET = ", or pay the quote with another wallet and call again with `payment`"


def why_off(settings: Settings, *, has_wallet: bool, takes_payment: bool = False) -> PaymentRequiredError | None:
    """The refusal that every paid call gets while auto-pay is off, or None if it is on.

    `takes_payment` says whether the call could instead be paid with another wallet's `payment`.
    """
    instead = OR_WITH_ANOTHER_WALLET if takes_payment else ""
    if settings.problems:
        problems = " ".join(settings.problems)
        in_the_console = (
            f" {settings._how_to_get_a_wallet}." if settings._awaits_a_key_file and settings.console_password else ""
        )
        hint = f"Correct this: {problems}{in_the_console}"
        return PaymentRequiredError("invalid_settings", f"Auto-pay is off: {problems}", hint)
    if not has_wallet:
        hint = f"{settings._how_to_get_a_wallet}{instead}."
        return PaymentRequiredError("no_wallet", "Auto-pay is off: there is no wallet.", hint)
    if not settings._limits.per_call:
        hint = f"Raise X402_MAX_USD{instead}."
        return PaymentRequiredError("auto_pay_off", "Auto-pay is off: X402_MAX_USD is 0.", hint)
    return None


def balance_refusals(
    amount: int, balance: int, in_flight: int, address: str, network: str
) -> list[PaymentRequiredError]:
    """The refusal of an amount that the wallet does not have, or an empty list."""
    if amount <= balance - in_flight:
        return []
    promised = f", of which {dollars(in_flight)} is promised to payments in flight" if in_flight else ""
    place = "" if network == BASE.network else f" on {name_of(network)}"
    message = f"The price is {dollars(amount)}, and the wallet's balance{place} is {dollars(balance)}{promised}."
    hint = f"Send USDC{place} to {address} (the wallet of your key or signer), then try again."
    return [PaymentRequiredError("insufficient_balance", message, hint)]


def without_ledger(error: X402TrustError) -> PaymentRequiredError:
    return PaymentRequiredError(error.reason, f"{error.message} Nothing is paid without it.", error.hint)


def obstacles_in(refusals: Sequence[PaymentRequiredError]) -> tuple["Obstacle", ...]:
    """A refusal that lists no obstacles is itself one."""
    # The server imports this module for its start-up line, and building the records would delay that.
    from x402_trust.records.calls import Obstacle

    return tuple(
        obstacle
        for each in refusals
        for obstacle in each.obstacles or [Obstacle(reason=each.reason, message=each.message, hint=each.hint)]
    )


def all_of(refusals: Sequence[PaymentRequiredError]) -> PaymentRequiredError:
    """One refusal that names everything in the way. Its reason is that of the first."""
    if len(refusals) == 1:
        return refusals[0]
    merged = PaymentRequiredError(
        refusals[0].reason,
        " ".join(dict.fromkeys(refusal.message for refusal in refusals)),
        " ".join(dict.fromkeys(refusal.hint for refusal in refusals)),
    )
    of_the_call = next((refusal for refusal in refusals if refusal.cap), merged)
    times = [refusal.room_at or 0 for refusal in refusals]
    facts = {
        "needed_usd": of_the_call.needed_usd,
        "cap": of_the_call.cap,
        "room_at": max(times) if all(times) else None,
    }
    return with_facts(merged, obstacles=obstacles_in(refusals), **facts)


def refuse(refusals: Sequence[PaymentRequiredError]) -> None:
    """Raise these refusals as one, if there are any."""
    if refusals:
        raise all_of(refusals)
