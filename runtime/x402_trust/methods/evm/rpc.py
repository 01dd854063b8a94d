"""Calls to an EVM node: balances, blocks, whether a transfer has been redeemed, the token's log, and a withdrawal.

Each call raises `RpcError` if the node fails, is too slow, or is on another chain.
"""

import re
from dataclasses import dataclass
from typing import Any

from x402_trust.base.chains import Chain
from x402_trust.http.transport import Transport
from x402_trust.methods import json_rpc
from x402_trust.payment.method import RpcError
from x402_trust.settings import Settings

BALANCE_OF = "0x70a08231"
AUTHORIZATION_STATE = "0xe94a0102"
ALLOWANCE = "0xdd62ed3e"
PERMIT_NONCES = "0x7ecebe00"


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int


@dataclass(frozen=True)
class Call:
    """The contract that a transaction calls, and the data of that call. Both are in lower case."""

    contract: str
    data: str


@dataclass(frozen=True)
class Log:
    """One event of the token, with three topics. `value` is the number in its data, or 0 if it has none."""

    block: int
    index: int
    transaction: str
    topics: tuple[str, ...]
    value: int


class Rpc:
    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._url = settings.base_rpc_url
        self._seconds = min(json_rpc.RPC_SECONDS, settings.timeout_ms / 1000)
        self._patient_seconds = settings.timeout_ms / 1000
        self._transport = transport
        self._confirmed: set[int] = set()

    async def confirm(self, chain: Chain) -> None:
        found = _quantity(await self._call(chain, "eth_chainId"))
        if found != chain.id:
            self._confirmed.discard(chain.id)
            raise RpcError(f"is on chain {found}, not on {chain.name} ({chain.id})")
        self._confirmed.add(chain.id)

    async def balance(self, chain: Chain, address: str, block: int | None = None) -> int:
        """The USDC balance at the end of this block, or now."""
        if chain.id not in self._confirmed:
            await self.confirm(chain)
        return await self._read_token(chain, BALANCE_OF + _word(address), _tag(block))

    async def latest_block(self, chain: Chain) -> Block:
        return await self.block(chain, None)

    async def block(self, chain: Chain, number: int | None) -> Block:
        block = await self._call(chain, "eth_getBlockByNumber", _tag(number), False)
        if not isinstance(block, dict):
            raise RpcError("gave no block")
        return Block(_quantity(block.get("number")), _quantity(block.get("timestamp")))

    async def is_used(self, chain: Chain, payer: str, nonce: str, block: Block | None) -> bool:
        data = AUTHORIZATION_STATE + _word(payer) + _word(nonce)
        state = await self._read_token(chain, data, hex(block.number) if block else "latest")
        if state > 1:
            raise RpcError("gave an answer that is not a boolean")
        return bool(state)

    async def logs(self, chain: Chain, first: int, last: int, topics: list[Any]) -> list[Log]:
        wanted = {"address": chain.usdc, "fromBlock": hex(first), "toBlock": hex(last), "topics": topics}
        found = await self._call(chain, "eth_getLogs", wanted, seconds=self._patient_seconds)
        if not isinstance(found, list):
            raise RpcError("gave no list of logs")
        return list(map(_log, found))

    async def read(self, chain: Chain, contract: str, function: str, *arguments: str, block: int | None = None) -> int:
        """Call a contract's function that returns one number. `function` is its selector, and the arguments are hex."""
        if chain.id not in self._confirmed:
            await self.confirm(chain)
        call = {"to": contract, "data": function + "".join(map(_word, arguments))}
        return _quantity(await self._call(chain, "eth_call", call, _tag(block)))

    async def call_in(self, chain: Chain, transaction: str) -> Call | None:
        """None if the node does not know the transaction."""
        found = await self._call(chain, "eth_getTransactionByHash", transaction)
        return Call(str(found.get("to")).lower(), str(found.get("input")).lower()) if isinstance(found, dict) else None

    async def logs_of(self, chain: Chain, transaction: str) -> list[Log]:
        """The token's events with three topics in this transaction. There are none if it is unknown."""
        receipt = await self._call(chain, "eth_getTransactionReceipt", transaction)
        logs = receipt.get("logs") if isinstance(receipt, dict) else None
        return [
            _log(log)
            for log in (logs if isinstance(logs, list) else ())
            if isinstance(log, dict) and str(log.get("address")).lower() == chain.usdc.lower()
            if isinstance(log.get("topics"), list) and len(log["topics"]) == 3
        ]

    async def eth_balance(self, chain: Chain, address: str) -> int:
        return _quantity(await self._call(chain, "eth_getBalance", address, "latest"))

    async def gas_prices(self, chain: Chain) -> tuple[int, int]:
        """The price of a unit of gas, and the part of it that is a tip, in wei."""
        price = _quantity(await self._call(chain, "eth_gasPrice"))
        return price, _quantity(await self._call(chain, "eth_maxPriorityFeePerGas"))

    async def transaction_count(self, chain: Chain, address: str) -> int:
        return _quantity(await self._call(chain, "eth_getTransactionCount", address, "pending"))

    async def send_transaction(self, chain: Chain, signed: bytes) -> None:
        await self._call(chain, "eth_sendRawTransaction", f"0x{signed.hex()}", seconds=self._patient_seconds)

    async def _read_token(self, chain: Chain, data: str, block: str) -> int:
        return _quantity(await self._call(chain, "eth_call", {"to": chain.usdc, "data": data}, block))

    async def _call(self, chain: Chain, method: str, *params: object, seconds: float | None = None) -> Any:
        url = self._url or chain.public_rpc
        return await json_rpc.call(self._transport, url, method, params, seconds or self._seconds)


def topic(address: str) -> str:
    """An address as a log holds it."""
    return f"0x{_word(address)}"


def _log(given: Any) -> Log:
    topics = given.get("topics") if isinstance(given, dict) else None
    if not isinstance(topics, list) or len(topics) != 3:
        raise RpcError("gave a log that cannot be read")
    transaction, *words = (f"0x{_quantity(word):064x}" for word in (given.get("transactionHash"), *topics))
    value = 0 if given.get("data") == "0x" else _quantity(given.get("data"))
    return Log(_quantity(given.get("blockNumber")), _quantity(given.get("logIndex")), transaction, tuple(words), value)


def _tag(block: int | None) -> str:
    return "latest" if block is None else hex(block)


def _quantity(value: object) -> int:
    # A bare "0x" is what a node returns for an address without a contract.
    if not isinstance(value, str) or not re.fullmatch(r"0x[0-9a-fA-F]{1,64}", value):
        raise RpcError("gave an answer that is not a number")
    return int(value, 16)


def _word(hexadecimal: str) -> str:
    return hexadecimal[2:].lower().rjust(64, "0")
