"""Calls to a Solana node. Each raises `RpcError` if the node fails, is too slow, or gives a malformed answer."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from x402_trust.base import solana
from x402_trust.http.transport import Transport
from x402_trust.methods import json_rpc
from x402_trust.methods.solana.reference import digest_of
from x402_trust.payment.method import RpcError
from x402_trust.settings import Settings

T = TypeVar("T")

PAGE_SIZE = 1000
_CONFIRMED = {"commitment": "confirmed"}


class Blockhash(NamedTuple):
    """A recent block, which a transaction names. The transaction can land up to the block height `last_height`."""

    value: str
    slot: int
    last_height: int


class Listed(NamedTuple):
    """One line in the list of an account's transactions."""

    id: str
    slot: int


class Landed(NamedTuple):
    """A transaction on the chain. `balances` has our USDC before and after it, or is None if it names none of it."""

    digest: str
    succeeded: bool
    balances: tuple[int, int] | None


class SolanaRpc:
    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._url = settings.solana_rpc_url or solana.PUBLIC_RPC
        self._seconds = min(json_rpc.RPC_SECONDS, settings.timeout_ms / 1000)
        self._transport = transport
        self._is_confirmed = False

    async def confirm(self) -> None:
        """Make sure that the node is on Solana's main network, whose name holds the start of its first block's hash."""
        if not self._is_confirmed and f"solana:{(await self._call(_text, 'getGenesisHash'))[:32]}" != solana.NETWORK:
            raise RpcError("is not on Solana's main network")
        self._is_confirmed = True

    async def balance(self, token_account: str, *, from_slot: int = 0) -> int:
        """The USDC in the account. It is 0 if the account does not exist, as before a wallet's first deposit."""

        def read(result: Any) -> int | None:
            if result["value"] is None:
                return None
            # A token account has the token's address, the owner's, and then the amount.
            data = base64.b64decode(result["value"]["data"][0])
            return int.from_bytes(data[64:72], "little") if solana.base58(data[:32]) == solana.USDC else None

        options = {"encoding": "base64", **_CONFIRMED, **({"minContextSlot": from_slot} if from_slot else {})}
        units = await self._call(read, "getAccountInfo", token_account, options)
        # Only the main network has this token.
        self._is_confirmed |= units is not None
        await self.confirm()
        return units or 0

    async def blockhash(self) -> Blockhash:
        def read(result: Any) -> Blockhash:
            value = result["value"]
            if not solana.is_address(value["blockhash"]):
                raise ValueError
            return Blockhash(
                value["blockhash"], _number(result["context"]["slot"]), _number(value["lastValidBlockHeight"])
            )

        return await self._call(read, "getLatestBlockhash", _CONFIRMED)

    async def final_block(self) -> tuple[int, int]:
        """The slot and the height of the newest block that can no longer be undone."""

        def read(result: Any) -> tuple[int, int]:
            return _number(result["absoluteSlot"]), _number(result["blockHeight"])

        return await self._call(read, "getEpochInfo", {"commitment": "finalized"})

    async def transactions_of(self, account: str, before: str | None) -> list[Listed]:
        """One page of the transactions that name this account, newest first."""

        def read(result: Any) -> list[Listed]:
            return [Listed(_text(each["signature"]), _number(each["slot"])) for each in result]

        options = {"limit": PAGE_SIZE, **_CONFIRMED, **({"before": before} if before else {})}
        return await self._call(read, "getSignaturesForAddress", account, options)

    async def transaction(self, transaction_id: str, wallet: str) -> Landed | None:
        """None if the node does not have it."""

        def usdc(balances: Any) -> list[int]:
            own = (each for each in balances or () if (each.get("owner"), each["mint"]) == (wallet, solana.USDC))
            return [int(each["uiTokenAmount"]["amount"]) for each in own]

        def read(result: Any) -> Landed | None:
            if result is None:
                return None
            meta, digest = result["meta"], digest_of(base64.b64decode(result["transaction"][0]))
            before, after = usdc(meta.get("preTokenBalances")), usdc(meta.get("postTokenBalances"))
            return Landed(digest, meta["err"] is None, (sum(before), sum(after)) if before or after else None)

        options = {"encoding": "base64", "maxSupportedTransactionVersion": 0, **_CONFIRMED}
        return await self._call(read, "getTransaction", transaction_id, options)

    async def _call(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        result = await json_rpc.call(self._transport, self._url, method, params, self._seconds)
        try:
            return read(result)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise RpcError("gave an answer that cannot be read") from None


def _number(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**53:
        raise ValueError
    return value


def _text(value: object) -> str:
    if not (isinstance(value, str) and value.isascii() and value.isalnum() and len(value) <= 88):
        raise ValueError
    return value
