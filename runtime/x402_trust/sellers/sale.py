"""One request to a seller. It is the seller's side of the exchange, and holds the checks that come before paying."""

import re
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from decimal import Decimal
from email.utils import formatdate
from typing import Any, ClassVar, NamedTuple

from x402_trust.base import urls
from x402_trust.base.text import valid_unicode, without
from x402_trust.caps.call import CallCap
from x402_trust.errors import PaymentRequiredError, ServiceError
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.sellers import Case, SellerGate
from x402_trust.http.download import OUR_LIMITS, Download
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.status import remark
from x402_trust.payment import demands, failures, offers, policy
from x402_trust.payment.ledger import Entry
from x402_trust.payment.method import Offer
from x402_trust.payment.order import Answer, Delivery, Order, for_agent
from x402_trust.payment.payer import Payer
from x402_trust.payment.wire import header_name
from x402_trust.records.calls import Payment
from x402_trust.records.decision import Decision
from x402_trust.records.declared import DeclaredInput
from x402_trust.records.fetch import FetchResult, Job
from x402_trust.sellers import declared, goods, input_check, jobs
from x402_trust.sellers.consent import Consent
from x402_trust.sellers.funds import WalletChoice
from x402_trust.sellers.goods import Goods
from x402_trust.sellers.history import SIGNED_IN, History
from x402_trust.sellers.request import SellerRequest
from x402_trust.sellers.templates import template_of
from x402_trust.sellers.visit import Visit
from x402_trust.settings import FetchLimits
from x402_trust.store.database import Transaction

# A seller may settle at the last moment, and then still has to send its answer.
MARGIN_SECONDS = 20
# Some facilitators refuse a payment whose quote has a longer description, and give no reason.
_MAX_DESCRIPTION = 500
_NO_REASON = re.compile(
    r"|.*payment.*required|invalid.(payload|request)|.*verif.*fail.*|.*fail.*verif.*", re.IGNORECASE
)
# With these, a seller says that it does not accept a sign-in, or a job's own payment.
_REFUSALS = (400, 401, 402, 403)
# The doubts that another way of paying, or a lower ceiling, could clear.
_ABOUT_THE_WAY = {"network_mismatch", "scheme_mismatch"}
_ABOUT_THE_PRICE = {"above_ask_price", "price_above_advertised"}


@dataclass(frozen=True)
class Options:
    cap: CallCap
    # None in a dry run, which buys no report.
    for_reports: CallCap | None
    policy: GatePolicy
    unchecked: bool


class Owed(NamedTuple):
    """A reply that took no new payment, and holds the goods of this earlier one."""

    entry: Entry
    reply: Reply


