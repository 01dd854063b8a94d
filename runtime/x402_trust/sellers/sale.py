"""One request to a seller, as the exchange's other side. `send` and `choose` hold the steps that come before paying."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar

import httpx

from x402_trust.base import urls
from x402_trust.base.money import dollars
from x402_trust.base.text import without
from x402_trust.errors import PaymentRequiredError, ServiceError
from x402_trust.gate.decision import Decision
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.sellers import Case, SellerGate
from x402_trust.http.reach import Destination, reach
from x402_trust.http.status import remark
from x402_trust.http.transport import Reply, Transport
from x402_trust.payment import offers, outcome
from x402_trust.payment.offers import Offer
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.payer import Payer
from x402_trust.payment.policy import Budget
from x402_trust.payment.wire import header_name
from x402_trust.sellers import declared, goods
from x402_trust.sellers.consent import Consent
from x402_trust.sellers.declared import DeclaredInput
from x402_trust.sellers.request import SellerRequest
from x402_trust.sellers.result import FetchResult, result_of
from x402_trust.sellers.templates import template_of
from x402_trust.settings import FetchLimits

MAX_REDIRECTS = 5
# A seller does its work only once it is paid.
PAID_TIMEOUT_FACTOR = 3
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Options:
    budget: Budget
    for_reports: Budget
    policy: GatePolicy
    seconds: float
    dry_run: bool
    unchecked: bool


@dataclass
class Sale:
    role: ClassVar[str] = "seller"
    takes_outside_payment: ClassVar[bool] = False

    request: SellerRequest
    order: Order
    options: Options
    limits: FetchLimits
    transport: Transport
    payer: Payer
    gate: SellerGate
    consent: Consent

    # What has been learnt so far, for the result or the error.
    input: DeclaredInput | None = None
    decision: Decision | None = None
    check_usd: Decimal = Decimal(0)

    def __post_init__(self) -> None:
        self.secrets: Sequence[str] = self.request.secrets
        self._first_endpoint = self.request.endpoint
        self._destination: Destination | None = None
        self._paid_reply: tuple[Reply, str] | None = None

    async def recall(self) -> None:
        """A delivered purchase is never cached."""

    async def send(self, payment: str | None) -> Reply:
        if payment is not None:
            # The payment goes to the address that asked for it, and no redirect is followed after it.
            reply = await self._send({header_name(payment): payment}, PAID_TIMEOUT_FACTOR)
            self._paid_reply = (reply, payment)
            return reply
        for _ in range(MAX_REDIRECTS + 1):
            # 1. Reach: public https only, at every redirect too.
            lists = (self.limits.trusted, self.limits.blocked)
            self._destination = await reach(self.request.url, self.transport, *lists, self.options.seconds)
            # 2. Ask unpaid.
            reply = await self._send({}, 1)
            location = reply.headers.get("location")
            if not (location and reply.status in _REDIRECTS and self.request.method in ("GET", "HEAD")):
                return reply
            self.request = self.request.redirected(location)
            self.order = replace(self.order, seller=self.request.origin, host=urls.host(self.request.url))
        raise ServiceError(
            "too_many_redirects", f"The seller redirected more than {MAX_REDIRECTS} times.", "Nothing was paid."
        )

    async def without_payment(self, reply: Reply) -> FetchResult:
        return result_of(reply)

    async def choose(self, payment_required: dict[str, Any]) -> Offer:
        request, options = self.request, self.options

        # 3. Read the quote. From here on the purchase is known by the URL that really answered 402.
        payable = offers.payable(payment_required, self.payer.limits, versions=(1, 2))
        self.order = replace(self.order, subject=await self._endpoint(payment_required, payable))

        # 4. Check the input against what the quote declares.
        self.input = declared.declared_input(payment_required, payable[0].accepted)
        if not options.unchecked and (misses := list(declared.misses(request, self.input))):
            raise PaymentRequiredError(
                "invalid_input",
                f"The seller would refuse this request after the payment: {'; '.join(misses)}.",
                "Correct the request by the declared input. If the declaration is wrong, call again with unchecked.",
            )

        # 5. Check the caps, so that no report is bought for a purchase that would be refused.
        await self._check_room(payable[0])

        # 6. Gate: the cheapest offer that the report confirms. A dry run buys no report.
        trusted, for_reports = request.origin in self.limits.trusted, None if options.dry_run else options.for_reports
        case = Case(self.order, request.endpoint, payable, trusted, for_reports)
        offer, self.decision = await self.gate.judge(case, options.policy)
        if options.dry_run or self.decision is None:
            raise PaymentRequiredError(
                "dry_run", f"It would cost {dollars(offer.amount)}. Nothing was signed.", "Call again without dry_run."
            )
        self.check_usd += self.decision.cost_usd
        if offer is not payable[0]:
            await self._check_room(offer)

        # 7. Ask a person, on review or above the price that needs one.
        self.order = await self.consent.to_pay(self.order, request.method, offer, payment_required, self.decision)
        return offer

    def answer_in(self, reply: Reply) -> Answer | None:
        if not (reply.ok or reply.status in _REDIRECTS) or (reply.status == 202 and outcome.is_only_pending(reply)):
            return None
        return goods.to_save(reply, self.order, self.secrets)

    async def open(self, delivery: Delivery) -> tuple[FetchResult, None]:
        return goods.delivered(delivery, self.order), None

    def error_for(self, reply: Reply, header: str) -> ServiceError:
        message = f"The seller answered HTTP {reply.status}.{remark(reply, [*self.secrets, header])}"
        return ServiceError("request_rejected", message, "Check the request before trying again.", status=reply.status)

    def failed_reply(self) -> FetchResult | None:
        """The reply to a payment that brought no goods. It goes into an error, so the caller's secrets do not."""
        if self._paid_reply is None:
            return None
        reply, header = self._paid_reply
        return goods.failed(reply, [*self.secrets, header])

    async def _endpoint(self, payment_required: dict[str, Any], payable: Sequence[Offer]) -> str:
        """What to look up and record: the URL or its template, without any secret that a redirect put into the path."""
        request = self.request
        path = (template_of(request, payment_required) or request.endpoint).removeprefix(request.origin)
        path = without(path, [each for each in self.secrets if each not in self._first_endpoint])
        # A secret may have begun with the path's first slash.
        endpoint = f"{request.origin}/{path.removeprefix('/')}"
        # A seller must not get out of a denial by naming a template.
        if endpoint != request.endpoint and await self.gate.has_denied(request.endpoint, payable, self.options.policy):
            return request.endpoint
        return endpoint

    async def _check_room(self, offer: Offer) -> None:
        self.options.budget.check(offer.amount)
        await self.payer.room.check_caps(self.order, offer.amount)

    async def _send(self, payment: dict[str, str], timeout_factor: int) -> Reply:
        request = self.request
        assert self._destination is not None
        outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=request.body)
        outgoing.headers.update(payment)
        return await self._destination.send(outgoing, self.options.seconds * timeout_factor)
