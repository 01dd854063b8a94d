"""One check: get the verified report on an endpoint, and decide. The service never sees the URL's query."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from x402_trust.base import solana, urls
from x402_trust.base.chains import CHAINS
from x402_trust.base.money import usd
from x402_trust.base.text import plain
from x402_trust.errors import X402TrustError
from x402_trust.gate import choice, comparison, denials, rules, terms
from x402_trust.gate.experience import stricter, with_experience
from x402_trust.gate.lookup import Lookup, look_up
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.methods.addresses import spelling
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.offers import payable, unpayable
from x402_trust.payment.order import DecisionRecord
from x402_trust.payment.policy import OR_WITH_ANOTHER_WALLET
from x402_trust.records.calls import Result
from x402_trust.records.decision import Decision, OtherOffer, SellerTerms
from x402_trust.records.reasons import Reason, ReasonCode, reason
from x402_trust.service.calls import TrustService
from x402_trust.service.request import SCORE, invalid, validate
from x402_trust.store import decisions
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import LOCAL_TOOLS

_TOOL = LOCAL_TOOLS["x402_check"]


async def check(service: TrustService, arguments: Mapping[str, object], policy: GatePolicy) -> Decision:
    # A quote may be bytes or a mapping. The tool's schema allows neither, so the quote is checked separately.
    quote = arguments.get("quote")
    valid = validate(_TOOL, {**arguments, "quote": None})
    offers = _offers(valid, quote)
    try:
        url = urls.parse(urls.without_query(valid["resource"].strip()), credentials=True)
        resource = urls.without_secrets(url)
    except ValueError as error:
        raise invalid(_TOOL, f"resource {error}") from None
    if urls.is_private(url):
        facts = {"resource": resource, "sandbox": service.sandbox}
        return _without_report("private_address", "The host is private, so it was not looked up.", policy, facts)

    decision = await _by_report(
        service, resource, offers, policy, fresh=bool(valid.get("fresh")), quoted=quote is not None
    )
    if quote is not None and (warning := _why_we_could_not_pay(service, quote, decision.offer_index)):
        decision = decision.model_copy(update={"warnings": [*decision.warnings, warning]})
    with suppress(StoreError):
        decision = await with_experience(service, decision, resource, policy)
    if decision.report is not None:
        decision = stricter(decision, await _freeze(service), policy)
    if wallet := service.payer.wallet:
        with suppress(StoreError):
            record = DecisionRecord(decision.resource, None, decision.to_json())
            await service.database.write_unsynced(decisions.insert, wallet, service.agent, record)
    return decision


async def _by_report(
    service: TrustService, resource: str, offers: Sequence[Terms], policy: GatePolicy, *, fresh: bool, quoted: bool
) -> Decision:
    """Decide by the report. A denial of another spelling of the URL still denies, but that report can never allow."""
    denial = await denials.find(service, resource, offers, policy, {})

    async def judge(url: str) -> Decision:
        async def get_report(anew: bool) -> Result[TrustReport]:
            return await service.call(SCORE, {"resource": url, "fresh": fresh or anew})

        found = await look_up(service, url, offers, policy, get_report)
        if not found.is_verified and denial and denial.resource == url and denial.is_recent:
            # An outage of the service must not soften a denial into a review.
            found = Lookup(denial.report, found.error)
        facts = {"resource": url, "sandbox": service.sandbox}
        return decide(found, offers, policy, facts, service.now_ms(), quoted=quoted)

    if denial is None or denial.resource == resource:
        return await judge(resource)
    if (of_the_other := await judge(denial.resource)).reasons[0].level == "deny":
        return of_the_other
    decision = await judge(resource)
    return decision.model_copy(update={"cost_usd": decision.cost_usd + of_the_other.cost_usd})


async def _freeze(service: TrustService) -> list[Reason]:
    """A freeze makes a check deny, because the caller may pay with a wallet of its own, as it does under `guard`."""
    try:
        refusal = await service.payer.ledger.refusal_if_frozen(service.payer.wallet, service.agent)
    except StoreError as error:
        return [reason("frozen", "deny", f"It is not known whether payments are frozen. {error}")]
    return [reason("frozen", "deny", str(refusal))] if refusal else []


def _why_we_could_not_pay(service: TrustService, quote: object, judged: int | None) -> str | None:
    """A warning if `fetch` could not pay the judged offer. It is no denial, because the caller may pay another way."""
    document, methods = dict(terms.document_of(quote)), service.payer.methods.values()
    if not (ours := [offer.accepted for offer in payable(document, methods)]):
        return f"`fetch` cannot pay this quote. {unpayable(document, methods).message}"
    if judged is None or document["accepts"][judged] in ours:
        return None
    return f"`fetch` cannot pay the offer that was judged, accepts[{judged}], and would take another."


def decide(
    found: Lookup, offers: Sequence[Terms], policy: GatePolicy, facts: dict[str, Any], now: int, *, quoted: bool = False
) -> Decision:
    facts = facts | _lookup_facts(found)
    if found.error and not found.result:
        return _without_report("no_report", f"There is no verified report. {_explained(found.error)}", policy, facts)
    if not found.result or not found.result.verification.verified:
        return _without_report("no_report", "The report failed verification.", policy, facts)
    return _judge(found.result.data, offers, policy, facts, now, quoted=quoted)


def without_lookup(reasons: list[Reason], offer: Terms, facts: dict[str, Any]) -> Decision:
    """The decision for a purchase that needs no report."""
    return Decision(decision="allow", reasons=reasons, offer=SellerTerms(**_described(offer, None)), **facts)


def _offers(valid: Mapping[str, Any], quote: object) -> list[Terms]:
    try:
        given = terms.from_arguments(valid)
        if quote is not None and given != Terms():
            raise ValueError("give either quote or pay_to, amount, network and asset, not both")
        return [given] if quote is None else terms.from_quote(quote)
    except ValueError as error:
        raise invalid(_TOOL, str(error)) from None


def _lookup_facts(found: Lookup) -> dict[str, Any]:
    """The fields of a decision that say where the report came from and what it cost."""
    facts: dict[str, Any] = {}
    if result := found.result:
        facts = {name: getattr(result, name) for name in ("cached", "saved_id", "payment", "verification", "warnings")}
        facts["cost_usd"] = usd(result.cost)
    if error := found.error:
        paid = error.payment.amount if error.payment and error.payment.state != "void" else 0
        facts["error"] = error.to_json() | {"hint": _hint(error)}
        facts |= {"payment": error.payment, "cost_usd": usd(paid or 0)}
    if result and error:
        warning = f"The saved report decides, as a fresh one could not be had. {_explained(error)}"
        facts["warnings"] = [*result.warnings, warning]
    return facts


def _hint(error: X402TrustError) -> str:
    """Some hints suggest the `payment` argument, but a check has no such argument."""
    return error.hint.replace(OR_WITH_ANOTHER_WALLET, ", so that the report can be bought")


def _explained(error: X402TrustError) -> str:
    return f"{error.message} {_hint(error)}"


def _without_report(code: ReasonCode, message: str, policy: GatePolicy, facts: dict[str, Any]) -> Decision:
    outcome, reasons = rules.decide_without_report(code, message, policy)
    return Decision(decision=outcome, reasons=reasons, not_compared=comparison.not_compared(None, Terms()), **facts)


def _judge(
    report: TrustReport, offers: Sequence[Terms], policy: GatePolicy, facts: dict[str, Any], now: int, *, quoted: bool
) -> Decision:
    chosen, outcome, reasons = choice.decide_for_any_payer(report, offers, policy, now)
    others = []
    for index, offer in enumerate(offers):
        if index != chosen:
            alone, why = rules.decide(report, offer, policy, now)
            codes = [found.code for found in why]
            others.append(OtherOffer(index=index, decision=alone, reasons=codes, **_described(offer, report)))
    seen = comparison.observed(report)
    return Decision(
        decision=outcome,
        reasons=reasons,
        offer=SellerTerms(**_described(offers[chosen], report)) if offers[chosen] != Terms() else None,
        offer_index=chosen if quoted else None,
        other_offers=others,
        observed=SellerTerms(**_described(seen, report)) if seen != Terms() else None,
        not_compared=comparison.not_compared(report, offers[chosen]),
        recommendation=report.recommendation,
        score=report.score,
        grade=report.grade,
        report_age_seconds=rules.age_seconds(report, now),
        probed_at=report.freshness.probed_at_ts if report.freshness else None,
        better_alternative=report.better_alternative,
        report=report,
        **facts,
    )


def _described(offer: Terms, report: TrustReport | None) -> dict[str, Any]:
    texts = {name: getattr(offer, name) for name in ("pay_to", "network", "asset", "scheme")}
    return {
        **{name: text and plain(text, 128) for name, text in texts.items()},
        "amount": None if offer.amount is None else str(offer.amount),
        "amount_usd": _dollars(offer, report),
    }


def _dollars(offer: Terms, report: TrustReport | None) -> Decimal | None:
    """The price in dollars. It is known for USDC, and for an asset whose dollar value the report gives."""
    if offer.amount is None:
        return None
    given, seen = comparison.normal(offer), comparison.normal(comparison.observed(report) if report else Terms())
    currency = (given.network or seen.network, given.asset or seen.asset)
    if currency in {(solana.NETWORK, solana.USDC), *((c.network, spelling(c.usdc)) for c in CHAINS.values())}:
        return usd(offer.amount)
    value = report and report.advertised and report.advertised.amount_usd
    if currency == (seen.network, seen.asset) and value and seen.amount:
        return Decimal(str(value)) * offer.amount / seen.amount
    return None
