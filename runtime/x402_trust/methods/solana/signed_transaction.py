"""The part of a receipt that holds a Solana payment's transaction, and checking the wallet's signature in it."""

import base64
from typing import Any, Literal

from pydantic import ConfigDict

from x402_trust.base import solana
from x402_trust.base.installation import needs_extra
from x402_trust.errors import SettingsError, VerificationError
from x402_trust.methods.solana.reference import Reference, digest_of
from x402_trust.payment.method import Authorization
from x402_trust.records.calls import Record


class SignedTransaction(Record):
    """`transaction` is in base64, as we sent it. `valid_before` is our estimate, and is not signed."""

    model_config = ConfigDict(extra="forbid", strict=True)

    method: Literal["solana"]
    network: str
    asset: str
    payer: str
    pay_to: str
    amount: int
    valid_before: int
    nonce: str
    transaction: str | None


def of(terms: Authorization, signature: str | None) -> dict[str, Any]:
    return SignedTransaction(
        method="solana",
        network=terms.network,
        asset=solana.USDC,
        payer=terms.payer,
        pay_to=terms.pay_to,
        amount=terms.amount,
        valid_before=terms.expires_at,
        nonce=terms.reference,
        transaction=signature,
    ).to_json()


def proven_terms(given: SignedTransaction) -> dict[str, Any]:
    """The terms as JSON, if the wallet has signed them. Raises `VerificationError` otherwise."""
    if given.transaction is None:
        raise VerificationError("unsigned", "The receipt's payment was never signed.", "Nothing was paid.")
    try:
        from x402_trust.methods.solana.transaction import Transfer
    except ModuleNotFoundError:
        message = f"A receipt of a payment on Solana {needs_extra('solana')}."
        raise SettingsError("invalid_settings", message, "Install it, and try again.") from None
    try:
        transaction = base64.b64decode(given.transaction, validate=True)
    except ValueError:
        transaction = b""
    transfer, reference = Transfer.proven_by(transaction, given.pay_to), Reference.parse(given.nonce)
    signed = transfer and (solana.NETWORK, solana.USDC, transfer.payer, transfer.amount, digest_of(transaction))
    if signed != (given.network, given.asset, given.payer, given.amount, reference and reference.digest):
        raise VerificationError("bad_signature", "The wallet did not sign this authorization.", "Do not rely on it.")
    return given.to_json()
