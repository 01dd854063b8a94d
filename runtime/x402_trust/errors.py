"""The errors that this package raises. There is one class for each thing that the caller can do next."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from x402_trust.records.approval import Approval
    from x402_trust.records.calls import Obstacle, Payment, Plan, Quote
    from x402_trust.records.decision import Decision
    from x402_trust.records.declared import DeclaredInput
    from x402_trust.records.fetch import FetchResult

T = TypeVar("T")
E = TypeVar("E", bound="X402TrustError")


class X402TrustError(Exception):
    """The base class of every error in this package.

    `reason` is a stable code, `message` says what happened, and `hint` says what to do. `payment` is set if a signed
    payment has left this process. `saved_id` is set if an answer was saved in spite of the error. `response` holds a
    seller's reply, if that reply was neither the goods nor a quote. If a seller's answer broke off, `arrived` is the
    number of its bytes that came.
    """

    arrived: int | None = None
    response: FetchResult | None = None
    # Other things that a refused or failed fetch noticed.
    warnings: tuple[str, ...] = ()

    def __init__(
        self, reason: str, message: str, hint: str, *, status: int | None = None, payment: Payment | None = None
    ) -> None:
        super().__init__(reason, message, hint)
        self.reason = reason
        self.message = message
        self.hint = hint
        self.status = status
        self.payment = payment
        self.saved_id: int | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"

    def to_json(self) -> dict[str, Any]:
        optional = {"status": self.status, "payment": self.payment and self.payment.to_json(), "savedId": self.saved_id}
        known = {name: value for name, value in optional.items() if value is not None}
        cut_off = {} if self.arrived is None else {"complete": False, "bytes": self.arrived}
        return {"error": self.message, "reason": self.reason, "hint": self.hint, **known, **cut_off}


class SettingsError(X402TrustError):
    """A setting is wrong, or the state directory cannot be used."""


class ArgumentError(X402TrustError):
    """An argument is wrong. Nothing was sent."""

    # What is wrong with each argument, such as {"limit": "must be at most 50"}. The name "" stands for a problem with
    # the arguments as a whole.
    _faults: Mapping[str, str] = {}


class PaymentRequiredError(X402TrustError):
    """The call costs money, and nothing was signed. Either there is no wallet, or a rule refused the payment.

    `quote` is what the seller asked for. A refused `score_many` has no quote yet, and has a `plan` instead.

    A refused `fetch` carries what it had found out: the seller's declared `input`, the gate's `decision`, the cost of
    the gate's reports in `check_usd`, and the `approval` that a person can give. If a console is
    served, `approval_url` is its page for that question. The link holds no secret, and leads to a sign-in first.

    If the price is over the cap for one call, `cap` names that cap, and `needed_usd` is the cap that would have been
    enough.

    If only caps that free up over time are in the way, `room_at` says when all of them have room, in epoch
    milliseconds. It assumes that nothing else is paid until then.
    """

    quote: Quote | None = None
    plan: Plan | None = None
    input: DeclaredInput | None = None
    decision: Decision | None = None
    check_usd: Decimal = Decimal(0)
    approval: Approval | None = None
    approval_url: str | None = None
    needed_usd: Decimal | None = None
    room_at: int | None = None
    cap: str | None = None
    # Set if more than one thing stops the payment, such as two caps. The first one is the reason for this error.
    obstacles: tuple[Obstacle, ...] = ()

    def to_json(self) -> dict[str, Any]:
        refusal = {"paid": False, "status": 402, "reason": self.reason, "hint": self.hint, "detail": self.message}
        if self.quote:
            refusal |= {"quote": self.quote.to_json(), "paymentRequired": self.quote.payment_required}
        if self.obstacles:
            refusal["obstacles"] = [obstacle.to_json() for obstacle in self.obstacles]
        if self.room_at:
            refusal["roomAt"] = self.room_at
        if self.plan:
            refusal |= {"plan": self.plan.to_json(), "quote": {"amountUsd": float(self.plan.price_usd), "accept": None}}
        return refusal


class PaymentUnknownError(X402TrustError):
    """A payment was sent and no answer came back for it. `payment.state` says what is known about the money."""


class ServiceError(X402TrustError):
    """The service could not be reached, or answered with an error. `retry_after` is in seconds."""

    retry_after: int | None = None

    def to_json(self) -> dict[str, Any]:
        wait = {} if self.retry_after is None else {"retryAfterSeconds": self.retry_after}
        return super().to_json() | wait


class VerificationError(X402TrustError):
    """We cannot prove that the service gave this answer to this question, so the answer is withheld."""


def with_facts(error: E, **facts: object) -> E:
    """Return a copy of the error that has these attributes.

    We never change an error after making it, because identical calls that share a purchase also share its error.
    """
    if unknown := [name for name in facts if not hasattr(error, name)]:
        raise TypeError(f"{type(error).__name__} has no attribute {unknown[0]}")
    new = copy(error)
    vars(new).update(facts)
    new.args, new.__cause__ = (new.reason, new.message, new.hint), error.__cause__
    return new.with_traceback(error.__traceback__)


def read_argument(name: str, parse: Callable[[Any], T], value: object) -> T:
    """Read a caller's argument with one of the parsers in `base/parsers.py`. Raises `ArgumentError` if it is bad."""
    try:
        return parse(value)
    except ValueError as error:
        raise ArgumentError("invalid_arguments", f"{name} {error}.", "Correct it. Nothing was changed.") from None
