"""Hints for the sandbox. Its state is private to one process, so `x402-trust approve` cannot reach it."""

from x402_trust.errors import PaymentRequiredError, X402TrustError, with_facts


def for_the_sandbox(error: X402TrustError, how_to_be_asked: str) -> X402TrustError:
    """Replace the hint to run `approve` with `how_to_be_asked`, and with the settings that would avoid the question."""
    if not (isinstance(error, PaymentRequiredError) and error.approval):
        return error
    reasons = error.approval.reasons.keys()
    changes = ["with X402_GATE_ON_REVIEW=allow"] if reasons - {"above_ask_price", "job_needs_payment"} else []
    changes += ["without X402_FETCH_ASK_USD"] if "above_ask_price" in reasons else []
    hint = (
        f"Nothing was paid to the seller. The `approve` command cannot reach the sandbox. {how_to_be_asked} "
        f"To pay without a question, start the sandbox {' and '.join(changes)}."
    )
    link = f" The owner can also answer at {error.approval_url}" if error.approval_url else ""
    return with_facts(error, hint=hint + link)
