"""One fetch. The MCP tool, both clients, the httpx transport and the command all call this code."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace

from x402_trust.base import parsers, urls
from x402_trust.caps.call import CallCap
from x402_trust.errors import PaymentRequiredError, SettingsError, X402TrustError, with_facts
from x402_trust.gate.rules import GatePolicy, default_policy
from x402_trust.gate.sellers import SellerGate
from x402_trust.http.transport import Transport
from x402_trust.payment.ledger import Search, StoreError
from x402_trust.payment.order import Order, digest_of_key, for_agent
from x402_trust.payment.outcome import Outcome
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers import fields, goods
from x402_trust.sellers.consent import Approver, Consent, may_ask_in_the_call
from x402_trust.sellers.dry_run import dry_run
from x402_trust.sellers.request import TOOL, Body, Files, Headers, SellerRequest, build
from x402_trust.sellers.sale import Options, Sale
from x402_trust.service.calls import TrustService
from x402_trust.service.request import invalid, validate
from x402_trust.settings import FetchLimits
from x402_trust.store import answers, payments


@dataclass(frozen=True, kw_only=True)
class Fetch:
    request: SellerRequest
    # The call's own cap, which can only lower the one in the settings.
    cap: int | None = None
    dry_run: bool = False
    unchecked: bool = False
    idempotency_key: str | None = None
    policy: GatePolicy | None = None
    approver: Approver | None = None
    # Recorded as who approved: "callback", "terminal" or "elicitation".
    asked_by: str = "callback"
    # The deadline for one request, if the caller's is longer than X402_TIMEOUT_MS.
    seconds: float = 0


def describe(
    url: str,
    method: str | None = None,
    headers: Headers | None = None,
    body: Body | None = None,
    max_usd: object = None,
    *,
    files: Files | None = None,
    **switches: object,
) -> Fetch:
    """Check the tool's arguments, and build a `Fetch` from them."""
    valid = validate(TOOL, {"url": url, "method": method, **switches})
    try:
        cap = None if max_usd is None else parsers.units(max_usd)
    except ValueError as error:
        raise invalid(TOOL, f"max_usd {error}") from None
    return Fetch(request=build(valid.pop("url"), valid.pop("method", None), headers, body, files), cap=cap, **valid)


class Sellers:
    def __init__(self, service: TrustService, transport: Transport, gate: SellerGate) -> None:
        self._service = service
        self._settings = service.settings
        self._transport = transport
        self._gate = gate

    async def fetch(self, call: Fetch) -> FetchResult:
        return (await self.outcome_of(call)).result()

    async def outcome_of(self, call: Fetch) -> Outcome[FetchResult]:
        """Run the fetch. If a person has to approve, we ask between two attempts, so that no lock or money is held."""
        sale = self._sale(call)
        if call.dry_run:
            return Outcome(self._completed(sale, await dry_run(sale)))
        outcome = await self._attempt(sale)
        refusal = outcome.value if isinstance(outcome.value, PaymentRequiredError) else None
        if not (call.approver and refusal and refusal.approval and may_ask_in_the_call(refusal.approval)):
            return outcome

        # An identical call may be approved and paid while this one waits. The two then share that payment.
        newest = await self._service.database.read(payments.newest_signed_id)
        question = fields.with_values(refusal.approval, call.request)
        if final := await sale.consent.ask(call.approver, call.asked_by, question, refusal):
            return Outcome(final)
        if question.payee_varies:
            sale.keep_the_quote()
        else:
            # Ask the seller for a new quote. If its terms have changed, the approval does not cover them.
            sale = replace(self._sale(call), options=sale.options, check_usd=sale.check_usd)
        sale.order = replace(sale.order, shares_after=newest)
        return await self._attempt(sale)

    async def keep(self, request: SellerRequest, result: FetchResult) -> int | None:
        """Save a free answer, so that it can be read in parts."""
        order, answer = _order(request, self._service.agent, None, None), goods.free_to_save(result, request.secrets)
        return await answers.save_free(self._service.database, self._settings.api_base, order, answer)

    async def _attempt(self, sale: Sale) -> Outcome[FetchResult]:
        # Each call asks the seller and is judged by itself. Identical calls still share a payment through the ledger.
        outcome, _ = await self._service.payer.buy(sale, sale.options.cap, together=False)
        value = self._completed(sale, outcome.value)
        if isinstance(value, PaymentRequiredError):
            await sale.consent.record_refusal(sale.order, sale.request.method, value, outcome.released)
        elif isinstance(value, FetchResult) and value.status_code >= 400:
            value = replace(value, warnings=(*value.warnings, *await self._on_an_earlier_try(sale.order)))
        return replace(outcome, value=value)

    def _completed(self, sale: Sale, value: FetchResult | X402TrustError) -> FetchResult | X402TrustError:
        """Add what the sale has found out, such as the gate's decision, to the result or the error."""
        if isinstance(value, PaymentRequiredError):
            return with_facts(value, decision=sale.decision, input=sale.input, check_usd=sale.check_usd)
        if isinstance(value, X402TrustError):
            response = sale.failed_reply()
            hint = " ".join(filter(None, [sale.why_it_may_have_refused(), value.hint]))
            return with_facts(value, hint=hint, response=response and replace(response, _origin=sale.request.origin))
        return replace(
            value,
            warnings=(*(sale.decision.warnings if sale.decision is not None else ()), *value.warnings),
            decision=sale.decision,
            check_usd=sale.check_usd,
            sandbox=self._service.sandbox,
            _origin=sale.request.origin,
        )

    async def _on_an_earlier_try(self, order: Order) -> list[str]:
        """Warn if an earlier try of this call sent a payment. A plain 4xx to the repeat would otherwise hide that."""
        database, wallet = self._service.database, self._service.payer.wallet
        with suppress(StoreError):
            search = Search(order, wallet, int(database.time()), None, None)
            entry = (await database.read(payments.find_reusable, search)).entry if wallet else None
            if entry and entry.state != "reserved":
                return [f"An earlier try of this call sent payment {entry.id}, and has no answer. `spend` shows it."]
        return []

    def _sale(self, call: Fetch) -> Sale:
        limits, payer = self._limits(), self._service.payer
        lowered = call.cap is not None and call.cap < limits.per_call
        options = Options(
            cap=CallCap(call.cap or 0, "max_usd") if lowered else CallCap(limits.per_call, "X402_FETCH_MAX_USD"),
            for_reports=None if call.dry_run else CallCap(payer.limits.per_call),
            policy=call.policy or default_policy(self._settings),
            seconds=max(self._settings.timeout_ms / 1000, call.seconds),
            unchecked=call.unchecked,
        )
        last_price = payer.last_prices.get(call.request.origin)
        order = _order(call.request, self._service.agent, call.idempotency_key, last_price)
        consent = Consent(self._service.database, payer.wallet, limits.ask_above, can_ask=call.approver is not None)
        return Sale(call.request, order, options, limits, self._transport, payer, self._gate, consent)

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


def _order(request: SellerRequest, agent: str | None, key: str | None, last_price: int | None) -> Order:
    secret = request.fingerprint()
    return Order(
        # The zero byte is part of the digests in stored ledgers.
        digest=for_agent(hashlib.sha256(secret + b"\0").hexdigest(), agent),
        agent=agent,
        seller=request.origin,
        host=urls.host(request.url),
        label=TOOL.name,
        subject=request.endpoint,
        listed_price=last_price,
        idempotency_key=digest_of_key(key, agent),
        secret=secret,
    )
