"""What is bought, from whom, and what comes back."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from x402_trust.caps.cap import NO_JOBS, Jobs
from x402_trust.errors import ServiceError, VerificationError
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.payment.body import Body
from x402_trust.payment.method import Offer
from x402_trust.records.calls import Payment, Verification

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class DecisionRecord:
    """Why a seller may or may not be paid. `facts` is a `Decision` as JSON. The record of a check has no `method`."""

    endpoint: str
    method: str | None
    facts: Mapping[str, Any] = field(repr=False)
    quote_sha256: str | None = None
    approval_id: str | None = None
    approved_by: str | None = None


class TrialLimits(NamedTuple):
    """The most that purchases without a report may pay: one host for ever, and all hosts in 24 hours."""

    per_host: int
    per_day: int


@dataclass(frozen=True, kw_only=True)
class Order:
    # Two orders that buy the same thing from the same seller have the same digest.
    digest: str
    # The seller's address, the tool's name, and what the purchase is about. Listings show these.
    seller: str
    label: str
    subject: str
    # The price that we expect. With it, the balance can be read while the seller is still being asked for its quote.
    listed_price: int | None
    agent: str | None = None
    jobs: Jobs = NO_JOBS
    # For any seller but the service: the host whose cap counts the payment, and the decision that allows it.
    host: str | None = None
    decision: DecisionRecord | None = None
    # For a trial purchase: the limits that its reservation must keep to.
    trial: TrialLimits | None = None
    # The purchase that this order is bought for, as a report is. The two take their room under the caps together.
    needed_for: "Order | None" = None
    # A digest of the caller's idempotency key. All orders that carry it share one payment, for ever.
    idempotency_key: str | None = None
    # For a call that has waited for a person: the newest signed payment at the start of that wait. The call shares any
    # later payment for the same order.
    shares_after: int | None = None
    # For a call that shares no payment with identical calls: the name of its claim. See `claims.py`.
    claim: str | None = None
    # For any seller but the service: a digest of the agent, the method and the URL without its query.
    route: str | None = None
    # 32 bytes that only a caller with the same request can know. Stored text that may repeat the request is encrypted
    # with them.
    secret: bytes | None = field(default=None, repr=False)

    @property
    def identity(self) -> str:
        """Calls whose orders have the same identity share one payment."""
        return f"{self.digest} {self.idempotency_key or self.claim}"

    @property
    def approval_id(self) -> str | None:
        return self.decision.approval_id if self.decision else None

    def seal(self, text: str) -> str:
        return seal(self.secret, text) if self.secret else text

    def unseal(self, text: str) -> str:
        return unseal(self.secret, text) if self.secret else text


def seal(secret: bytes, text: str) -> str:
    return SecretBox(secret).encrypt(text.encode()).hex()


def unseal(secret: bytes, sealed: str) -> str:
    try:
        return SecretBox(secret).decrypt(bytes.fromhex(sealed)).decode()
    except (CryptoError, ValueError):
        raise VerificationError(
            "saved_answer_changed", "What was saved for this call was changed on disk.", "It is not used."
        ) from None


def digest_of_key(idempotency_key: str | None, agent: str | None) -> str | None:
    """An idempotency key may be private, such as an order number, so the ledger holds only its digest."""
    return idempotency_key and for_agent(hashlib.sha256(idempotency_key.encode()).hexdigest(), agent)


def for_agent(digest: str, agent: str | None) -> str:
    """A digest that no other agent's call can have."""
    return f"{digest}@{agent}" if agent else digest


@dataclass(frozen=True)
class Answer:
    """What was bought. `question` holds what is needed to read the body later, such as the request's arguments."""

    body: Body
    question: Mapping[str, Any] = field(repr=False)
    status: int = 200
    # Further writes that belong with the answer. This gets the saving transaction, the answer's id and its payment.
    on_save: Callable[[Any, int, Payment | None], None] | None = field(default=None, repr=False)
    # The time from sending the payment to this reply. It is None if the reply took no payment.
    latency_ms: int | None = None


@dataclass(frozen=True)
class Delivery:
    """An answer with the record of its purchase. `age_seconds` is set if an earlier call bought it."""

    answer: Answer
    payment: Payment | None
    saved_id: int | None
    warnings: tuple[str, ...] = ()
    age_seconds: int | None = None


class Seller(Protocol[T_co]):
    """The other side of one order: the trust service, or anyone else who sells."""

    # The word that messages use for it, and whether a refusal may suggest paying it with another wallet.
    role: ClassVar[str]
    takes_presigned_payment: ClassVar[bool]

    @property
    def order(self) -> Order:
        """The order's identity never changes. `ask` and `choose` may complete the rest."""

    @property
    def secrets(self) -> Sequence[str]:
        """Texts of the request that must reach no error and no ledger, even if the seller repeats them."""

    async def cached(self) -> T_co | None:
        """A result that needs no request, if there is one."""

    async def ask(self) -> Reply:
        """Make the request without a payment, to learn the price."""

    async def without_payment(self, reply: Reply) -> T_co:
        """The result of an unpaid request that was answered with anything but a 402."""

    async def choose(self, quote: dict[str, Any], room_for: int | None) -> Offer:
        """The offer to sign. Raises `PaymentRequiredError` if none may be signed.

        `room_for` is a price that the caps have just allowed, so they need not be asked about it again.
        """

    async def pay(self, header: str, seconds_left: int) -> Reply:
        """Make the request with a payment, which can be redeemed for `seconds_left`.

        If the reply has a `stream`, that is a `Spool`.
        """

    def answer_in(self, reply: Reply) -> Answer | None:
        """The answer in a reply to a payment, if it has one."""

    def is_to_blame(self, failure: Reply | BrokenExchange) -> bool:
        """Whether it is the seller's doing that a payment brought no answer, and not a limit of ours."""

    async def open(self, delivery: Delivery) -> tuple[T_co, Verification | None]:
        """The result, and its verification if it has one.

        An error with the reason `not_json` means that the body was cut off or is a proxy's page, and so no answer.
        """

    def error_for(self, reply: Reply, header: str) -> ServiceError:
        """What an error status means for this seller. The message must not repeat the payment's `header`."""
