"""The wallet. No other module uses the wallet key.

This module imports little, because the server needs the wallet's address as soon as it starts.
"""

from __future__ import annotations

import asyncio
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol

from x402_trust.base.chains import EVM_ADDRESS
from x402_trust.base.threads import call_back_slowly
from x402_trust.errors import PaymentRequiredError, SettingsError
from x402_trust.settings import Settings

if TYPE_CHECKING:
    from eth_keys.datatypes import PrivateKey


# How long we wait for the user's own signer, such as a hardware wallet. After that the payment would have expired.
_SIGNER_SECONDS = 300


class Message(Protocol):
    """An EIP-712 message."""

    def typed_data(self) -> dict[str, Any]: ...

    def digest(self) -> bytes: ...


class Signer(Protocol):
    """A wallet whose key is kept elsewhere, such as in a KMS or on a device. eth-account's `LocalAccount` is one.

    To sign in to sellers, it also needs `sign_message(message)`, which gets eth-account's `SignableMessage` and returns
    what `sign_typed_data` does. Paying works without it. To pay a withdrawal's fee with its own ETH, it needs
    `sign_transaction(transaction)`, as in eth-account.
    """

    @property
    def address(self) -> str: ...

    def sign_typed_data(self, *, full_message: dict[str, Any]) -> Any:
        """Sign an EIP-712 message: return bytes, hex, or an object with a `signature`. It may be a coroutine."""


class CannotSignText(Exception):
    """The user's signer cannot sign plain text. The text is one sentence that says what to add."""


class Wallet:
    """Signs with the user's signer, or else with the wallet key from the settings.

    The wallet key is used through eth-keys, because importing eth-account takes a second.
    """

    def __init__(self, address: str, signer: Signer | PrivateKey) -> None:
        self.address = address
        self._signer = signer

    @classmethod
    def of(cls, settings: Settings, signer: Signer | None = None) -> Wallet | None:
        if signer is not None:
            address = getattr(signer, "address", None)
            if not (isinstance(address, str) and EVM_ADDRESS.fullmatch(address) and hasattr(signer, "sign_typed_data")):
                raise SettingsError(
                    "invalid_settings", "The signer is not usable.", "It needs a 0x `address` and `sign_typed_data`."
                )
            return cls(address, signer)
        if settings._key is None:
            return None
        from eth_keys.datatypes import PrivateKey

        key = PrivateKey(bytes.fromhex(settings._key))
        return cls(key.public_key.to_checksum_address(), key)

    async def sign(self, message: Message) -> bytes:
        try:
            if not hasattr(self._signer, "sign_typed_data"):
                return _signature(self._signer.sign_msg_hash(message.digest()).to_bytes())
            async with asyncio.timeout(_SIGNER_SECONDS):
                return _signature(
                    await call_back_slowly(self._signer.sign_typed_data, full_message=message.typed_data())
                )
        except (Exception, SystemExit) as error:
            raise _signer_failed(error) from None

    async def sign_text(self, text: str) -> bytes:
        """Sign plain text by EIP-191. Its prefix keeps the signature from ever counting as a payment."""
        if not hasattr(self._signer, "sign_typed_data"):
            raw = text.encode()
            return _signature(self._signer.sign_msg(b"\x19Ethereum Signed Message:\n%d%b" % (len(raw), raw)).to_bytes())
        sign_message = getattr(self._signer, "sign_message", None)
        if sign_message is None:
            raise CannotSignText("To sign in, the signer needs a method `sign_message(message)`, as in eth-account.")
        from x402_trust.methods.evm import accounts

        try:
            # In a thread, because the first call imports eth-account.
            message = await asyncio.to_thread(accounts.text_message, text)
        except ImportError:
            raise CannotSignText("To sign in with your own signer, install the package eth-account.") from None
        try:
            async with asyncio.timeout(_SIGNER_SECONDS):
                return _signature(await call_back_slowly(sign_message, message))
        except (Exception, SystemExit) as error:
            raise _signer_failed(error) from None

    @property
    def can_sign_transactions(self) -> bool:
        is_a_key = not hasattr(self._signer, "sign_typed_data")
        return (is_a_key or hasattr(self._signer, "sign_transaction")) and find_spec("eth_account") is not None

    async def sign_transaction(self, transaction: dict[str, Any]) -> bytes:
        """The signed transaction, as `eth_sendRawTransaction` takes it."""
        from x402_trust.methods.evm import accounts

        try:
            # In a thread, because the first call imports eth-account.
            account = await asyncio.to_thread(accounts.load)
            signer: Any = self._signer if hasattr(self._signer, "sign_typed_data") else account.from_key(self._signer)
            async with asyncio.timeout(_SIGNER_SECONDS):
                signed = await call_back_slowly(signer.sign_transaction, transaction)
            raw = getattr(signed, "raw_transaction", signed)
            return bytes.fromhex(raw.removeprefix("0x")) if isinstance(raw, str) else bytes(memoryview(raw))
        except (Exception, SystemExit) as error:
            raise _signer_failed(error) from None


def _signer_failed(error: BaseException) -> PaymentRequiredError:
    # The message names only the type, because the signer's own text may hold its credentials.
    return PaymentRequiredError(
        "signer_failed",
        f"The signer gave no signature ({type(error).__name__}).",
        "Nothing was sent. Check the signer, then try again.",
    )


def _signature(signed: Any) -> bytes:
    signature = getattr(signed, "signature", signed)
    raw = bytes.fromhex(signature.removeprefix("0x")) if isinstance(signature, str) else bytes(memoryview(signature))
    # A plain signature has 65 bytes. A smart wallet's is longer, and no valid one is shorter.
    if len(raw) < 65:
        raise ValueError
    # USDC accepts only 27 or 28 as the last byte, but many signers return 0 or 1.
    return raw[:64] + bytes([raw[64] + 27]) if len(raw) == 65 and raw[64] < 2 else raw
