"""A dry run: everything that a purchase would meet, found with one unpaid request. It needs no wallet."""

from dataclasses import replace

import httpx

from x402_trust.base.records import Obstacle
from x402_trust.errors import PaymentRequiredError, X402TrustError
from x402_trust.gate.sellers import REPORT_PRICE
from x402_trust.payment import demands, offers, policy
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.offers import Offer
from x402_trust.sellers.result import FetchResult
from x402_trust.sellers.sale import Sale, on_a_long_description

# A dry run lists these and still succeeds. They are not about the request, or they are for a person to settle.
_ONLY_LISTED = ("no_wallet", "insufficient_balance", "clock_skew", "gate_denied", "approval_required")


async def dry_run(sale: Sale) -> FetchResult:
    """The quote with its obstacles. If one of them is in the request or the settings, it is raised with the others."""
    reply = await sale.ask()
    if reply.status != 402:
        return await sale.without_payment(reply)
    if (quote := offers.read_payment_required(reply)) is None:
        raise demands.without_a_quote(reply, sale.role, sale.secrets)

    payer, shown = sale.payer, offers.quote_of(quote, sale.payer.limits)
    found: list[X402TrustError | None] = [payer.why_off()]
    payable: list[Offer] = []
    try:
        payable = offers.payable(quote, payer.limits, versions=(1, 2))
    except PaymentRequiredError as unpayable:
        found.append(unpayable)
    found.append(sale.read(quote, payable[0].accepted if payable else shown.accept or {}))
    warnings = list(filter(None, [on_a_long_description(payable)]))
    if payable:
        offer, refusals = await _of_the_offers(sale, payable)
        shown = offers.quote_of(quote | {"accepts": [offer.accepted]}, payer.limits).model_copy(
            update={"payment_required": shown.payment_required}
        )
        found += refusals
        warnings += offer.warnings
    try:
        policy.Clocks.compare(payer.ledger.time(), reply.time()).check_skew()
    except PaymentRequiredError as skew:
        found.append(skew)

    errors = sorted(filter(None, found), key=lambda error: error.reason in _ONLY_LISTED)
    obstacles = tuple(Obstacle(reason=error.reason, message=error.message, hint=error.hint) for error in errors)
    if errors and errors[0].reason not in _ONLY_LISTED and isinstance(refusal := errors[0], PaymentRequiredError):
        refusal.status, refusal.quote, refusal.obstacles, refusal.warnings = 402, shown, obstacles, tuple(warnings)
        raise refusal
    result = FetchResult(402, httpx.Headers(), b"", quote=shown, input=sale.input)
    return replace(result, obstacles=obstacles, warnings=tuple(warnings))


async def _of_the_offers(sale: Sale, payable: list[Offer]) -> tuple[Offer, list[PaymentRequiredError]]:
    """The offer that would be signed, and what the caps, the gate and a person would say against it."""
    offer, refusals = payable[0], []
    try:
        offer = await sale.consult_the_gate(payable)
        first = 0 if sale.decision is not None else REPORT_PRICE
        refusals += await sale.payer.room.obstacles(sale.order, offer.amount, first, offer.chain)
        if objection := await sale.consent.objection(
            sale.order, sale.request, offer, sale.decision, payee_varies=sale.payee_varies
        ):
            refusals.append(objection)
    except StoreError as error:
        refusals.append(policy.without_ledger(error))
    return offer, sale.options.budget.refusals(offer.amount) + refusals
