"""Finding on the chain what a seller has taken of a maximum."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from x402_trust.base.chains import Chain
from x402_trust.methods.evm import permit2
from x402_trust.methods.evm.rpc import Block, Call, Log, Rpc, topic
from x402_trust.methods.evm.token_log import AUTHORIZATION_USED, TRANSFER
from x402_trust.payment.method import Authorization, Proof, RpcError

A = TypeVar("A")
B = TypeVar("B")

# Base makes a block every two seconds. So this many blocks cover a payment's life, with room for a wrong clock.
_BLOCK_SECONDS = 2
_BLOCKS_SEARCHED = 500
# A clock that was far ahead gives a payment a late expiry, so it may have been redeemed this many blocks earlier.
_EARLIER_BLOCKS = 100_000
_MAX_EARLIER_LOGS = 10


class _Settlement(NamedTuple):
    call: Call | None
    logs: list[Log]

    @property
    def is_known(self) -> bool:
        return bool(self.call and self.logs)

    @property
    def names_its_payment(self) -> bool:
        """Whether we can tell which payment it redeems, by usage or for an exact amount."""
        return bool(permit2.redemption_in(self.call)) or any(log.topics[0] == AUTHORIZATION_USED for log in self.logs)


class Charges:
    """One pass over some payments. It asks for each transaction only once."""

    def __init__(self, rpc: Rpc, chain: Chain) -> None:
        self._rpc, self._chain = rpc, chain
        self._settlements: dict[str, _Settlement] = {}

    async def by_the_receipt(self, terms: Authorization) -> Proof | None:
        """The proof in the transaction that the seller has named, if that really redeemed this payment."""
        named = (terms.transaction or "").lower()
        # Some nodes answer with an error if they do not know the transaction.
        with suppress(RpcError):
            if re.fullmatch("0x[0-9a-f]{64}", named):
                return await self._in(named, terms)
        return None

    async def by_searching(self, payments: Sequence[Authorization]) -> AsyncIterator[Proof]:
        await self._rpc.confirm(self._chain)
        block, used = await self._rpc.latest_block(self._chain), []
        # The oldest come first. A pass has a time limit, and they are the ones that may have expired.
        for terms in sorted(payments, key=lambda terms: terms.expires_at):
            # Read the state at the very block whose time is compared. Two requests for "latest" may reach two nodes.
            if await permit2.is_used(self._rpc, self._chain, terms.payer, terms.reference, block.number):
                used.append(terms)
            elif block.timestamp > terms.expires_at:
                yield Proof(terms, None)
        # Some nodes refuse to search their logs, so everything that needs no search comes first.
        for terms in sorted(used, key=lambda terms: not terms.transaction):
            if proof := await self.by_the_receipt(terms) or await self._in_the_logs(terms, block):
                yield proof

    async def _in_the_logs(self, terms: Authorization, block: Block) -> Proof | None:
        at_expiry = block.number - max(0, block.timestamp - terms.expires_at) // _BLOCK_SECONDS
        first = max(0, at_expiry - _BLOCKS_SEARCHED + 1)
        last = min(block.number, first + _BLOCKS_SEARCHED - 1)
        logs = await self._rpc.logs(self._chain, first, last, _topics(terms))
        if proof := await self._among(logs, terms):
            return proof
        if first and block.timestamp > terms.expires_at:
            # Many nodes refuse so wide a search.
            with suppress(RpcError):
                earlier = await self._rpc.logs(self._chain, max(0, first - _EARLIER_BLOCKS), first - 1, _topics(terms))
                if proof := await self._among(earlier[-_MAX_EARLIER_LOGS:], terms):
                    return proof
        # If a transfer was made in a way that we cannot read, such as through another contract, it may be this
        # payment's. The maximum then counts for good. If there is no such transfer, the node's logs are incomplete.
        found = [self._settlements[log.transaction] for log in logs]
        is_unreadable = all(each.is_known for each in found) and not all(each.names_its_payment for each in found)
        return Proof(terms, terms.amount) if is_unreadable and block.timestamp > terms.expires_at else None

    async def _among(self, logs: Sequence[Log], terms: Authorization) -> Proof | None:
        for log in reversed(logs):
            if proof := await self._in(log.transaction, terms):
                return proof
        return None

    async def _in(self, transaction: str, terms: Authorization) -> Proof | None:
        if transaction not in self._settlements:
            rpc, chain = self._rpc, self._chain
            asked = both(rpc.call_in(chain, transaction), rpc.logs_of(chain, transaction))
            self._settlements[transaction] = _Settlement(*await asked)
        call, logs = self._settlements[transaction]
        # A transaction that has failed, or is not in a block yet, has no logs.
        moved = [log.value for log in logs if list(log.topics) == _topics(terms)]
        if (
            permit2.redemption_in(call) == (terms.payer, terms.reference)
            and len(moved) == 1
            and moved[0] <= terms.amount
        ):
            return Proof(terms, moved[0], transaction)
        return None


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    """Ask two things at once. If one fails, the other is still waited for, so that no request is left running."""
    one, other = await asyncio.gather(first, second, return_exceptions=True)
    if isinstance(one, BaseException):
        raise one
    if isinstance(other, BaseException):
        raise other
    return one, other


def _topics(terms: Authorization) -> list[str]:
    return [TRANSFER, topic(terms.payer), topic(terms.pay_to)]
