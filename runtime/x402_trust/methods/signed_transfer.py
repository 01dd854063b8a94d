"""The part of a receipt that holds the wallet's signature, and checking it with eth-account."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints

from x402_trust.base.chains import NETWORKS
from x402_trust.errors import VerificationError
from x402_trust.methods.addresses import spelling
from x402_trust.methods.eip3009.method import Eip3009, transfer_of
from x402_trust.methods.evm import accounts
from x402_trust.methods.upto.messages import CappedTransfer
from x402_trust.methods.upto.method import Upto
from x402_trust.payment.method import Authorization
from x402_trust.records.calls import Record

_Address = Annotated[str, StringConstraints(pattern=r"^0x[0-9a-f]{40}$")]
_Word = Annotated[int, Field(ge=0, lt=2**256)]


class SignedTransfer(Record):
    """`signed_by` is `key` if the signature can be checked offline. That of a smart wallet needs the chain.

    Only a payment by usage has a `facilitator`. Its `amount` is the maximum that was signed, and not the charge.
    """

    model_config = ConfigDict(extra="forbid", strict=True)

    network: str
    asset: _Address
    payer: _Address
    pay_to: _Address
    amount: _Word
    valid_before: _Word
    nonce: Annotated[str, StringConstraints(pattern=r"^0x[0-9a-f]{64}$")]
    signature: Annotated[str, StringConstraints(pattern=r"^0x([0-9a-f]{2})+$")] | None
    signed_by: Literal["key", "contract", "not_kept"]
    facilitator: _Address | None = Field(default=None, exclude_if=lambda facilitator: facilitator is None)

    def signer(self) -> str | None:
        """The address whose key made the signature, if there is one."""
        terms = Authorization(
            method="",
            network=self.network,
            payer=self.payer,
            pay_to=self.pay_to,
            amount=self.amount,
            reference=self.nonce,
            expires_at=self.valid_before,
            extra=self.facilitator,
        )
        if not self.valid_before:
            return None
        message = CappedTransfer.of(terms) if self.facilitator else transfer_of(terms)
        return accounts.signer_of(message.typed_data(), bytes.fromhex((self.signature or "0x")[2:]))


def of(terms: Authorization, signature: str | None) -> dict[str, Any]:
    """For a payment with another method or on an unknown network, this is only what the ledger has."""
    as_stored = {
        "network": terms.network,
        "payer": terms.payer,
        "payTo": spelling(terms.pay_to),
        "amount": terms.amount,
    }
    as_stored |= {"validBefore": terms.expires_at, "nonce": terms.reference, "signature": signature}
    if terms.method not in (Eip3009.name, Upto.name) or terms.network not in NETWORKS:
        return {"method": terms.method, **as_stored}
    chain = NETWORKS[terms.network]
    more = {"asset": spelling(chain.usdc), "signedBy": "key" if signature else "not_kept", "facilitator": terms.extra}
    part = SignedTransfer.model_validate(as_stored | more)
    if not signature:
        return part.to_json()
    # A receipt for an EIP-3009 payment is made without eth-account, which the slim distribution lacks.
    signer = part.signer() if terms.by_usage else transfer_of(terms).signer(bytes.fromhex(signature[2:]))
    return part.to_json() | ({} if signer == terms.payer else {"signedBy": "contract"})


def proven_terms(given: SignedTransfer) -> dict[str, Any]:
    """The terms as JSON, if the wallet has signed them. Raises `VerificationError` otherwise."""
    if given.signed_by != "key":
        message = "The receipt's authorization has no signature that can be checked offline."
        raise VerificationError("unsigned", message, "Look its nonce up on the chain.")
    chain = NETWORKS.get(given.network)
    if chain is None or given.asset != spelling(chain.usdc):
        message = "The receipt is damaged: its authorization is not for a USDC that we know."
        raise VerificationError("damaged_receipt", message, "Do not rely on it.")
    if given.signer() != given.payer:
        raise VerificationError("bad_signature", "The wallet did not sign this authorization.", "Do not rely on it.")
    return given.to_json()
