"""The cap for one call. It is the only cap that needs no ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from x402_trust.base.money import dollars, usd
from x402_trust.errors import PaymentRequiredError, with_facts


class CallCap:
    """All the payments that one call makes share one of these. For example, `score_many` may make dozens."""

    def __init__(self, limit: int, setting: str = "X402_MAX_USD") -> None:
        self._limit = limit
        self._setting = setting
        self._taken = 0

    def allows(self, amount: int) -> bool:
        return self._taken + amount <= self._limit

    def refusals(self, amount: int) -> list[PaymentRequiredError]:
        """The refusal of this amount, or an empty list if the cap allows it."""
        if self.allows(amount):
            return []
        earlier = f" on top of {dollars(self._taken)}" if self._taken else ""
        refusal = PaymentRequiredError(
            "call_cap",
            f"The price, {dollars(amount)}{earlier}, is over the cap of {dollars(self._limit)} for one call.",
            f"To allow it, raise {self._setting} to at least {dollars(self._taken + amount)[1:]}.",
        )
        return [with_facts(refusal, needed_usd=usd(self._taken + amount), cap=self._setting)]

    @contextmanager
    def holding(self, amount: int) -> Iterator[Callable[[], None]]:
        """Set the amount aside. It is given back at the end, unless the function that is yielded has been called."""
        for refusal in self.refusals(amount):
            raise refusal
        self._taken += amount
        unspent = [amount]
        try:
            yield unspent.clear
        finally:
            self._taken -= sum(unspent)
