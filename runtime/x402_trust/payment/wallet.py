"""The wallet. No other module uses the private key. It imports little, as the server's start-up line needs it."""

from __future__ import annotations

import asyncio
import inspect
from typing import TYPE_CHECKING, Any, Protocol

from x402_trust.base.chains import EVM_ADDRESS
from x402_trust.errors import PaymentRequiredError, SettingsError
from x402_trust.payment.policy import MAX_VALIDITY_SECONDS
from x402_trust.settings import Settings, usable_key

if TYPE_CHECKING:
    from x402_trust.payment.wire import Authorization


class Signer(Protocol):
    """A wallet whose key lives elsewhere, such as in a KMS or on a device. An eth-account `LocalAccount` is one."""

    @property
    def address(self) -> str: ...

    def sign_typed_data(self, *, full_message: dict[str, Any]) -> Any:
        """Sign an EIP-712 message: return bytes, hex, or an object with a `signature`. It may be a coroutine."""


class Wallet:
    def __init__(self, address: str, signer: Signer | None, key: bytes | None) -> None:
        self.address = address
        self._signer = signer
        self._key = key
        self._loading = asyncio.Lock()

    @classmethod
    def of(cls, settings: Settings, signer: Signer | None = None) -> Wallet | None:
        if signer is not None:
            address = getattr(signer, "address", None)
            if not (isinstance(address, str) and EVM_ADDRESS.fullmatch(address) and hasattr(signer, "sign_typed_data")):
                raise SettingsError(
                    "invalid_settings", "The signer is not usable.", "It needs a 0x `address` and `sign_typed_data`."
                )
            return cls(address, signer, None)
        if not usable_key(settings):
            return None
        from eth_keys.datatypes import PrivateKey

        key = bytes.fromhex(str(settings.private_key).strip()[-64:])
        return cls(PrivateKey(key).public_key.to_checksum_address(), None, key)

    async def ready(self) -> Signer:
        """eth-account takes a second to import, so it loads for the first payment and off the event loop."""
        async with self._loading:
            if self._signer is None:
                self._signer = await asyncio.to_thread(self._load)
        return self._signer

    async def sign(self, authorization: Authorization) -> bytes:
        signer = await self.ready()
        try:
            async with asyncio.timeout(MAX_VALIDITY_SECONDS):
                signed = await asyncio.to_thread(signer.sign_typed_data, full_message=authorization.typed_data())
                return _signature(await signed if inspect.isawaitable(signed) else signed)
        except Exception as error:
            # Only the type is told: a signer's own words may hold its credentials.
            raise PaymentRequiredError(
                "signer_failed",
                f"The signer gave no signature ({type(error).__name__}).",
                "Nothing was sent. Check the signer, then try again.",
            ) from None

    def _load(self) -> Signer:
        from eth_account import Account

        account: Signer = Account.from_key(self._key)
        return account


def _signature(signed: Any) -> bytes:
    signature = getattr(signed, "signature", signed)
    raw = bytes.fromhex(signature.removeprefix("0x")) if isinstance(signature, str) else bytes(memoryview(signature))
    # A smart wallet's signature is longer than a key's 65 bytes; none is shorter.
    if len(raw) < 65:
        raise ValueError
    return raw
