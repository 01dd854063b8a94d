"""Reading a wallet's USDC transfers from the chain's log, in pages that are as large as the RPC allows."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

from x402_trust.base.chains import Chain
from x402_trust.methods.evm import permit2
from x402_trust.methods.evm.rpc import Block, Log, Rpc, topic
from x402_trust.methods.json_rpc import RpcBusy
from x402_trust.payment.method import RpcError

T = TypeVar("T")

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
AUTHORIZATION_USED = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"

# RPCs limit the blocks or the results of one request, and each words its refusal differently. So after any error we
# try the next smaller number of blocks. After a run of successes we try a larger one again.
_PAGE_BLOCKS = (10_000, 2000, 500, 100, 10, 1)
_SUCCESSES_BEFORE_GROWING = 20
# How long to wait each time that the RPC says that we ask too often.
_PAUSES = (0.25, 1, 2, 5, 10, 30)


class Movement(NamedTuple):
    """One transfer. `nonce` is set if it redeemed an authorization of the wallet, by EIP-3009 or by Permit2."""

    block: int
    transaction: str
    to: str
    amount: int
    nonce: str | None


class Page(NamedTuple):
    last_block: int
    incoming: list[Movement]
    outgoing: list[Movement]


async def patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """Ask the RPC, and wait out its rate limit."""
    for seconds in _PAUSES:
        try:
            return await ask()
        except RpcBusy:
            await asyncio.sleep(seconds)
    return await ask()


async def first_block_from(rpc: Rpc, chain: Chain, timestamp: float, latest: Block) -> int:
    """The number of the first block at or after this time. If there is none yet, it is the number after `latest`."""
    if timestamp > latest.timestamp:
        return latest.number + 1
    low, high = 0, latest.number
    while low < high:
        middle = (low + high) // 2
        if await time_of(rpc, chain, middle) < timestamp:
            low = middle + 1
        else:
            high = middle
    return low


async def time_of(rpc: Rpc, chain: Chain, block: int) -> int:
    return (await patiently(lambda: rpc.block(chain, block))).timestamp


async def pages(rpc: Rpc, chain: Chain, wallet: str, first: int, last: int) -> AsyncIterator[Page]:
    """Yield the wallet's transfers in these blocks, oldest first. Raises `RpcError` at a block that cannot be read."""
    size = successes = 0
    while first <= last:
        end = min(last, first + _PAGE_BLOCKS[size] - 1)
        try:
            page = await _page(rpc, chain, wallet, first, end)
        except RpcError as error:
            if end == first or isinstance(error, RpcBusy):
                raise
            size, successes = next(n for n, blocks in enumerate(_PAGE_BLOCKS) if blocks <= end - first), 0
            continue
        yield page
        first, successes = end + 1, successes + 1
        if size and successes == _SUCCESSES_BEFORE_GROWING:
            size, successes = size - 1, 0


async def _page(rpc: Rpc, chain: Chain, wallet: str, first: int, last: int) -> Page:
    ours = topic(wallet)
    sent = await patiently(lambda: rpc.logs(chain, first, last, [[TRANSFER, AUTHORIZATION_USED], ours]))
    received = await patiently(lambda: rpc.logs(chain, first, last, [TRANSFER, None, ours]))
    # USDC logs the use of an authorization directly before the transfer that it causes.
    nonces = {(log.transaction, log.index + 1): log.topics[2] for log in sent if log.topics[0] == AUTHORIZATION_USED}
    for log in sent:
        if log.topics[0] == TRANSFER and log.value and (log.transaction, log.index) not in nonces:
            redeemed = permit2.redemption_in(await patiently(partial(rpc.call_in, chain, log.transaction)))
            if redeemed and redeemed.payer == wallet:
                nonces[log.transaction, log.index] = redeemed.nonce

    def movements(logs: list[Log]) -> list[Movement]:
        # Anyone can log a transfer of zero from any wallet. Scammers do, to put a look-alike address in its history.
        return [
            Movement(log.block, log.transaction, to, log.value, nonces.get((log.transaction, log.index)))
            for log in logs
            if log.topics[0] == TRANSFER and log.value
            for to in [f"0x{log.topics[2][-40:]}"]
        ]

    return Page(last, movements(received), movements(sent))
