"""Runs a fetch. The MCP tool, the /via route, both clients, the httpx transport and the command all call this code."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from x402_trust.base import urls
from x402_trust.caps.call import CallCap
from x402_trust.errors import PaymentRequiredError, PaymentUnknownError, SettingsError, X402TrustError, with_facts
from x402_trust.files import NewFile
from x402_trust.gate.rules import default_policy
from x402_trust.gate.sellers import SellerGate
from x402_trust.http.transport import Transport
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment.ledger import Search, StoreError
from x402_trust.payment.order import Order, digest_of_key, for_agent
from x402_trust.payment.outcome import Outcome
from x402_trust.records.calls import Payment
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers import fields, goods, waiting
from x402_trust.sellers.consent import Consent, may_ask_in_the_call
from x402_trust.sellers.dry_run import dry_run
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.goods import Goods
from x402_trust.sellers.history import History
from x402_trust.sellers.incoming import Incoming
from x402_trust.sellers.jobs import PaidJob
from x402_trust.sellers.request import TOOL, SellerRequest
from x402_trust.sellers.sale import Options, Sale
from x402_trust.sellers.visit import PAID_TIMEOUT_FACTOR, Visit
from x402_trust.service.calls import TrustService
from x402_trust.settings import FetchLimits
from x402_trust.store import payments

# A caller who wants an answer whole waits for its body for at least as long as for the reply to a payment.
_WHOLE_BODY_SECONDS = 320


class Buyer:
    def __init__(self, service: TrustService, transport: Transport, gate: SellerGate, wallet: Wallet | None) -> None:
        self._service = service
        self._settings = service.settings
        self._payer = service.payer
        self._transport = transport
        self._gate = gate
        self._wallet = wallet

    async def fetch(self, call: Fetch, to: NewFile | None = None) -> FetchResult:
        """The whole answer, in memory or in a file."""
        incoming = (await self.open(replace(call, is_live=to is not None))).result()
        try:
            return await (incoming.whole() if to is None or incoming.result.quote else incoming.write_to(to))
        finally:
            await incoming.close()

    async def open(self, call: Fetch) -> Outcome[Incoming]:
        """The answer as soon as its headers are here, or the error. The caller must close the `Incoming`."""
        sale, claim = self._sale(call), None
        if not (call.share or call.idempotency_key or call.dry_run):
            claim = await self._payer.claims.take(sale.order)
            sale.order = replace(sale.order, claim=claim.name if claim else None)
        name = sale.order.identity
        # If a poll was bought as well, the payment that started the job is closed together with that one.
        for_the_job: Payment | None = None

        def on_close(reached: Outcome[Goods] | None) -> None:
            if to_close := reached and reached.to_close:
                self._payer.close_on_handover(name, to_close)
                if for_the_job and for_the_job.id != to_close.id:
                    self._payer.close_on_handover(f"{name} job", for_the_job)
            if claim:
                claim.end(handed_over=bool(to_close))

        try:
            outcome = first = await self._start(call, sale)
            if call.wait_seconds and not call.dry_run and isinstance(first.value, Goods) and first.value.result.job:
                outcome = await self._wait(first, call, sale.order)
                if isinstance(outcome.value, Goods) and not outcome.value.result.job:
                    for_the_job = first.to_close
            if isinstance(outcome.value, PaymentUnknownError) and outcome.to_close and outcome.value.saved_id:
                # This error closes the payment, but does not give the caller the part of the answer that was saved.
                await self._service.saved.keep_unread(outcome.value.saved_id)
        except BaseException:
            on_close(None)
            raise
        if isinstance(outcome.value, X402TrustError):
            on_close(outcome)
            return Outcome(outcome.value, seconds_to_repeat=outcome.seconds_to_repeat)
        seconds = max(sale.visit.seconds * PAID_TIMEOUT_FACTOR, _WHOLE_BODY_SECONDS)
        return Outcome(Incoming(outcome, seconds, on_close, self._service.saved.mark_read))

    async def keep(self, request: SellerRequest, result: FetchResult) -> int | None:
        """Save a free answer, so that it can be read in parts."""
        order = _order(request, self._service, None, None)
        return await self._service.saved.saver.save_free(order, goods.free_to_save(result, request.secrets))

    async def _start(self, call: Fetch, sale: Sale) -> Outcome[Goods]:
        if call.dry_run:
            return Outcome(self._completed(sale, await dry_run(sale)))
        if call.wait_seconds:
            await sale.history.look_for_a_job([call.request])
        return await self._buy(call, sale)

    async def _wait(self, first: Outcome[Goods], call: Fetch, order: Order) -> Outcome[Goods]:
        named = first.result().result.job
        assert named is not None
        history = self._history(None)
        await history.look_for_a_job([call.request.redirected(named.url)])
        if (job := history.job) is None:
            # The ledger does not know the job, so a poll that met a 402 would be taken for a new purchase.
            is_forgotten = first.result().result.saved_id and not history.failure
            return first if is_forgotten else waiting.put_off(first)

        async def poll(request: SellerRequest) -> Outcome[Goods]:
            asking = replace(call, request=request, idempotency_key=None)
            return await self._buy(asking, self._sale(asking, job), order)

        return await waiting.until_finished(first, call, poll)

    async def _buy(self, call: Fetch, sale: Sale, job_order: Order | None = None) -> Outcome[Goods]:
        """If a person has to approve, we ask between two attempts, so that no lock or money is held."""
        outcome = await self._attempt(sale, job_order)
        refusal = outcome.value if isinstance(outcome.value, PaymentRequiredError) else None
        if not (call.approver and refusal and refusal.approval and may_ask_in_the_call(refusal.approval)):
            return outcome

        # An identical call may be approved and paid while this one waits. The two then share that payment.
        newest, claim = await self._service.database.read(payments.newest_signed_id), sale.order.claim
        question = fields.with_values(refusal.approval, call.request)
        if final := await sale.consent.ask(call.approver, call.asked_by, question, refusal):
            return Outcome(final)
        if question.payee_varies:
            sale.keep_the_quote()
        else:
            # Ask the seller for a new quote. If its terms have changed, the approval does not cover them.
            sale = replace(self._sale(call, sale.history.job), options=sale.options, check_usd=sale.check_usd)
        sale.order = replace(sale.order, shares_after=newest, claim=claim)
        return await self._attempt(sale, job_order)

    async def _attempt(self, sale: Sale, job_order: Order | None) -> Outcome[Goods]:
        try:
            outcome = await self._payer.begin(sale, sale.options.cap)
        except BaseException:
            await sale.visit.drop()
            raise
        sale.visit.let_go()
        if isinstance(outcome.value, PaymentRequiredError) and sale.wallets.turns_to_another(outcome.value):
            sale.keep_the_quote()
            return await self._attempt(sale, job_order)
        if owed := sale.owed:
            sale.take_the_place_of(job_order or sale.order, owed.entry)
            outcome = await self._payer.collect(sale, owed.entry, owed.reply)
        value = self._completed(sale, outcome.value)
        if isinstance(value, PaymentRequiredError):
            await sale.consent.record_refusal(sale.order, sale.request.method, value, outcome.released)
        elif isinstance(value, Goods) and value.result.status_code >= 400:
            value = value.with_warnings(*await self._on_an_earlier_try(sale.order))
        return replace(outcome, value=value)

    def _completed(self, sale: Sale, value: Goods | X402TrustError) -> Goods | X402TrustError:
        """Add what the sale has found out, such as the gate's decision, to the result or the error."""
        if isinstance(value, PaymentRequiredError):
            if value.approval and (url := self._settings._link_to_question(value.approval.id)):
                link = f"Give the user this link, where the owner can answer without a terminal: {url}"
                value = with_facts(value, approval_url=url, hint=f"{value.hint} {link}")
            hint = " ".join(filter(None, [value.hint, *sale.other_ways_to_pay(value), sale.history.note]))
            return with_facts(value, hint=hint, decision=sale.decision, input=sale.input, check_usd=sale.check_usd)
        if isinstance(value, X402TrustError):
            response = sale.failed_reply()
            hint = " ".join(filter(None, [sale.why_it_may_have_refused(), value.hint, sale.history.note]))
            return with_facts(value, hint=hint, response=response and replace(response, _origin=sale.request.origin))
        of_the_gate = sale.decision.warnings if sale.decision is not None else ()
        on_sign_in = (sale.history.note,) if sale.history.note and value.result.charged else ()
        result = replace(
            value.result,
            warnings=(*of_the_gate, *value.result.warnings, *on_sign_in),
            decision=sale.decision,
            check_usd=sale.check_usd,
            sandbox=self._service.sandbox,
            _origin=sale.request.origin,
        )
        return replace(value, result=result)

    async def _on_an_earlier_try(self, order: Order) -> list[str]:
        """Warn if an earlier try of this call sent a payment. A plain 4xx to the repeat would otherwise hide that."""
        database, wallet = self._service.database, self._payer.wallet
        with suppress(StoreError):
            search = Search(order, wallet, int(database.time()), None, None)
            entry = (await database.read(payments.find_reusable, search)).entry if wallet else None
            if entry and entry.state != "reserved":
                return [f"An earlier try of this call sent payment {entry.id}, and has no answer. `spend` shows it."]
        return []

    def _sale(self, call: Fetch, job: PaidJob | None = None) -> Sale:
        limits, payer = self._limits(), self._payer
        lowered = call.cap is not None and call.cap < limits.per_call
        options = Options(
            cap=CallCap(call.cap or 0, call.cap_name) if lowered else CallCap(limits.per_call, "X402_FETCH_MAX_USD"),
            for_reports=None if call.dry_run else CallCap(payer.limits.per_call),
            policy=call.policy or default_policy(self._settings),
            unchecked=call.unchecked,
        )
        seconds = max(self._settings.timeout_ms / 1000, call.seconds)
        visit = Visit(call.request, self._transport, self._settings, seconds, is_live=call.is_live)
        last_price = payer.last_prices.get(call.request.origin)
        order = _order(call.request, self._service, call.idempotency_key, last_price)
        consent = Consent(
            self._service.database, payer.wallet, limits.ask_above, call.purpose, can_ask=call.approver is not None
        )
        return Sale(visit, order, options, limits, payer, self._gate, consent, self._history(job))

    def _history(self, job: PaidJob | None) -> History:
        return History(self._service, self._gate, self._wallet, job)

    def _limits(self) -> FetchLimits:
        if limits := self._settings._fetch:
            return limits
        if self._settings.fetch_max_usd is not None:
            problems = " ".join(self._settings.problems)
            raise SettingsError("invalid_settings", f"Nothing is fetched: {problems}", "Correct it.")
        raise SettingsError(
            "fetch_off",
            "Buying from sellers is off.",
            "Set X402_FETCH_MAX_USD to the most that one call may pay a seller, such as 0.05.",
        )


def _order(request: SellerRequest, service: TrustService, key: str | None, last_price: int | None) -> Order:
    secret, agent = request.fingerprint(), service.agent
    return Order(
        # The zero byte is part of the digests in stored ledgers.
        digest=for_agent(hashlib.sha256(secret + b"\0").hexdigest(), agent),
        agent=agent,
        jobs=service.jobs,
        seller=request.origin,
        host=urls.host(request.url),
        label=TOOL.name,
        subject=request.endpoint,
        listed_price=last_price,
        idempotency_key=digest_of_key(key, agent),
        secret=secret,
        route=for_agent(request.route, agent),
    )
