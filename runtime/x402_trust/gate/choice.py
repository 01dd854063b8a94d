"""Chooses among the offers of a quote, and decides on the quote as a whole. No I/O."""

import math
from collections.abc import Sequence

from x402_trust.gate import comparison, rules
from x402_trust.gate.rules import GatePolicy
from x402_trust.gate.terms import Terms
from x402_trust.records.reasons import Outcome, Reason, reason, shown
from x402_trust_api.models import TrustReport


def choose(report: TrustReport, offers: Sequence[Terms]) -> int:
    """The index of the cheapest offer that the report confirms or, if it confirms none, of the closest match.

    The policy is ignored here. So even a policy that allows reviews never prefers a cheap, unconfirmed offer to a
    confirmed one. Of offers that are confirmed equally well, one that we have the funds for comes first.
    """

    def rank(index: int) -> tuple[bool, bool, int, bool, float]:
        offer = offers[index]
        found = comparison.compare(report, offer)
        denied = any(one.level == "deny" for one in found)
        amount = math.inf if offer.amount is None else offer.amount
        return bool(offer.unreadable), denied, len(found), offer.lacks_funds, amount

    return min(range(len(offers)), key=rank) if len(offers) > 1 else 0


def decide_for_any_payer(
    report: TrustReport, offers: Sequence[Terms], policy: GatePolicy, now_ms: int
) -> tuple[int, Outcome, list[Reason]]:
    """Choose an offer and decide on it, for a caller who will pay with another x402 client.

    That client might pay a different offer of the quote. So a wrong payee in any offer counts against the whole quote.
    """
    chosen = choose(report, offers)
    outcome, found = rules.decide(report, offers[chosen], policy, now_ms)
    swapped = [
        _swapped(report, index, offer)
        for index, offer in enumerate(offers)
        if index != chosen and any(one.code == "payee_mismatch" for one in comparison.compare(report, offer))
    ]
    if swapped:
        outcome, found = rules.conclude([one for one in found if one.level != "allow"] + swapped, policy)
    return chosen, outcome, found


def differences(report: TrustReport, offers: Sequence[Terms]) -> list[tuple[str, str]]:
    """The quote's terms that differ from the report, as (name, value). A newer report might confirm them.

    The list is empty if one offer matches the report completely and no offer would be denied.
    """
    found = [comparison.compare(report, offer) for offer in offers]
    if not all(found) and not any(one.level == "deny" for reasons in found for one in reasons):
        return []
    return sorted(
        {
            (name, str(getattr(comparison.normal(offer), name)))
            for offer, reasons in zip(offers, found, strict=True)
            for one in reasons
            if (name := comparison.DIFFERENCES.get(one.code))
        }
    )


def _swapped(report: TrustReport, index: int, offer: Terms) -> Reason:
    message = f"The offer accepts[{index}] pays {shown(offer.pay_to)}, which is not the observed payee."
    # This needs only a review, because some honest sellers use a different wallet on each network.
    if any(one.code == "network_mismatch" for one in comparison.compare(report, offer)):
        return reason("other_offer_payee_mismatch", "review", f"{message} It is on another network.")
    return reason("other_offer_payee_mismatch", "deny", message)
