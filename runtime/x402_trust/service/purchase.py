"""A paid call to the service: its order, and the service's side of the exchange."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from x402_trust.base.money import dollars
from x402_trust.base.text import without
from x402_trust.caps.call import CallCap
from x402_trust.errors import ServiceError, X402TrustError, with_facts
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.status import error_body, service_error
from x402_trust.methods.eip3009 import presigned
from x402_trust.payment import failures, offers
from x402_trust.payment.body import read_all
from x402_trust.payment.method import Offer
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.payer import Payer
from x402_trust.payment.wire import PAYMENT_HEADER
from x402_trust.records.calls import Result, Verification
from x402_trust.service.connection import Connection
from x402_trust.service.decoding import Decoder
from x402_trust.service.request import Request, invalid
from x402_trust.service.saved import SavedAnswers, seen_by, to_save
from x402_trust.settings import Settings
from x402_trust.store import batches
from x402_trust.store.database import Database


@dataclass
class Purchase:
    role: ClassVar[str] = "service"
    takes_presigned_payment: ClassVar[bool] = True

    request: Request
    settings: Settings
    payer: Payer
    connection: Connection
    decoder: Decoder
    saved: SavedAnswers
    database: Database
    # If this call buys a report for the gate: the purchase from a seller that needs the report.
    needed_for: Order | None = None
    _warnings: list[str] = field(default_factory=list)

    async def make(self, cap: CallCap) -> Result[Any]:
        header = self.request.arguments.get("payment")
        outcome, is_first = await (self.payer.buy(self, cap) if header is None else self._pass_on(header.strip()))
        if isinstance(outcome.value, X402TrustError):
            raise self._as_this_agent_sees(outcome.value)
        return replace(outcome.value, charged=outcome.value.charged and is_first)

    def _as_this_agent_sees(self, error: X402TrustError) -> X402TrustError:
        """Agents share reports, so the payment in an error may be another agent's."""
        if (whole := error.payment) is None or (seen := seen_by(self.request.agent, whole)) is whole:
            return error
        return with_facts(
            error, payment=seen, message=without(error.message, [whole.nonce or "", whole.transaction or ""])
        )

    async def _pass_on(self, header: str) -> tuple[Outcome[Result[Any]], bool]:
        """Buy with another wallet's payment, unless that payment has bought this answer already."""
        request = self.request
        if "idempotency_key" in request.arguments:
            raise invalid(
                request.operation, "idempotency_key goes with our own wallet; repeat the same payment instead"
            )
        if (payment := presigned.describe(request.order, header)) is None:
            raise invalid(
                request.operation, "payment is not a PAYMENT-SIGNATURE value, which is a JSON object in base64"
            )
        self.decoder.check_ready()
        if earlier := await self.saved.bought_with(request, payment.nonce):
            return Outcome(earlier), False
        return await self.payer.pass_on(self, payment, header)

    @cached_property
    def order(self) -> Order:
        return replace(self.request.order, needed_for=self.needed_for)

    @property
    def secrets(self) -> Sequence[str]:
        return self.request.secrets

    async def cached(self) -> Result[Any] | None:
        if not self.request.operation.cacheable or self.request.arguments.get("fresh"):
            return None
        return await self.saved.cached(self.request, self.settings.cache_seconds, self._warnings)

    async def ask(self) -> Reply:
        return await self.connection.send(self.request)

    async def pay(self, header: str, seconds_left: int) -> Reply:
        return await self.connection.send(self.request, {PAYMENT_HEADER: header})

    async def without_payment(self, reply: Reply) -> Result[Any]:
        if not reply.ok:
            raise service_error(reply, self.secrets)
        result = await self.decoder.open(self.request.operation, self.request.question, reply.body)
        return replace(result, saved_id=await self.saved.keep(self.request, result))

    async def choose(self, quote: dict[str, Any], room_for: int | None) -> Offer:
        self.decoder.check_ready()
        request, methods = self.request, [self.payer.home_method]
        if not (payable := offers.payable(quote, methods, versions=(2,))):
            raise offers.unpayable(quote, methods, versions=(2,))
        offer = payable[0]
        if request.route.capacity:
            await self.database.write_unsynced(
                batches.remember, request.digest, request.route.capacity, request.scored_urls
            )
        if offer.amount > (listed := self.request.route.price):
            self._warnings.append(f"The price, {dollars(offer.amount)}, is above the listed {dollars(listed)}.")
        return offer

    def answer_in(self, reply: Reply) -> Answer | None:
        only_pending = failures.is_only_pending(reply) and not error_body(reply).keys() & {"signature", "watch_id"}
        return to_save(self.request, reply.body) if reply.ok and not only_pending else None

    def is_to_blame(self, failure: Reply | BrokenExchange) -> bool:
        """The gate never judges the service, so its failures are not held against it."""
        return False

    async def open(self, delivery: Delivery) -> tuple[Result[Any], Verification]:
        content = await read_all(delivery.answer.body)
        result = await self.decoder.open(self.request.operation, self.request.question, content)
        return replace(
            result,
            payment=seen_by(self.request.agent, delivery.payment),
            charged=delivery.age_seconds is None,
            saved_id=delivery.saved_id,
            age_seconds=delivery.age_seconds,
            warnings=(*self._warnings, *delivery.warnings, *result.warnings),
        ), result.verification

    def error_for(self, reply: Reply, header: str) -> ServiceError:
        return service_error(reply, [*self.secrets, header])
