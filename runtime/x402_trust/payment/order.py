"""What is bought, from whom, and what comes of it. These are the exchange's inputs and its output."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from x402_trust.base.records import Payment, Verification
from x402_trust.errors import ServiceError, VerificationError
from x402_trust.http.transport import BrokenExchange, Reply
from x402_trust.payment.offers import Offer

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Grounds:
    """What a decision on a seller rested on. `facts` is a `Decision` as JSON, and a mere check has no `method`."""

    endpoint: str
    method: str | None
    facts: Mapping[str, Any] = field(repr=False)
    quote_sha256: str | None = None
    approval_id: str | None = None
    approved_by: str | None = None


@dataclass(frozen=True, kw_only=True)
class Order:
    # Equal for two orders that buy the same thing from the same seller.
    key: str
    # The seller's address, the tool's name and what the purchase is about, as listings show them.
    seller: str
    label: str
    subject: str
    # The price that is expected, so that the balance can be read while the seller is still being asked.
    listed_price: int | None
    agent: str | None = None
    # For a seller other than the service: the host whose daily cap it counts against, and what allowed it.
    host: str | None = None
    grounds: Grounds | None = None
    # A digest of the caller's idempotency key. All orders that carry it share one payment, for ever.
    idempotency_key: str | None = None
    # For a call that began earlier: the newest signed entry then. It shares any payment for this order since.
    shares_after: int | None = None
    # Kept with the payment while it is open, so that the planner can put the same order together again.
    batch: str | None = None
    # 32 bytes that only a caller with the same request can know. What may repeat that request is sealed with them.
    secret: bytes | None = field(default=None, repr=False)

    @property
    def identity(self) -> str:
        return f"{self.key} {self.idempotency_key}"

    @property
    def approval_id(self) -> str | None:
        return self.grounds.approval_id if self.grounds else None

    def seal(self, text: str) -> str:
        return SecretBox(self.secret).encrypt(text.encode()).hex() if self.secret else text

    def unseal(self, text: str) -> str:
        try:
            return SecretBox(self.secret).decrypt(bytes.fromhex(text)).decode() if self.secret else text
        except (CryptoError, ValueError):
            raise VerificationError(
                "saved_answer_changed", "What was saved for this call was changed on disk.", "It is not used."
            ) from None


def digest_of_key(idempotency_key: str | None, agent: str | None) -> str | None:
    """A key may be an order number or anything else of the caller's, so the ledger holds only its digest."""
    return idempotency_key and own_key(hashlib.sha256(idempotency_key.encode()).hexdigest(), agent)


def own_key(digest: str, agent: str | None) -> str:
    """A key that no other agent's call can have."""
    return f"{digest}@{agent}" if agent else digest


@dataclass(frozen=True)
class Answer:
    """The bytes that were bought. `question` is what is needed to read them later, and they score `scored_urls`."""

    body: bytes = field(repr=False)
    question: Mapping[str, Any] = field(repr=False)
    scored_urls: Sequence[str] = field(default=(), repr=False)
    status: int = 200


@dataclass(frozen=True)
class Delivery:
    """An answer with the record of its purchase. `age_seconds` is set if an earlier call bought it."""

    answer: Answer
    payment: Payment | None
    saved_id: int | None
    warnings: tuple[str, ...] = ()
    age_seconds: int | None = None


class Seller(Protocol[T_co]):
    """The other side of one order."""

    # What messages call it, and whether a refusal may suggest paying with another wallet.
    role: ClassVar[str]
    takes_outside_payment: ClassVar[bool]

    @property
    def order(self) -> Order:
        """Its key never changes. `choose` may complete the rest from the quote."""

    @property
    def secrets(self) -> Sequence[str]:
        """What must reach no error and no ledger, even if the seller repeats it."""

    async def recall(self) -> T_co | None:
        """A result that needs no request, such as one from a cache."""

    async def ask(self) -> Reply:
        """Make the request without a payment, to learn the price."""

    async def pay(self, header: str, seconds_left: int) -> Reply:
        """Make the request with a payment, which can be redeemed for `seconds_left`."""

    async def without_payment(self, reply: Reply) -> T_co:
        """The result of an unpaid request that was answered with anything but a 402."""

    async def choose(self, payment_required: dict[str, Any]) -> Offer:
        """The offer to sign, or a `PaymentRequiredError`."""

    def answer_in(self, reply: Reply) -> Answer | None:
        """What a reply to a payment delivers, if anything."""

    def is_to_blame(self, failure: Reply | BrokenExchange) -> bool:
        """Whether it is the seller's doing that a payment brought no answer, and not a limit of ours."""

    async def open(self, delivery: Delivery) -> tuple[T_co, Verification | None]:
        """The result, and its verification if it has any. An error with the reason `not_json` means: no answer."""

    def error_for(self, reply: Reply, header: str) -> ServiceError:
        """What an error status means, in this seller's terms and without the payment's `header`."""
