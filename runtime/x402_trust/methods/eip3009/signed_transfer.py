"""The part of a receipt that holds the wallet's signature, and checking it with eth-account."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints

from x402_trust.base.chains import NETWORKS
from x402_trust.errors import VerificationError
from x402_trust.methods.addresses import spelling
from x402_trust.methods.eip3009.method import Eip3009, transfer_of
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm import accounts
from x402_trust.payment.method import Authorization
from x402_trust.records.calls import Record

_Address = Annotated[str, StringConstraints(pattern=r"^0x[0-9a-f]{40}$")]
_Word = Annotated[int, Field(ge=0, lt=2**256)]


class SignedTransfer(Record):
    """`signed_by` is `key` if the signature can be checked offline. That of a smart wallet needs the chain."""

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


def of(terms: Authorization, signature: str | None) -> dict[str, Any]:
    """For a payment with another method or on an unknown network, this is only what the ledger has."""
    as_stored = {
        "network": terms.network,
        "payer": terms.payer,
        "payTo": spelling(terms.pay_to),
        "amount": terms.amount,
    }
    as_stored |= {"validBefore": terms.expires_at, "nonce": terms.reference, "signature": signature}
    if terms.method != Eip3009.name or terms.network not in NETWORKS:
        return {"method": terms.method, **as_stored}
    by_key = signature and transfer_of(terms).signer(bytes.fromhex(signature[2:])) == terms.payer
    signed_by = "key" if by_key else "contract" if signature else "not_kept"
    asset = spelling(NETWORKS[terms.network].usdc)
    return SignedTransfer.model_validate({**as_stored, "asset": asset, "signedBy": signed_by}).to_json()


def proven_terms(given: SignedTransfer) -> dict[str, Any]:
    """The terms as JSON, if the wallet has signed them. Raises `VerificationError` otherwise."""
    if given.signed_by != "key":
        message = "The receipt's authorization has no signature that can be checked offline."
        raise VerificationError("unsigned", message, "Look its nonce up on the chain.")
    chain = NETWORKS.get(given.network)
    if chain is None or given.asset != spelling(chain.usdc):
        message = "The receipt is damaged: its authorization is not for a USDC that we know."
        raise VerificationError("damaged_receipt", message, "Do not rely on it.")
    transfer = Transfer(chain, given.payer, given.pay_to, given.amount, given.valid_before, given.nonce)
    signature = bytes.fromhex((given.signature or "0x")[2:])
    if accounts.signer_of(transfer.typed_data(), signature) != given.payer:
        raise VerificationError("bad_signature", "The wallet did not sign this authorization.", "Do not rely on it.")
    return given.to_json()
