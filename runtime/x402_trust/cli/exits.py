"""The exit codes. Scripts rely on them, and docs/cli.md lists them."""

from enum import IntEnum

from x402_trust import errors


class Exit(IntEnum):
    FAILED = 1
    ARGUMENTS = 2
    SETTINGS = 3
    NOT_PAID = 4
    PAYMENT_UNKNOWN = 5
    SERVICE = 6
    UNVERIFIED = 7
    INCOMPLETE = 8
    REVIEW = 10
    DENY = 11
    INTERRUPTED = 130
    CLOSED_PIPE = 141


_BY_CLASS = {
    errors.ArgumentError: Exit.ARGUMENTS,
    errors.SettingsError: Exit.SETTINGS,
    errors.PaymentRequiredError: Exit.NOT_PAID,
    errors.PaymentUnknownError: Exit.PAYMENT_UNKNOWN,
    errors.ServiceError: Exit.SERVICE,
    errors.VerificationError: Exit.UNVERIFIED,
}


def exit_for(error: errors.X402TrustError) -> Exit:
    by_reason = {"gate_denied": Exit.DENY, "approval_required": Exit.REVIEW, "job_needs_payment": Exit.REVIEW}.get(
        error.reason
    )
    return by_reason or next((code for kind, code in _BY_CLASS.items() if isinstance(error, kind)), Exit.FAILED)
