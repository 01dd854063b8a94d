"""Finding out what became of payments, from the transactions of our token account.

A payment was used if one of those transactions has its message, and succeeded.

That none of them has it proves nothing, because a node may have forgotten a part of its history. So we call a payment
unused only if the transactions also account for the balance: from one before the payment was signed, to one after it
has expired, each must begin with the balance that the last one left. A transaction that is missing breaks that chain,
and the payment then stays unknown.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import pairwise

from x402_trust.methods.solana.reference import Reference
from x402_trust.methods.solana.rpc import PAGE_SIZE, Landed, Listed, SolanaRpc

_MAX_PAGES = 10
_AT_ONCE = 4
# We wait for this many blocks beyond a transaction's last valid one.
_SPARE_BLOCKS = 10


class History:
    """The account's transactions, as one node shows them now. Each is read at most once."""

    def __init__(self, rpc: SolanaRpc, wallet: str, token_account: str) -> None:
        self._rpc, self._wallet, self._account = rpc, wallet, token_account
        # Oldest first.
        self._listed: list[Listed] = []
        self._landed: dict[str, Landed | None] = {}
        self._final = (0, 0)

    async def read_back_to(self, slot: int) -> None:
        """List the transactions after this slot, and some before it."""
        self._final = await self._rpc.final_block()
        for _ in range(_MAX_PAGES):
            page = await self._rpc.transactions_of(self._account, self._listed[0].id if self._listed else None)
            self._listed[:0] = reversed(page)
            if len(page) < PAGE_SIZE or page[-1].slot <= slot:
                return

    async def transaction_with(self, payment: Reference) -> str | None:
        """The id of the transaction that made this payment, if the node shows one."""
        async for listed, landed in self._read(self._while_valid(payment)):
            if landed and landed.succeeded and landed.digest == payment.digest:
                return listed.id
        return None

    async def rules_out(self, payment: Reference) -> bool:
        """Whether the payment has expired, and the balances show that no transaction with it is missing."""
        last_slot = self._last_slot(payment)
        before = [each for each in self._listed if each.slot <= payment.slot][-1:]
        if last_slot is None or not before:
            return False
        after = [each for each in self._listed if each.slot > last_slot][:1]
        chain = [landed async for _, landed in self._read([*before, *self._while_valid(payment), *after])]
        known = [each for each in chain if each]
        if len(known) < len(chain) or known[0].balances is None:
            return False
        balances = [each.balances for each in known if each.balances]
        if not (after and known[-1].balances):
            now = await self._rpc.balance(self._account, from_slot=last_slot)
            balances.append((now, now))
        return all(earlier[1] == later[0] for earlier, later in pairwise(balances))

    def _last_slot(self, payment: Reference) -> int | None:
        """A slot by which the payment had expired, or None if it may still land.

        Each block since its last valid one has taken a slot at least.
        """
        slot, height = self._final
        blocks_since = height - payment.last_height - _SPARE_BLOCKS
        return slot - blocks_since if blocks_since >= 0 else None

    def _while_valid(self, payment: Reference) -> list[Listed]:
        last = self._last_slot(payment)
        return [each for each in self._listed if each.slot > payment.slot and (last is None or each.slot <= last)]

    async def _read(self, wanted: Sequence[Listed]) -> AsyncIterator[tuple[Listed, Landed | None]]:
        for start in range(0, len(wanted), _AT_ONCE):
            some = wanted[start : start + _AT_ONCE]
            new = [each.id for each in some if each.id not in self._landed]
            asked = (self._rpc.transaction(each, self._wallet) for each in new)
            for each, landed in zip(new, await asyncio.gather(*asked, return_exceptions=True), strict=True):
                if isinstance(landed, BaseException):
                    raise landed
                self._landed[each] = landed
            for listed in some:
                yield listed, self._landed[listed.id]
