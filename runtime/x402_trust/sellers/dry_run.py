"""A dry run: everything that a purchase would meet, found with one unpaid request. It needs no wallet."""

import httpx

from x402_trust.errors import PaymentRequiredError, X402TrustError, with_facts
from x402_trust.gate.sellers import REPORT_PRICE
from x402_trust.http.reply import Reply
from x402_trust.payment import demands, offers, policy
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.method import Offer
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.goods import Goods
from x402_trust.sellers.sale import Sale, on_a_long_description

# A dry run lists these and still succeeds. They are not about the request, or they are for a person to settle.
_ONLY_LISTED = (
    "no_wallet",
    "insufficient_balance",
    "clock_skew",
    "gate_denied",
    "approval_required",
    "job_needs_payment",
)


async def dry_run(sale: Sale) -> Goods | X402TrustError:
    """The quote with its obstacles. If the request or a setting is among them, it is a refusal that lists them all."""
    try:
        reply = await sale.ask()
    except X402TrustError as error:
        return error
    return await (_examine(sale, reply) if reply.status == 402 else sale.without_payment(reply))


async def _examine(sale: Sale, challenge: Reply) -> Goods | X402TrustError:
    if (quote := offers.read_payment_required(challenge)) is None:
        return demands.without_a_quote(challenge, sale.role, sale.secrets)
    methods = sale.payer.methods.values()
    payable, shown = offers.payable(quote, methods), offers.quote_to_show(quote, methods)
    found = [
        sale.payer.why_off(),
        None if payable else offers.unpayable(quote, methods),
        sale.read(quote, shown.accept or {}),
        *Clocks.compare(sale.payer.ledger.time(), challenge.time()).refusals(),
    ]
    warnings = [on_a_long_description(payable)]
    if payable:
        offer, refusals = await _of_the_offers(sale, payable)
        shown = offers.quote_to_show(quote, methods, offer)
        found += refusals
        warnings += offer.warnings

    refusals = sorted(filter(None, found), key=lambda refusal: refusal.reason in _ONLY_LISTED)
    obstacles, noticed = policy.obstacles_in(refusals), tuple(filter(None, warnings))
    if refusals and refusals[0].reason not in _ONLY_LISTED:
        return with_facts(refusals[0], status=402, quote=shown, obstacles=obstacles, warnings=noticed)
    result = FetchResult(402, httpx.Headers(), b"", quote=shown, input=sale.input, obstacles=obstacles)
    return Goods(result).with_warnings(*noticed)


async def _of_the_offers(sale: Sale, payable: list[Offer]) -> tuple[Offer, list[PaymentRequiredError]]:
    """The offer that would be signed, and what the caps, the gate and a person would say against it."""
    payable = sale.wallets.funded_first(payable)
    offer, refusals = payable[0], []
    try:
        offer = await sale.consult_the_gate(payable)
        report = REPORT_PRICE if sale.decision is None else 0
        refusals += await sale.payer.preflight.obstacles(sale.order, offer, report)
        if any(map(sale.wallets.turns_to_another, refusals)):
            return await _of_the_offers(sale, payable)
        if objection := await sale.consent.objection(
            sale.order, sale.request, offer, sale.decision, payee_varies=sale.payee_varies
        ):
            refusals.append(objection)
    except StoreError as error:
        refusals.append(policy.without_ledger(error))
    return offer, sale.options.cap.refusals(offer.amount) + refusals
