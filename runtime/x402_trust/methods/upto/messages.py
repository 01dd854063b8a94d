"""The two messages that are signed. eth-account computes their digests."""

from dataclasses import dataclass
from typing import Any

from x402_trust.base.chains import NETWORKS, Chain
from x402_trust.methods.evm import accounts
from x402_trust.methods.evm.permit2 import PERMIT2, PROXY
from x402_trust.payment.method import Authorization

# The extension of a quote by which the seller's facilitator offers to submit a permit, and to pay the gas for that.
SPONSORING = "eip2612GasSponsoring"

_TRANSFER_TYPES = {
    "EIP712Domain": "string name, uint256 chainId, address verifyingContract",
    "PermitWitnessTransferFrom": (
        "TokenPermissions permitted, address spender, uint256 nonce, uint256 deadline, Witness witness"
    ),
    "TokenPermissions": "address token, uint256 amount",
    "Witness": "address to, address facilitator, uint256 validAfter",
}
_PERMIT_TYPES = {
    "EIP712Domain": "string name, string version, uint256 chainId, address verifyingContract",
    "Permit": "address owner, address spender, uint256 value, uint256 nonce, uint256 deadline",
}


@dataclass(frozen=True)
class CappedTransfer:
    """Permission for `facilitator` to move up to `maximum` to `pay_to`, once, through the second `deadline`."""

    chain: Chain
    payer: str
    pay_to: str
    facilitator: str
    maximum: int
    deadline: int
    nonce: int

    @classmethod
    def of(cls, terms: Authorization) -> "CappedTransfer":
        parties = (terms.payer, terms.pay_to, terms.extra or "")
        return cls(NETWORKS[terms.network], *parties, terms.amount, terms.expires_at - 1, int(terms.reference, 16))

    def typed_data(self) -> dict[str, Any]:
        domain = {"name": "Permit2", "chainId": self.chain.id, "verifyingContract": PERMIT2}
        return _typed_data(_TRANSFER_TYPES, "PermitWitnessTransferFrom", domain, self._message())

    def digest(self) -> bytes:
        return accounts.digest_of(self.typed_data())

    def payload(self, signature: bytes) -> dict[str, Any]:
        """The signed transfer, as an x402 payment carries it."""
        authorization = {"from": self.payer, **_as_texts(self._message())}
        return {"signature": f"0x{signature.hex()}", "permit2Authorization": authorization}

    def _message(self) -> dict[str, Any]:
        return {
            "permitted": {"token": self.chain.usdc, "amount": self.maximum},
            "spender": PROXY,
            "nonce": self.nonce,
            "deadline": self.deadline,
            # Lower case, as a seller's mixed case need not be a valid checksum.
            "witness": {"to": self.pay_to.lower(), "facilitator": self.facilitator.lower(), "validAfter": 0},
        }


@dataclass(frozen=True)
class Permit:
    """An EIP-2612 permit, which sets Permit2's allowance to the transfer's maximum. It moves no money by itself.

    The token accepts a wallet's permits only in the order of their `nonce`.
    """

    transfer: CappedTransfer
    nonce: int

    def typed_data(self) -> dict[str, Any]:
        transfer, chain = self.transfer, self.transfer.chain
        domain = {"name": chain.usdc_name, "version": "2", "chainId": chain.id, "verifyingContract": chain.usdc}
        message = {"owner": transfer.payer, "spender": PERMIT2, "value": transfer.maximum}
        return _typed_data(
            _PERMIT_TYPES, "Permit", domain, message | {"nonce": self.nonce, "deadline": transfer.deadline}
        )

    def digest(self) -> bytes:
        return accounts.digest_of(self.typed_data())

    def info(self, signature: bytes) -> dict[str, str]:
        """The signed permit, as the extension `SPONSORING` carries it."""
        transfer = self.transfer
        parties = {"from": transfer.payer, "asset": transfer.chain.usdc, "spender": PERMIT2}
        numbers = {"amount": transfer.maximum, "nonce": self.nonce, "deadline": transfer.deadline, "version": 1}
        return parties | _as_texts(numbers) | {"signature": f"0x{signature.hex()}"}


def _typed_data(types: dict[str, str], primary: str, domain: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    members = {
        name: [{"name": member, "type": kind} for kind, member in map(str.split, fields.split(","))]
        for name, fields in types.items()
    }
    return {"types": members, "primaryType": primary, "domain": domain, "message": message}


def _as_texts(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _as_texts(value) if isinstance(value, dict) else str(value) for name, value in fields.items()}
