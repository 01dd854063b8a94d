"""The gate's decision, as a pure function of the report, the terms, the policy and the time.

Each rule yields its findings, and the most serious finding decides. Anything that cannot be read is a finding too.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from x402_trust.errors import SettingsError
from x402_trust.gate import comparison
from x402_trust.gate.terms import Terms
from x402_trust.records.reasons import NEEDS_THE_OWNER, Outcome, Reason, ReasonCode, reason, shown
from x402_trust.settings import Settings
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import ENUMS

_VERDICTS: dict[str, tuple[ReasonCode, Outcome, str]] = {
    "avoid": ("verdict_avoid", "deny", "The service says to avoid this endpoint."),
    "not-payable": ("verdict_not_payable", "deny", "The service found that this endpoint cannot be paid."),
    "caution": ("verdict_caution", "review", "The service advises caution."),
    "parameterize": (
        "verdict_parameterize",
        "review",
        "The service knows only this endpoint's template, and has not judged a single item of it.",
    ),
    "unverified": ("verdict_unverified", "review", "The service has not been able to verify this endpoint."),
    "free": (
        "verdict_free",
        "review",
        "The endpoint is known to answer for free, so there is no payment to vouch for.",
    ),
}
# In real reports, the last probe can be nine hours old. After two days we assume that the service has stopped probing.
_MAX_PROBE_AGE_SECONDS = 48 * 3600
# A report may be dated this far ahead of our clock before its age counts as unknown.
_CLOCK_SLACK_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class GatePolicy:
    """The gate's policy. A score below `min_score` is denied, and a report older than `max_age_seconds` needs review.

    `on_review` is the decision to give in place of a review. Even with "allow", nothing is allowed without a verified
    report.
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


def default_policy(settings: Settings) -> GatePolicy:
    """The policy from the settings, for callers that pass no policy of their own."""
    return GatePolicy(**settings._gate)


def decide(report: TrustReport, terms: Terms, policy: GatePolicy, now_ms: int) -> tuple[Outcome, list[Reason]]:
    """The decision on a verified report, and its reasons with the most serious first."""
    found = [
        *_verdict(report, terms),
        *_flags(report),
        *_score(report, policy),
        *_age(report, policy, now_ms),
        *_observations(report, now_ms),
        *comparison.compare(report, terms),
    ]
    if found:
        return conclude(found, policy)
    given = "no terms were given to compare" if terms == Terms() else "the terms that were compared match"
    message = f"The verdict is proceed, and {given}."
    if terms.by_usage:
        message += " The seller charges by usage, and the amount is its maximum."
    if left_out := comparison.not_compared(report, terms):
        message += f" Not compared: {', '.join(left_out)}."
    return "allow", [reason("proceed", "allow", message)]


def conclude(found: list[Reason], policy: GatePolicy) -> tuple[Outcome, list[Reason]]:
    """The decision that follows from one or more findings, and those findings with the most serious first."""
    ordered = sorted(found, key=lambda one: one.level != "deny")
    if ordered[0].level == "deny":
        return "deny", ordered
    needs_the_owner = policy.on_review == "allow" and any(one.code == NEEDS_THE_OWNER for one in found)
    return "review" if needs_the_owner else policy.on_review, ordered


def decide_without_report(code: ReasonCode, message: str, policy: GatePolicy) -> tuple[Outcome, list[Reason]]:
    return "deny" if policy.on_review == "deny" else "review", [reason(code, "review", message)]


def age_seconds(report: TrustReport, now_ms: int) -> int | None:
    """The report's age by its own signed date, so that an old report which is sent again still counts as old."""
    if report.generated_at is None or report.generated_at > now_ms + _CLOCK_SLACK_SECONDS * 1000:
        return None
    return max(0, now_ms - report.generated_at) // 1000


def _probe_age_seconds(report: TrustReport, now_ms: int) -> int | None:
    """How long ago the service last probed the endpoint. If the report's date and age disagree, the older counts."""
    if (freshness := report.freshness) is None:
        return None
    by_date = None if freshness.probed_at_ts is None else (now_ms - freshness.probed_at_ts) // 1000
    if ages := [age for age in (by_date, freshness.age_seconds) if age is not None]:
        return max(0, *ages)
    return age_seconds(report, now_ms) if freshness.live else None


def _verdict(report: TrustReport, terms: Terms) -> Iterator[Reason]:
    verdict = report.recommendation
    if verdict == "free" and terms != Terms():
        yield reason("free_endpoint_asks_payment", "review", "The endpoint is known as free, and now asks for payment.")
    elif verdict in _VERDICTS:
        yield reason(*_VERDICTS[verdict])
    elif verdict != "proceed":
        yield reason("unknown_verdict", "review", f"The verdict {shown(verdict)} is not one that this client knows.")


def _flags(report: TrustReport) -> Iterator[Reason]:
    if report.flags_detailed is None:
        yield reason("unknown_flags", "review", "The report's flags cannot be read.")
    for flag in report.flags_detailed or ():
        if str(flag.severity).lower() == "error":
            yield reason("error_flag", "deny", f"The report has the error flag {shown(flag.code)}.")
        elif flag.severity not in ENUMS["severity"]:
            yield reason("unknown_flags", "review", f"The flag {shown(flag.code)} has an unknown severity.")


def _score(report: TrustReport, policy: GatePolicy) -> Iterator[Reason]:
    if not policy.min_score:
        return
    if report.score is None:
        yield reason("no_score", "review", "The report has no score to compare with the minimum.")
    elif not report.score >= policy.min_score:
        yield reason("low_score", "deny", f"The score, {report.score:g}, is below the minimum of {policy.min_score:g}.")


def _age(report: TrustReport, policy: GatePolicy, now_ms: int) -> Iterator[Reason]:
    age = age_seconds(report, now_ms)
    if age is None:
        yield reason("unknown_age", "review", "The report has no date, or one ahead of this machine's clock.")
    elif age > policy.max_age_seconds:
        yield reason("stale_report", "review", f"The report is {age} s old; the limit is {policy.max_age_seconds} s.")


def _observations(report: TrustReport, now_ms: int) -> Iterator[Reason]:
    """Findings about old observations. Even a new report can be based on a probe from long ago."""
    age = _probe_age_seconds(report, now_ms)
    if age is None:
        yield reason("stale_probe", "review", "The report does not say when the endpoint was last probed.")
    elif age > _MAX_PROBE_AGE_SECONDS:
        yield reason("stale_probe", "review", f"The service last probed this endpoint {age // 86_400} days ago.")
    if report.stats and report.stats.pay_to_stale:
        yield reason("stale_payee", "review", "The service has not seen this endpoint's payee lately.")
