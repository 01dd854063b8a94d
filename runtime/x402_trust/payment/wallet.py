"""The wallet. No other module reads the private key."""

import asyncio
import inspect
from typing import Any, Protocol

from x402_trust.chains import EVM_ADDRESS
from x402_trust.errors import PaymentRequiredError, SettingsError
from x402_trust.payment.address import address_of, key_bytes
from x402_trust.payment.wire import Authorization
from x402_trust.settings import Settings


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

    @classmethod
    def of(cls, settings: Settings, signer: Signer | None) -> "Wallet | None":
        if signer is not None:
            address = getattr(signer, "address", None)
            if not (isinstance(address, str) and EVM_ADDRESS.fullmatch(address) and hasattr(signer, "sign_typed_data")):
                raise SettingsError(
                    "invalid_settings", "The signer is not usable.", "It needs a 0x `address` and `sign_typed_data`."
                )
            return cls(address, signer, None)
        key = key_bytes(settings)
        return cls(address_of(key), None, key) if key else None

    async def ready(self) -> Signer:
        """eth-account takes a second to import, so it loads for the first payment and off the event loop."""
        if self._signer is None:
            self._signer = await asyncio.to_thread(self._load)
        return self._signer

    async def sign(self, authorization: Authorization) -> bytes:
        signer = await self.ready()
        try:
            signed = await asyncio.to_thread(signer.sign_typed_data, full_message=authorization.typed_data())
            if inspect.isawaitable(signed):
                signed = await signed
            signature = getattr(signed, "signature", signed)
            raw = bytes.fromhex(signature.removeprefix("0x")) if isinstance(signature, str) else bytes(signature)
            if len(raw) < 65:
                raise ValueError
        except Exception as error:
            # Only the type is told: a signer's own words may hold its credentials.
            raise PaymentRequiredError(
                "signer_failed",
                f"The signer gave no signature ({type(error).__name__}).",
                "Nothing was sent. Check the signer, then try again.",
            ) from None
        return raw

    def _load(self) -> Signer:
        from eth_account import Account

        account: Signer = Account.from_key(self._key)
        return account
