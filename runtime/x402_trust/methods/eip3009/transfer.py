"""The message that is signed: USDC's `TransferWithAuthorization`.

Its digest is computed here, because loading eth-account would add a second to the first payment. A test checks that
both give the same digest.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from eth_hash.auto import keccak
from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature

from x402_trust.base.chains import Chain
from x402_trust.methods.evm.accounts import is_well_formed

_DOMAIN = {"name": "string", "version": "string", "chainId": "uint256", "verifyingContract": "address"}
_TRANSFER = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}


@dataclass(frozen=True)
class Transfer:
    """Permission for anyone to move `amount` from `payer` to `pay_to`, once, until `valid_before`."""

    chain: Chain
    payer: str
    pay_to: str
    amount: int
    valid_before: int
    nonce: str

    def typed_data(self) -> dict[str, Any]:
        """The EIP-712 message, as wallets take it."""
        types = {"EIP712Domain": _DOMAIN, "TransferWithAuthorization": _TRANSFER}
        return {
            "types": {name: [{"name": n, "type": t} for n, t in fields.items()] for name, fields in types.items()},
            "primaryType": "TransferWithAuthorization",
            "domain": _domain(self.chain),
            # Lower case, as a payee's mixed case need not be a valid checksum.
            "message": self._message() | {"to": self.pay_to.lower()},
        }

    def digest(self) -> bytes:
        """The EIP-712 hash of `typed_data`, which is what a key signs."""
        message = _hash_struct("TransferWithAuthorization", _TRANSFER, self._message())
        return keccak(b"\x19\x01" + _domain_hash(self.chain) + message)

    def signer(self, signature: bytes) -> str | None:
        """The address, in lower case, whose key made this signature. None if USDC would refuse the signature."""
        if not is_well_formed(signature):
            return None
        try:
            recoverable = Signature(signature[:64] + bytes([signature[64] - 27]))
            return recoverable.recover_public_key_from_msg_hash(self.digest()).to_address()
        except (BadSignature, ValueError):
            return None

    def payload(self, signature: bytes) -> dict[str, Any]:
        """The signed transfer, as an x402 payment carries it."""
        authorization = {name: str(value) for name, value in self._message().items()}
        return {"signature": f"0x{signature.hex()}", "authorization": authorization}

    def calldata(self, signature: bytes) -> bytes:
        """The call of the token's `transferWithAuthorization` that redeems this transfer with a key's signature."""
        selector = keccak(f"transferWithAuthorization({','.join(_TRANSFER.values())},uint8,bytes32,bytes32)".encode())
        terms = (value if isinstance(value, int) else int(value, 16) for value in self._message().values())
        return selector[:4] + b"".join(word.to_bytes(32) for word in (*terms, signature[64])) + signature[:64]

    def _message(self) -> dict[str, Any]:
        values = (self.payer, self.pay_to, self.amount, 0, self.valid_before, self.nonce)
        return dict(zip(_TRANSFER, values, strict=True))


def _domain(chain: Chain) -> dict[str, Any]:
    return dict(zip(_DOMAIN, (chain.usdc_name, "2", chain.id, chain.usdc), strict=True))


@cache
def _domain_hash(chain: Chain) -> bytes:
    return _hash_struct("EIP712Domain", _DOMAIN, _domain(chain))


def _hash_struct(name: str, fields: dict[str, str], values: dict[str, Any]) -> bytes:
    words = [keccak(f"{name}({','.join(f'{kind} {field}' for field, kind in fields.items())})".encode())]
    for field, kind in fields.items():
        value = values[field]
        if kind == "string":
            words.append(keccak(value.encode()))
        else:
            words.append((value if kind == "uint256" else int(value, 16)).to_bytes(32))
    return keccak(b"".join(words))