@dataclass
class Sale:
    role: ClassVar[str] = "seller"
    takes_presigned_payment: ClassVar[bool] = False

    visit: Visit
    order: Order
    options: Options
    limits: FetchLimits
    payer: Payer
    gate: SellerGate
    consent: Consent
    history: History

    # What the sale has found out so far. It goes into the result or the error.
    input: DeclaredInput | None = None
    decision: Decision | None = None
    check_usd: Decimal = Decimal(0)
    payee_varies: bool = False
    owed: Owed | None = None
    wallets: WalletChoice = field(default_factory=WalletChoice)

    def __post_init__(self) -> None:
        self.secrets = self.request.secrets
        self._first_endpoint = self.request.endpoint
        # The last 402 and when it came. Then the last reply to a payment, and the header that carried the payment.
        self._challenge: tuple[Reply, float] | None = None
        self._paid_reply: tuple[Reply, str] | None = None
        self._keeps_its_quote = False
        self._has_signed_in = False
        # Each sign-in proof or job's payment that was sent. Whoever has one can pass for this wallet.
        self._credentials: list[str] = []

    @property
    def request(self) -> SellerRequest:
        return self.visit.request

    def take_the_place_of(self, order: Order, entry: Entry) -> None:
        """Act for the order that made this earlier payment, so that a repeat of that order finds these goods."""
        self.order = replace(order, digest=entry.order_digest)
        if job := self.history.job:
            self.order = replace(self.order, secret=bytes.fromhex(job.purchase.secret), subject=job.purchase.subject)

    def keep_the_quote(self) -> None:
        """Make the next attempt pay the same quote. A new one might name another payee than a person has seen."""
        self._keeps_its_quote = True

    async def cached(self) -> None:
        """A delivered purchase is never cached."""

    async def ask(self) -> Reply:
        if self._keeps_its_quote and self._challenge:
            return _as_of_now(*self._challenge)
        visit, history = self.visit, self.history
        while True:
            await visit.connect()
            reply = await (visit.ask_for_what_was_paid({}) if history.job else visit.ask())
            self._challenge = (reply, time.monotonic()) if reply.status == 402 else None
            if reply.status in (202, 402):
                await history.look_for_a_job(visit.requests)
                self.order = replace(self.order, subject=self._paid_endpoint or self.order.subject)
            if self._challenge and self.options.for_reports:
                reply = await self._as_a_known_buyer(*self._challenge)
            if self._has_signed_in or not visit.follows(reply):
                return reply
            request, agent = self.request, self.order.agent
            route = for_agent(request.route, agent)
            self.order = replace(self.order, seller=request.origin, host=urls.host(request.url), route=route)

    async def pay(self, header: str, seconds_left: int) -> Reply:
        """Send the payment to the URL that asked for it. No redirect is followed after that.

        We wait for as long as the payment can be redeemed. If we hung up earlier, the seller could charge for goods
        that nobody receives.
        """
        try:
            reply = await self.visit.pay({header_name(header): header}, seconds_left + MARGIN_SECONDS)
        except BrokenExchange as broken:
            # Bytes that were paid for and cannot be unpacked still go to the caller, in the error.
            if broken.head and broken.head.body:
                self._paid_reply = (broken.head, header)
            raise
        self._paid_reply = (reply, header)
        return reply

    async def without_payment(self, reply: Reply) -> Goods:
        result, history = goods.result_of(reply), self.history
        if self._credentials and reply.status >= 400 and reply.stream is None:
            result = goods.failed(reply, self._credentials)
        if warning := demands.of_an_mcp_tool(reply):
            result = replace(result, warnings=(warning, *result.warnings))
        if self._has_signed_in and reply.status < 400:
            result = replace(result, warnings=(*result.warnings, SIGNED_IN))
        if job := history.job:
            result = replace(result, payment=job.entry.payment)
            if jobs.is_unfinished(reply):
                if (url := jobs.named_in(reply, self.request)) and url != job.url:
                    await history.note_another_url(url)
                result = replace(result, job=Job(str(url or job.url)))
        if not isinstance(reply.stream, Download) and (entry := history.answered_by(self.request, reply)):
            self.owed = Owed(entry, reply)
        return Goods(result, reply.stream)

    async def choose(self, quote: dict[str, Any], room_for: int | None) -> Offer:
        if self.history.failure:
            raise self.history.failure
        offer = await self._judge(quote, room_for)
        assert self.decision is not None
        if self._is_trusted and not self.payee_varies and self.consent.doubts(offer, self.decision):
            offer = await self._with_a_second_quote(offer)
        is_in_doubt = bool(self.consent.doubts(offer, self.decision))
        if is_in_doubt and offer.amount == room_for:
            # That check is older than the quote. Nobody is asked about a purchase that a freeze or a cap now refuses.
            await self.payer.preflight.check_caps(self.order, offer.amount)
        if is_in_doubt and self.wallets.has_another:
            # Nobody is asked about an offer that we cannot pay, while another wallet may have the funds.
            policy.refuse(await self.payer.preflight.lack_of_funds(offer.method, offer.network, offer.amount))
        self.order = await self.consent.to_pay(
            self.order, self.request, offer, self.decision, payee_varies=self.payee_varies
        )
        return offer

    def read(self, quote: dict[str, Any], accepted: dict[str, Any]) -> PaymentRequiredError | None:
        """Learn what the quote says about the request. Returns the refusal if the request lacks something."""
        self.consent.is_for_a_job = self.history.job is not None
        self.order = replace(self.order, subject=self._paid_endpoint or self._endpoint(quote))
        if self._paid_endpoint:
            return None
        body = offers.body_of(self._challenge[0]) if self._challenge else None
        self.input = declared.declared_input(*valid_unicode((quote, accepted, body)))
        if self.options.unchecked or not (misses := list(input_check.misses(self.request, self.input))):
            return None
        return PaymentRequiredError(
            "invalid_input",
            f"The seller would refuse this request after the payment: {'; '.join(misses)}.",
            "Correct the request by the declared input. If the declaration is wrong, call again with unchecked.",
        )

    async def consult_the_gate(self, payable: Sequence[Offer]) -> Offer:
        """The best offer that the report confirms."""
        options = self.options
        paid = self._paid_endpoint
        first, last = paid or self._first_endpoint, paid or self.request.endpoint
        trials, unfunded = self.limits.trials_per_day, self.wallets.refusals
        case = Case(self.order, first, last, payable, self._is_trusted, trials, options.for_reports, unfunded)
        offer, self.decision, self.consent.allowance, trial = await self.gate.judge(case, options.policy)
        self.order, self.wallets.tried = replace(self.order, trial=trial), offer
        if self.decision is not None:
            self.order = replace(self.order, subject=self.decision.resource)
            self.check_usd += self.decision.cost_usd
            if report := self.decision.report:
                self.payee_varies = bool(report.stats and report.stats.pay_to_varies)
        return offer

    def answer_in(self, reply: Reply) -> Answer | None:
        """The goods in a reply. Sellers charge for any status under 400, so a redirect or a 304 counts as delivered."""
        if not 200 <= reply.status < 400 or (reply.status == 202 and failures.is_only_pending(reply)):
            return None
        order, url = self.order, jobs.named_in(reply, self.request)
        # A poll that a person has approved may be paid, and still find the job unfinished.
        polled = job.url if (job := self.history.job) and jobs.is_unfinished(reply) else None
        answer = goods.to_save(reply, order, self.secrets, url or polled)
        if url is None:
            return answer
        header = self._paid_reply[1] if self._paid_reply else None
        purchase = jobs.Purchase(order.subject, self.request.origin, (order.secret or b"").hex(), header)

        def on_save(db: Transaction, answer_id: int, payment: Payment | None) -> None:
            if payment and payment.id:
                jobs.save(db, url, order.agent, payment.id, purchase)

        return replace(answer, on_save=on_save)

    def is_to_blame(self, failure: Reply | BrokenExchange) -> bool:
        """Whether the failure is the seller's. A timeout is, because we waited until the payment had expired."""
        return isinstance(failure, Reply) or failure.reason not in OUR_LIMITS

    async def open(self, delivery: Delivery) -> tuple[Goods, None]:
        return await goods.delivered(delivery, self.order), None

    def error_for(self, reply: Reply, header: str) -> ServiceError:
        message = f"The seller answered HTTP {reply.status}.{remark(reply, [*self.secrets, header])}"
        return ServiceError("request_rejected", message, "Check the request before trying again.", status=reply.status)

    def failed_reply(self) -> FetchResult | None:
        """The reply to a payment that brought no goods, or a 402 without a quote."""
        if self._paid_reply:
            reply, header = self._paid_reply
            return goods.failed(reply, [*self.secrets, header])
        if self._challenge and offers.read_payment_required(self._challenge[0]) is None:
            return goods.failed(self._challenge[0], self.secrets)
        return None

    def other_ways_to_pay(self, refusal: PaymentRequiredError) -> list[str]:
        """Hints about our other wallets, and about a way of paying that is off and might have avoided this refusal."""
        hints = self.wallets.hints(refusal)
        doubts = refusal.approval.reasons if refusal.approval else ()
        if refusal.quote and (refusal.reason == "insufficient_balance" or _ABOUT_THE_WAY & {*doubts}):
            hints += offers.ways_to_turn_on(refusal.quote.payment_required, self.payer.methods.values())
        elif refusal.quote and (refusal.reason.endswith("_cap") or _ABOUT_THE_PRICE & {*doubts}):
            hints += offers.ways_to_pay_less(refusal.quote.payment_required, self.payer.methods.values())
        return hints

    def why_it_may_have_refused(self) -> str | None:
        """A likely cause, if the seller has refused a payment and given no reason."""
        if not (self._paid_reply and (reply := self._paid_reply[0]).status in (400, 402)):
            return None
        said = failures.receipt_of(reply, ()).error_reason or (offers.body_of(reply) or {}).get("error") or ""
        return on_a_long_description(self._quoted_offers()) if _NO_REASON.fullmatch(str(said)[:200]) else None

    @property
    def _is_trusted(self) -> bool:
        return self.request.origin in self.limits.trusted

    @property
    def _paid_endpoint(self) -> str | None:
        """A job's URL has no report and may be secret, so it is judged and logged as the endpoint that was paid."""
        job = self.history.job
        return job.purchase.subject if job and job.purchase.origin == self.request.origin else None

    async def _as_a_known_buyer(self, challenge: Reply, came_at: float) -> Reply:
        """Meet a 402 with what an earlier payment entitles us to. If the seller accepts none of it, the 402 stands."""
        history, was_tried = self.history, False
        tries = history.credentials(
            self.request, self.order, challenge, self.options.policy, is_trusted=self._is_trusted
        )
        async with aclosing(tries):
            async for credentials in tries:
                self._credentials += credentials.values()
                self.secrets.extend(credentials.values())
                reply, was_tried = await self.visit.ask_for_what_was_paid(credentials), True
                if reply.status not in _REFUSALS:
                    self._challenge, self._has_signed_in = None, history.job is None
                    return reply
                await self.visit.drop()
        return _as_of_now(challenge, came_at) if was_tried else challenge

    async def _judge(self, quote: dict[str, Any], room_for: int | None = None) -> Offer:
        if not (payable := self.wallets.funded_first(offers.payable(quote, self.payer.methods.values()))):
            raise offers.unpayable(quote, self.payer.methods.values())
        if refusal := self.read(quote, payable[0].accepted):
            raise refusal
        # The caps come before the gate, so that no report is bought for a purchase that would be refused.
        await self._check_room(payable[0], room_for)
        offer = await self.consult_the_gate(payable)
        if offer is not payable[0]:
            await self._check_room(offer, room_for)
        return offer

    async def _with_a_second_quote(self, offer: Offer) -> Offer:
        """Ask for a second quote to see whether the payee varies. A trusted origin has no report that would say so."""
        first, reply = self._challenge, await self.visit.ask()
        await self.visit.drop()
        self._challenge = (reply, time.monotonic())
        if reply.status != 402 or not (second := self._quoted_offers()):
            self._challenge = first
            return offer
        self.payee_varies = not any(other.pays(offer.pay_to) for other in second)
        return await self._judge(second[0].quote)

    def _quoted_offers(self) -> list[Offer]:
        """The offers in the last quote that we can pay."""
        quote = self._challenge and offers.read_payment_required(self._challenge[0])
        return offers.payable(quote, self.payer.methods.values()) if quote else []

    def _endpoint(self, quote: dict[str, Any]) -> str:
        """The name under which we look up and log the endpoint: its URL or its template, with any secret masked."""
        request = self.request
        path = (template_of(request, quote) or request.endpoint).removeprefix(request.origin)
        path = without(path, [each for each in self.secrets if each not in self._first_endpoint])
        # A secret may have begun with the path's first slash.
        return f"{request.origin}/{path.removeprefix('/')}"

    async def _check_room(self, offer: Offer, room_for: int | None) -> None:
        await self.payer.preflight.check_call_cap(self.order, offer.amount, self.options.cap)
        if offer.amount != room_for:
            await self.payer.preflight.check_caps(self.order, offer.amount)


def on_a_long_description(payable: Sequence[Offer]) -> str | None:
    """A hint if the quote's description is too long. Version 1 has it in each offer, and version 2 in `resource`."""
    parts = [
        part for offer in payable for part in (offer.accepted, offer.quote.get("resource")) if isinstance(part, dict)
    ]
    length = max((len(text) for part in parts if isinstance(text := part.get("description"), str)), default=0)
    if length <= _MAX_DESCRIPTION:
        return None
    return (
        f"The quote's description has {length:,} characters. Some facilitators refuse one of more than "
        f"{_MAX_DESCRIPTION}, and only the seller can shorten it."
    )


def _as_of_now(challenge: Reply, came_at: float) -> Reply:
    """Move the 402's Date header forward to now. An old date would look as if our own clock were wrong."""
    if (dated := challenge.time()) is None:
        return challenge
    headers = challenge.headers.copy()
    headers["date"] = formatdate(dated + time.monotonic() - came_at, usegmt=True)
    return replace(challenge, headers=headers)
