"""What the gate can find. The codes are stable, as programs act on them and store them."""

from typing import Literal

from pydantic import SkipValidation

from x402_trust.base.text import plain
from x402_trust.records.calls import Record

Outcome = Literal["allow", "review", "deny"]

ReasonCode = Literal[
    "proceed",
    # There is no report.
    "no_report",
    "private_address",
    # The report itself.
    "verdict_avoid",
    "verdict_not_payable",
    "verdict_caution",
    "verdict_parameterize",
    "verdict_unverified",
    "verdict_free",
    "free_endpoint_asks_payment",
    "unknown_verdict",
    "error_flag",
    "unknown_flags",
    "low_score",
    "no_score",
    "stale_report",
    "unknown_age",
    "stale_probe",
    "stale_payee",
    # The offer, against the report.
    "payee_mismatch",
    "payee_varies",
    "payee_unconfirmed",
    "price_above_advertised",
    "price_unconfirmed",
    "network_mismatch",
    "network_unconfirmed",
    "asset_mismatch",
    "asset_unconfirmed",
    "scheme_mismatch",
    "scheme_unconfirmed",
    "transfer_method_unconfirmed",
    "unreadable_offer",
    "other_offer_payee_mismatch",
    # From our own ledger.
    "undelivered",
    "frozen",
    # Only for a purchase that we make ourselves.
    "trusted_origin",
    "payee_changed",
    "payee_on_another_chain",
    "above_ask_price",
]

# Only the owner's `approve` command lifts this review. No policy, callback or form does.
NEEDS_THE_OWNER: ReasonCode = "payee_on_another_chain"


class Reason(Record):
    """One finding. `code` is stable, and `level` is what this finding alone would decide."""

    # Not validated, so that a decision saved by a later release can still be read.
    code: SkipValidation[ReasonCode]
    level: Outcome
    message: str


def reason(code: ReasonCode, level: Outcome, message: str) -> Reason:
    return Reason(code=code, level=level, message=message)


def shown(text: str | None) -> str:
    """A seller's or the service's words, fit for a message."""
    return repr(plain(str(text), 70))
