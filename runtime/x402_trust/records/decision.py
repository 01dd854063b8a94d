"""The gate's decision, which `check` returns."""

from decimal import Decimal
from typing import Any

from pydantic import Field, SkipValidation

from x402_trust.records.calls import Payment, Record, Usd, Verification
from x402_trust.records.reasons import Outcome, Reason, ReasonCode
from x402_trust_api.models import BetterAlternative, TrustReport


class SellerTerms(Record):
    """The terms of an offer. `amount` is in base units. `amount_usd` is None if the asset's value is unknown."""

    pay_to: str | None = None
    amount: str | None = None
    amount_usd: Usd | None = None
    network: str | None = None
    asset: str | None = None
    scheme: str | None = None


class OtherOffer(SellerTerms):
    """An offer that the decision does not cover, with its index in `accepts` and the decision that it would get."""

    index: int
    decision: Outcome
    reasons: list[ReasonCode]


class Decision(Record):
    """Whether to pay a seller. `resource` is the URL that was looked up. If the look-up failed, `error` says why.

    The decision covers only `offer`, which is `accepts[offer_index]` in the quote. `observed` has the terms that the
    report gives for the seller. `payment` and `cost_usd` are what the report cost, as a check never pays the seller.

    A decision is true only if it is `allowed`, so that `if client.check(...)` cannot let a denial through.
    """

    decision: Outcome
    reasons: list[Reason]
    resource: str
    offer: SellerTerms | None = None
    offer_index: int | None = None
    other_offers: list[OtherOffer] = Field(default_factory=list)
    observed: SellerTerms | None = None
    not_compared: list[str] = Field(default_factory=list)
    recommendation: str | None = None
    score: float | None = None
    grade: str | None = None
    report_age_seconds: int | None = None
    probed_at: int | None = None
    cost_usd: Usd = Decimal(0)
    cached: bool = False
    better_alternative: SkipValidation[BetterAlternative | None] = None
    saved_id: int | None = None
    payment: Payment | None = None
    verification: Verification | None = None
    error: dict[str, Any] | None = None
    warnings: list[str] = Field(default_factory=list)
    sandbox: bool = False
    report: SkipValidation[TrustReport | None] = Field(default=None, exclude=True, repr=False)

    @property
    def allowed(self) -> bool:
        return self.decision == "allow"

    def __bool__(self) -> bool:
        return self.allowed
