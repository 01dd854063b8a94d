"""The reasons that the gate can give. The codes never change, because programs act on them and store them."""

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
    # Findings in the report itself.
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
    # Findings from comparing the offer with the report.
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
    # Findings from our own ledger.
    "undelivered",
    "frozen",
    # Findings that arise only when we make the purchase ourselves.
    "trusted_origin",
    "trial",
    "owner_allowed",
    "payee_changed",
    "payee_on_another_chain",
    "above_ask_price",
    "job_needs_payment",
]

# A review for this reason can be approved only with the owner's `approve` command. A policy, a callback or an MCP
# host's form cannot approve it.
NEEDS_THE_OWNER: ReasonCode = "payee_on_another_chain"


class Reason(Record):
    """One finding of the gate. `code` never changes, and `level` is the decision that this finding alone would give."""

    # The code is not validated, so that we can still read a decision that a later release has saved.
    code: SkipValidation[ReasonCode]
    level: Outcome
    message: str


def reason(code: ReasonCode, level: Outcome, message: str) -> Reason:
    return Reason(code=code, level=level, message=message)


def shown(text: str | None) -> str:
    """Text from a seller or the service, cleaned, shortened and put in quotes for a message."""
    return repr(plain(str(text), 70))
