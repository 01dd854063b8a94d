"""What a call returns: the typed answer, its proof, and what it cost."""

import os
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar

import pydantic.main
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

Usd = Annotated[Decimal, PlainSerializer(float, when_used="json")]
PaymentState = Literal["reserved", "sent", "settled", "unknown", "void"]
T = TypeVar("T", covariant=True)

UNSIGNED_BY_DESIGN = "unsigned_by_design"

# Our models are built on first use, and newer versions of pydantic hold one global lock meanwhile. A child that was
# forked just then would wait for that lock for ever, so a fork waits for it instead. This must be registered before the
# hook of `store/sqlite.py`, so that it runs after it: the database's thread may have to build a model before it stops.
if hasattr(os, "register_at_fork") and (_building := getattr(pydantic.main, "_rebuild_lock", None)):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


class Record(BaseModel):
    """The base class of our own records, as opposed to the service's models.

    Field names are snake_case in Python and camelCase in JSON.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, alias_generator=to_camel, validate_by_name=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


class Verification(Record):
    """Which signing key signed an answer.

    `verified` is false only for a type of answer that the service never signs, or with the setting `verify="warn"`.
    """

    verified: bool
    key_id: str | None = None
    digest: str | None = None
    reason: str | None = None


class Payment(Record):
    """One payment. `success`, `transaction` and `error_reason` come from the receipt that the seller or service sent.

    `amount` is in USDC units, `valid_before` in epoch seconds and `created_at` in epoch milliseconds. A payment that
    the caller signed with another wallet is not in the ledger. It has no `id`, and has only the terms that we could
    read from it.

    A payment by usage also has `max_amount`, the most that the seller can take. Its `amount` is the charge once the
    state is `settled`, and the maximum until then.

    `delivered` says whether the answer came, and is None while the payment is on its way. `http_status` is the status
    of the reply to the payment, if there was a reply.
    """

    id: int | None = None
    state: PaymentState
    success: bool | None = None
    transaction: str | None = None
    error_reason: str | None = None
    network: str | None
    payer: str | None
    pay_to: str | None
    amount: int | None
    amount_usd: Usd | None
    nonce: str | None
    valid_before: int | None
    tool: str
    subject: str
    created_at: int
    agent: str | None = Field(default=None, exclude_if=lambda agent: agent is None)
    delivered: bool | None = Field(default=None, exclude_if=lambda delivered: delivered is None)
    http_status: int | None = Field(default=None, exclude_if=lambda status: status is None)
    max_amount: int | None = Field(default=None, exclude_if=lambda most: most is None)
    max_amount_usd: Usd | None = Field(default=None, exclude_if=lambda most: most is None)

    @property
    def by_usage(self) -> bool:
        return self.max_amount is not None

    @property
    def is_at_its_maximum(self) -> bool:
        """Whether this is a payment by usage whose charge the chain has not shown yet."""
        return self.by_usage and self.state not in ("settled", "void")


def counted(payment: Payment) -> int:
    """What the payment counts for, in USDC units. A void one keeps the amount that was signed, but has cost nothing."""
    return 0 if payment.state == "void" else payment.amount or 0


class Obstacle(Record):
    """One reason why a call would be refused, with the `reason`, `message` and `hint` of that refusal."""

    reason: str
    message: str
    hint: str


class Quote(Record):
    """The quote in a 402 reply. `accept` is the offer that we would pay. If there is none, `amount_usd` is None.

    With `by_usage`, `amount_usd` is a maximum, and the seller charges for what is used.
    """

    amount_usd: Usd | None
    by_usage: bool = Field(default=False, exclude_if=lambda by_usage: not by_usage)
    accept: dict[str, Any] | None
    payment_required: dict[str, Any] = Field(exclude=True, repr=False)


class Step(Record):
    """One step of a plan: `requests` purchases of the same kind, which cover `urls` URLs together.

    `tier` is the size of a bulk request, or None for single look-ups.
    """

    tier: int | None
    requests: int
    urls: int
    price_usd: Usd


class Unscored(Record):
    """A URL that was not scored. `reason` is the error code that says why."""

    resource: str
    reason: str
    detail: str | None = None


class Plan(Record):
    """The cheapest way to score a list of URLs, at the listed prices. `price` is in USDC units."""

    steps: list[Step]
    price: int
    price_usd: Usd
    to_buy: int
    cached: int
    duplicates: int
    invalid: list[Unscored]


@dataclass(frozen=True)
class Result(Generic[T]):
    """An answer from the service.

    `data` is the typed model, `raw` is the JSON that was verified, and `content` is the bytes as they arrived.
    `payment` is the payment that bought the answer, and `charged` says whether this call made that payment.
    `age_seconds` is set if the answer is a saved one.
    """

    data: T = field(repr=False)
    raw: dict[str, Any] = field(repr=False)
    content: bytes = field(repr=False)
    verification: Verification
    payment: Payment | None = None
    warnings: tuple[str, ...] = ()
    charged: bool = False
    saved_id: int | None = None
    age_seconds: int | None = None
    sandbox: bool = False

    @property
    def cached(self) -> bool:
        return self.age_seconds is not None

    @property
    def cost(self) -> int:
        """What this call added to the bill, in USDC units."""
        return (self.payment.amount or 0) if self.charged and self.payment else 0
