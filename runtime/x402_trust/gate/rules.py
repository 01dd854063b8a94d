"""The gate's decision: one pure function of report, terms, policy and time.

Each rule yields what it finds, and the gravest finding decides. Whatever cannot be read counts against allowing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from x402_trust.base.chains import CHAINS, EVM_ADDRESS
from x402_trust.base.records import Record
from x402_trust.base.text import plain
from x402_trust.errors import SettingsError
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import ENUMS

Outcome = Literal["allow", "review", "deny"]

_VERDICTS: dict[str, tuple[Outcome, str]] = {
    "avoid": ("deny", "The service says to avoid this endpoint."),
    "not-payable": ("deny", "The service found that this endpoint cannot be paid."),
    "caution": ("review", "The service advises caution."),
    "parameterize": ("review", "The URL is a template: its placeholders need values before it can be judged."),
    "unverified": ("review", "The service has not been able to verify this endpoint."),
    "free": ("review", "The endpoint is known to answer for free, so there is no payment to vouch for."),
}
# The names that x402 version 1 gave to networks.
_NETWORKS = {
    **{chain.name.lower().replace(" ", "-"): chain.network for chain in CHAINS.values()},
    "solana": "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp",
    "solana-devnet": "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1",
}
# A report may be dated this far ahead of our clock before its age counts as unknown.
_CLOCK_SLACK_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class GatePolicy:
    """A score below `min_score` is denied, and a report older than `max_age_seconds` needs review.

    `on_review` is what a review becomes. Even "allow" never allows without a verified report.
    """

    min_score: float | None = None
    max_age_seconds: int = 3600
    on_review: Outcome = "review"

    def __post_init__(self) -> None:
        if self.on_review not in ("allow", "review", "deny"):
            fault = "on_review must be allow, review or deny"
        elif self.min_score is not None and not 0 <= self.min_score <= 100:
            fault = "min_score must be from 0 to 100"
        elif not self.max_age_seconds > 0:
            fault = "max_age_seconds must be above 0"
        else:
            return
        raise SettingsError("invalid_settings", f"The gate's {fault}.", "Correct the policy.")


@dataclass(frozen=True)
class Terms:
    """What an endpoint asks for. A term that is None was not given, and is not checked."""

    pay_to: str | None = None
    amount: int | None = None
    network: str | None = None
    asset: str | None = None


class Reason(Record):
    """One finding. `code` is stable, and `level` is what this finding alone would decide."""

    code: str
    level: Outcome
    message: str


def decide(report: TrustReport, terms: Terms, policy: GatePolicy, now_ms: int) -> tuple[Outcome, list[Reason]]:
    """The decision on a verified report, with its reasons, gravest first."""
    found = [
        *_verdict(report, terms),
        *_flags(report),
        *_score(report, policy),
        *_age(report, policy, now_ms),
        *_payee(report, terms),
        *_price(report, terms),
        *_currency(report, terms),
    ]
    if not found:
        given = "every given term matches" if terms != Terms() else "no terms were given to compare"
        return "allow", [_reason("proceed", "allow", f"The verdict is proceed, and {given}.")]
    found.sort(key=lambda reason: reason.level != "deny")
    return "deny" if found[0].level == "deny" else policy.on_review, found


def decide_without_report(code: str, message: str, policy: GatePolicy) -> tuple[Outcome, list[Reason]]:
    return "deny" if policy.on_review == "deny" else "review", [_reason(code, "review", message)]


def age_seconds(report: TrustReport, now_ms: int) -> int | None:
    """By the signed time, so that an old report that is replayed is still old."""
    if report.generated_at is None or report.generated_at > now_ms + _CLOCK_SLACK_SECONDS * 1000:
        return None
    return max(0, now_ms - report.generated_at) // 1000


def _verdict(report: TrustReport, terms: Terms) -> Iterator[Reason]:
    verdict = report.recommendation
    if verdict == "free" and terms != Terms():
        yield _reason(
            "free_endpoint_asks_payment", "review", "The endpoint is known as free, and now asks for payment."
        )
    elif verdict in _VERDICTS:
        yield _reason(f"verdict_{verdict.replace('-', '_')}", *_VERDICTS[verdict])
    elif verdict != "proceed":
        yield _reason("unknown_verdict", "review", f"The verdict {_shown(verdict)} is not one that this client knows.")


def _flags(report: TrustReport) -> Iterator[Reason]:
    if report.flags_detailed is None:
        yield _reason("unknown_flags", "review", "The report's flags cannot be read.")
    for flag in report.flags_detailed or ():
        if str(flag.severity).lower() == "error":
            yield _reason("error_flag", "deny", f"The report has the error flag {_shown(flag.code)}.")
        elif flag.severity not in ENUMS["severity"]:
            yield _reason("unknown_flags", "review", f"The flag {_shown(flag.code)} has an unknown severity.")


def _score(report: TrustReport, policy: GatePolicy) -> Iterator[Reason]:
    if not policy.min_score:
        return
    if report.score is None:
        yield _reason("no_score", "review", "The report has no score to compare with the minimum.")
    elif not report.score >= policy.min_score:
        yield _reason(
            "low_score", "deny", f"The score, {report.score:g}, is below the minimum of {policy.min_score:g}."
        )


def _age(report: TrustReport, policy: GatePolicy, now_ms: int) -> Iterator[Reason]:
    age = age_seconds(report, now_ms)
    if age is None:
        yield _reason("unknown_age", "review", "The report has no date, or one ahead of this machine's clock.")
    elif age > policy.max_age_seconds:
        yield _reason("stale_report", "review", f"The report is {age} s old; the limit is {policy.max_age_seconds} s.")


def _payee(report: TrustReport, terms: Terms) -> Iterator[Reason]:
    if terms.pay_to is None:
        return
    observed = report.stats and report.stats.pay_to
    if not observed:
        yield _unconfirmed("payee")
    elif _address(observed) != _address(terms.pay_to):
        message = f"The payee is {_shown(terms.pay_to)}, and the observed one is {_shown(observed)}."
        if report.stats.pay_to_varies:
            yield _reason("payee_varies", "review", f"{message} This endpoint's payees vary by design.")
        else:
            yield _reason("payee_mismatch", "deny", message)


def _price(report: TrustReport, terms: Terms) -> Iterator[Reason]:
    if terms.amount is None:
        return
    advertised = report.advertised
    highest = advertised and (advertised.amount_range30d.max_units if advertised.amount_range30d else advertised.amount)
    if not highest or not re.fullmatch(r"[0-9]{1,78}", highest):
        yield _unconfirmed("price")
    elif terms.amount > int(highest):
        message = f"The price is {terms.amount} units, above the advertised {highest}."
        yield _reason("price_above_advertised", "review", message)


def _currency(report: TrustReport, terms: Terms) -> Iterator[Reason]:
    for name, same in (("network", _network), ("asset", _address)):
        given, observed = getattr(terms, name), getattr(report.advertised, name, None)
        if given is None:
            continue
        if not observed:
            yield _unconfirmed(name)
        elif same(given) != same(observed):
            message = f"The {name} is {_shown(given)}, and the advertised one is {_shown(observed)}."
            yield _reason(f"{name}_mismatch", "review", message)


def _address(text: str) -> str:
    """Letter case is a checksum in an EVM address, and part of the address on Solana."""
    return text.lower() if EVM_ADDRESS.fullmatch(text.lower()) else text


def _network(text: str) -> str:
    namespace, colon, reference = text.partition(":")
    return f"{namespace.lower()}:{reference}" if colon else _NETWORKS.get(text.lower(), text.lower())


def _unconfirmed(term: str) -> Reason:
    return _reason(f"{term}_unconfirmed", "review", f"The report has no {term} to compare with.")


def _reason(code: str, level: Outcome, message: str) -> Reason:
    return Reason(code=code, level=level, message=message)


def _shown(text: str | None) -> str:
    return repr(plain(str(text), 70))
