"""Choosing between our wallets, when a quote can be paid on several networks.

No balance is read for the choice itself. A purchase takes the best offer, and turns to another network only if that
offer is refused for lack of funds. So a wallet that has the money causes no extra request.
"""

from collections.abc import Sequence

from x402_trust.errors import PaymentRequiredError
from x402_trust.payment.method import Offer


class WalletChoice:
    def __init__(self) -> None:
        # For each network on which the funds were lacking, the refusal that said so.
        self.refusals: dict[str, PaymentRequiredError] = {}
        # The offer that the purchase is working on.
        self.tried: Offer | None = None
        self._networks: set[str] = set()

    def funded_first(self, payable: Sequence[Offer]) -> list[Offer]:
        """The same offers in the same order, except that those for which we lack the funds come last."""
        ordered = sorted(payable, key=lambda offer: offer.network in self.refusals)
        self._networks, self.tried = {offer.network for offer in payable}, next(iter(ordered), None)
        return ordered

    @property
    def has_another(self) -> bool:
        """Whether the quote can be paid on a network that has not been tried."""
        return bool(self.tried and self._networks - {self.tried.network, *self.refusals})

    def turns_to_another(self, refusal: PaymentRequiredError) -> bool:
        """Take note of a refusal. Returns True if the funds were lacking, and another network is worth a try."""
        if refusal.reason != "insufficient_balance" or self.tried is None or self.tried.network in self.refusals:
            return False
        self.refusals[self.tried.network] = refusal
        return self.has_another

    def hints(self, refusal: PaymentRequiredError) -> list[str]:
        """What the caller should know about the other wallets, if the purchase ends with this refusal."""
        others = [each for each in self.refusals.values() if each.hint != refusal.hint]
        return [f"Another offer was tried first. {each.message} {each.hint}" for each in others]
