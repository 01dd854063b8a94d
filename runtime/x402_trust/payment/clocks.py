"""Our clock and the seller's. A payment expires by the chain's time, which we take to be close to the seller's."""

from dataclasses import dataclass

from x402_trust.errors import PaymentRequiredError

# With a larger difference, five minutes by our clock would leave the seller no time to settle.
MAX_SKEW_SECONDS = 240
# A Date header has whole seconds and takes time to arrive, so a smaller difference means nothing.
_NOISE_SECONDS = 5


@dataclass(frozen=True)
class Clocks:
    """Both times are in epoch seconds."""

    local: int
    seller: int

    @classmethod
    def compare(cls, local: float, date_header: float | None) -> "Clocks":
        agree = date_header is None or abs(date_header - local) <= _NOISE_SECONDS
        return cls(int(local), int(local if agree or date_header is None else date_header))

    def at(self, local: float) -> "Clocks":
        """The same two clocks, later."""
        return Clocks(int(local), int(local) + self.seller - self.local)

    @property
    def earliest(self) -> int:
        """A payment counts as expired only when both clocks say so."""
        return min(self.local, self.seller)

    @property
    def complaint(self) -> str | None:
        skew = self.local - self.seller
        side = "ahead of" if skew > 0 else "behind"
        return f"This machine's clock is {abs(skew)} s {side} the server's." if skew else None

    def refusals(self) -> list[PaymentRequiredError]:
        """The refusal to pay with clocks this far apart, or an empty list."""
        if abs(self.local - self.seller) <= MAX_SKEW_SECONDS:
            return []
        return [PaymentRequiredError("clock_skew", str(self.complaint), "Set the system clock, then try again.")]
