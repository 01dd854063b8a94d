"""What an exchange returns: what happened, and what remains to be done about it."""

import asyncio
from dataclasses import dataclass
from typing import Generic, TypeVar

from x402_trust.errors import X402TrustError
from x402_trust.payment.single_flight import Caller
from x402_trust.records.calls import Payment

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[T]):
    value: T | X402TrustError
    # Whether this is the outcome of a payment. Only then do the identical calls that have joined share it.
    paid: bool = False
    # If the payment brought no answer: the calls that had joined by then. A later call must look for itself.
    only_for: frozenset[Caller] | None = None
    # The payment to close once a caller has this outcome. If there is none, a repeat reuses the payment.
    to_close: Payment | None = None
    # If a payment brought no answer: the number of seconds for which a repeat would send that same payment.
    seconds_to_repeat: int = 0
    # If the refusal came after the amount had been reserved: the reservation that was given up.
    released: Payment | None = None
    # If the answer's body is still arriving or being saved: the task that does so, and returns the final outcome.
    ending: "asyncio.Task[Outcome[T]] | None" = None

    def is_shared_with(self, caller: Caller) -> bool:
        return self.paid and (self.only_for is None or caller in self.only_for)

    def is_final(self, idempotency_key: str | None) -> bool:
        """For an error: whether a library must not retry by itself, because the retry could sign a new payment."""
        assert isinstance(self.value, X402TrustError)
        payment, is_repeatable = self.value.payment, self.seconds_to_repeat or idempotency_key
        return self.value.reason == "charged_answer_lost" or bool(
            payment and payment.state != "void" and not is_repeatable
        )

    def result(self) -> T:
        """The result, or else the error is raised."""
        if isinstance(self.value, X402TrustError):
            raise self.value
        return self.value
