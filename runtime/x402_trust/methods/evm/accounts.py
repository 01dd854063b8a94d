"""eth-account, loaded only when it is needed. Importing it takes a second and lifts Python's recursion limit."""

import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from eth_hash.auto import keccak
from eth_keys.constants import SECPK1_N
from eth_keys.exceptions import BadSignature

from x402_trust.methods.addresses import spelling

if TYPE_CHECKING:
    from eth_account import Account
    from eth_account.messages import SignableMessage


@cache
def load() -> "type[Account]":
    """Import eth-account, and put the recursion limit back. A server must call this before it takes calls."""
    limit = sys.getrecursionlimit()
    try:
        from eth_account import Account
    finally:
        sys.setrecursionlimit(limit)
    return Account


@cache
def is_installed() -> bool:
    """The slim distribution does not depend on eth-account."""
    return find_spec("eth_account") is not None


def digest_of(typed_data: dict[str, Any]) -> bytes:
    """The hash of an EIP-712 message, which is what a key signs."""
    load()
    from eth_account.messages import encode_typed_data

    message = encode_typed_data(full_message=typed_data)
    return keccak(b"\x19" + message.version + message.header + message.body)


def text_message(text: str) -> "SignableMessage":
    """Plain text in the form that an account's `sign_message` takes."""
    load()
    from eth_account.messages import encode_defunct

    return encode_defunct(text=text)


def is_well_formed(signature: bytes) -> bool:
    """Each signature can be written in several ways, and USDC takes only one."""
    return len(signature) == 65 and signature[64] in (27, 28) and int.from_bytes(signature[32:64]) <= SECPK1_N // 2


def signer_of(typed_data: dict[str, Any], signature: bytes) -> str | None:
    """The address whose key signed this EIP-712 message, or None if USDC would refuse the signature."""
    if not is_well_formed(signature):
        return None
    account = load()
    from eth_account.messages import encode_typed_data

    try:
        return spelling(account.recover_message(encode_typed_data(full_message=typed_data), signature=signature))
    except (BadSignature, ValueError):
        return None
