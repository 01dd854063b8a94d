"""Compares an offer's terms with those that the service observed.

A report describes only one offer, even if the seller has several.
"""

from collections.abc import Iterator
from dataclasses import replace

from x402_trust.base import solana
from x402_trust.base.chains import EVM_ADDRESS, caip2
from x402_trust.gate.terms import Terms, units
from x402_trust.methods.addresses import spelling
from x402_trust.records.reasons import Reason, ReasonCode, reason, shown
from x402_trust_api.models import TrustReport

_TERMS = ("pay_to", "amount", "network", "asset", "scheme")

# The findings that a newer report could clear, each with the name of the term that differs.
DIFFERENCES: dict[ReasonCode, str] = {
    "payee_mismatch": "pay_to",
    "payee_on_another_chain": "pay_to",
    "price_above_advertised": "amount",
    "network_mismatch": "network",
    "asset_mismatch": "asset",
    "scheme_mismatch": "scheme",
}


def observed(report: TrustReport) -> Terms:
    advertised = report.advertised
    return Terms(
        pay_to=(report.stats and report.stats.pay_to) or None,
        amount=units(advertised and advertised.amount),
        network=(advertised and advertised.network) or None,
        asset=(advertised and advertised.asset) or None,
        scheme=(advertised and advertised.scheme) or None,
    )


def compare(report: TrustReport, terms: Terms) -> list[Reason]:
    given, seen = normal(terms), normal(observed(report))
    return [
        *_completeness(given),
        *_payee(report, given, seen),
        *_price(report, given),
        *_same("network", given.network, seen.network, "network_mismatch", "network_unconfirmed"),
        *_same("asset", given.asset, seen.asset, "asset_mismatch", "asset_unconfirmed"),
        *_scheme(given, seen),
    ]


def not_compared(report: TrustReport | None, terms: Terms) -> list[str]:
    """The names of the terms that the caller did not give, or that the report does not have."""
    if report is None:
        return list(_TERMS)
    given, seen = normal(terms), normal(observed(report))
    missing = {name for name in _TERMS if getattr(given, name) is None}
    missing |= {name for name in ("network", "asset", "scheme") if getattr(seen, name) is None}
    if _highest_price(report) is None:
        missing.add("amount")
    if any(found.code == "payee_unconfirmed" for found in _payee(report, given, seen)):
        missing.add("pay_to")
    return [name for name in _TERMS if name in missing]


def normal(terms: Terms) -> Terms:
    """Normalise the addresses and the network, so that terms which mean the same are equal."""
    return replace(
        terms,
        pay_to=terms.pay_to and spelling(terms.pay_to),
        network=terms.network and caip2(terms.network),
        asset=terms.asset and spelling(terms.asset),
    )


def _completeness(given: Terms) -> Iterator[Reason]:
    if given.unreadable:
        yield reason("unreadable_offer", "review", f"The offer lacks a valid {', '.join(given.unreadable)}.")


def _payee(report: TrustReport, given: Terms, seen: Terms) -> Iterator[Reason]:
    if given.pay_to is None or given.pay_to == seen.pay_to:
        return
    stats = report.stats
    varies = stats and stats.pay_to_varies
    if varies and given.pay_to in map(spelling, stats.pay_to_distinct30d or ()):
        return
    message = f"The payee is {shown(given.pay_to)}, and the observed one is {shown(seen.pay_to)}."
    if seen.pay_to is None:
        yield _unconfirmed("payee_unconfirmed", "payee")
    elif _on_different_kinds_of_chain(given, seen):
        yield reason("payee_unconfirmed", "review", f"{message} They are on different kinds of chain.")
    elif varies:
        yield reason("payee_varies", "review", f"{message} This endpoint's payees vary by design.")
    elif _keeps_the_observed_offer(given, seen):
        # An honest seller may have a wallet for each chain, but a hijacker may also keep the old offer as a decoy. We
        # cannot tell which this is.
        kept = f"The quote still pays that one on {shown(seen.network)}. Nothing confirms that both are the seller's."
        yield reason("payee_on_another_chain", "review", f"{message} {kept}")
    else:
        yield reason("payee_mismatch", "deny", message)


def _keeps_the_observed_offer(given: Terms, seen: Terms) -> bool:
    """Whether the offer is on another chain than the report's, in a quote that still has the report's offer."""
    kept = {(other.network, other.pay_to) for other in map(normal, given.beside) if not other.unreadable}
    return given.network != seen.network and (seen.network, seen.pay_to) in kept


def _on_different_kinds_of_chain(given: Terms, seen: Terms) -> bool:
    kinds = {_kind_of_chain(given), _kind_of_chain(seen)}
    return len(kinds) == 2 and None not in kinds


def _kind_of_chain(terms: Terms) -> str | None:
    """The CAIP-2 namespace of the payee's chain, such as `eip155` or `solana`.

    An EVM address counts as `eip155` whatever network the offer names, so a made-up network cannot excuse a wrong
    payee.
    """
    if EVM_ADDRESS.fullmatch(terms.pay_to or ""):
        return "eip155"
    if terms.network and ":" in terms.network:
        return terms.network.partition(":")[0]
    return "solana" if solana.ADDRESS.fullmatch(terms.pay_to or "") else None


def _price(report: TrustReport, given: Terms) -> Iterator[Reason]:
    if given.amount is None:
        return
    if (highest := _highest_price(report)) is None:
        yield _unconfirmed("price_unconfirmed", "price")
    elif given.amount > highest:
        message = (
            f"The {'maximum' if given.by_usage else 'price'} is {given.amount} units, above the advertised {highest}."
        )
        yield reason("price_above_advertised", "review", message)


def _highest_price(report: TrustReport) -> int | None:
    span = report.advertised and report.advertised.amount_range30d
    return units(span.max_units) if span else observed(report).amount


def _same(
    name: str, given: str | None, seen: str | None, mismatch: ReasonCode, unconfirmed: ReasonCode
) -> Iterator[Reason]:
    if given is None or given == seen:
        return
    if seen is None:
        yield _unconfirmed(unconfirmed, name)
    else:
        yield reason(mismatch, "review", f"The {name} is {shown(given)}, and the advertised one is {shown(seen)}.")


def _scheme(given: Terms, seen: Terms) -> Iterator[Reason]:
    # Real reports often name no scheme. The scheme `exact` is accepted anyway, because it can take only the stated
    # price. If we sign the payment ourselves, that holds for every scheme that we pay. We may then also take a lower
    # ceiling in another scheme than the report's, as long as the payee still offers that one too.
    is_ours = given.our_schemes and (seen.scheme is None or seen.scheme in given.our_schemes)
    if (given.scheme, seen.scheme) != ("exact", None) and not is_ours:
        yield from _same("scheme", given.scheme, seen.scheme, "scheme_mismatch", "scheme_unconfirmed")
    # Reports never name a transfer method. Each scheme other than `exact` has a transfer method of its own, so
    # confirming the scheme confirms the method too.
    if given.scheme in (None, "exact") and given.transfer_method not in (None, "eip3009"):
        message = f"The offer is paid by {shown(given.transfer_method)}, not EIP-3009, which no report can confirm."
        yield reason("transfer_method_unconfirmed", "review", message)


def _unconfirmed(code: ReasonCode, term: str) -> Reason:
    return reason(code, "review", f"The report has no {term} to compare with.")
