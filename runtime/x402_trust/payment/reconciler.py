"""Asking the chain what became of payments whose outcome is unknown. It runs only when the answer matters."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from x402_trust.base.chains import Chain
from x402_trust.payment.ledger import Entry, Ledger
from x402_trust.payment.rpc import Block, Rpc, RpcError

# One pass is bounded, as a caller is waiting for it. What is left over waits for the next.
MAX_ENTRIES = 200
_PASS_SECONDS = 5
_AT_ONCE = 4


class Reconciler:
    def __init__(self, ledger: Ledger, rpc: Rpc) -> None:
        self._ledger = ledger
        self._rpc = rpc
        self._freeing = asyncio.Lock()
        self._passes = 0

    async def free_room(self, wallet: str, *, in_flight: bool) -> None:
        """Before a refusal: resolve what holds room. Callers that are refused together share one pass."""
        waiting_since = self._passes
        async with self._freeing:
            if self._passes == waiting_since:
                entries = await self._ledger.unresolved(wallet, MAX_ENTRIES)
                await self.resolve([e for e in entries if in_flight or e.state == "unknown" or self._expired(e)])
                self._passes += 1

    async def resolved(self, entry: Entry) -> Entry:
        await self.resolve([entry])
        return await self._ledger.get(entry.id)

    async def resolve(self, entries: Sequence[Entry]) -> None:
        """Settle or void what the chain proves."""
        for entry in entries:
            if entry.state == "reserved" and self._expired(entry):
                await self._ledger.release(entry)
        signed = [entry for entry in entries if entry.state in ("sent", "unknown")]
        with suppress(TimeoutError):
            async with asyncio.timeout(_PASS_SECONDS):
                for chain in {entry.authorization.chain for entry in signed}:
                    with suppress(RpcError):
                        await self._ask(chain, [e for e in signed if e.authorization.chain == chain])

    async def _ask(self, chain: Chain, entries: list[Entry]) -> None:
        await self._rpc.confirm(chain)
        try:
            block = await self._rpc.latest_block(chain)
        except RpcError:
            # Without a block's time, use can still be proven. Non-use cannot.
            block = None
        for start in range(0, len(entries), _AT_ONCE):
            batch = (self._prove(entry, block) for entry in entries[start : start + _AT_ONCE])
            for outcome in await asyncio.gather(*batch, return_exceptions=True):
                if outcome is not None:
                    raise outcome

    async def _prove(self, entry: Entry, block: Block | None) -> None:
        terms = entry.authorization
        # The state is read at the very block whose time is compared: "latest" twice may be two different nodes.
        is_used = await self._rpc.is_used(terms.chain, terms.payer, terms.nonce, block)
        if is_used or (block and block.timestamp > terms.valid_before):
            await self._ledger.record_proof(entry.id, used=is_used)

    def _expired(self, entry: Entry) -> bool:
        return entry.authorization.valid_before < self._ledger.time()
