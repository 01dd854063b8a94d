"""Asking the chain what became of payments whose outcome is unknown. This runs only when the answer matters."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from x402_trust.payment.ledger import Entry, Ledger
from x402_trust.payment.method import Authorization, Method, RpcError

# A caller is waiting, so one pass is limited in size and time. What is left over waits for the next pass.
# Each way of paying has that time to itself, so that one slow node does not keep the others' payments unknown.
MAX_ENTRIES = 200
_PASS_SECONDS = 5


class Reconciler:
    def __init__(self, ledger: Ledger, methods: Mapping[str, Method]) -> None:
        self._ledger = ledger
        self._methods = methods
        self._freeing = asyncio.Lock()
        self._passes = 0

    async def free_room(self, wallet: str, *, in_flight: bool) -> None:
        """Resolve the payments that take up room under the caps. Callers that ask at the same time share one pass.

        With `in_flight`, this also asks about payments that are still on their way.
        """
        waiting_since = self._passes
        async with self._freeing:
            if self._passes == waiting_since:
                entries = await self._ledger.unresolved(wallet, MAX_ENTRIES)
                await self.resolve([e for e in entries if in_flight or e.state == "unknown" or self._has_expired(e)])
                self._passes += 1

    async def resolved(self, entry: Entry) -> Entry:
        await self.resolve([entry])
        return await self._ledger.get(entry.id)

    async def resolve(self, entries: Sequence[Entry]) -> None:
        """Settle or void what the chain proves. A payment by a method that this release lacks stays as it is."""
        ids: dict[tuple[str, str], dict[Authorization, int]] = defaultdict(dict)
        for entry in entries:
            if entry.state == "reserved" and self._has_expired(entry):
                await self._ledger.release(entry)
            elif entry.state in ("sent", "unknown") and entry.terms.method in self._methods:
                ids[entry.terms.method, entry.terms.network][entry.terms] = entry.id
        for (method, network), by_terms in ids.items():
            with suppress(TimeoutError, RpcError):
                async with asyncio.timeout(_PASS_SECONDS):
                    async for proof in self._methods[method].proofs(network, list(by_terms)):
                        await self._ledger.record_proof(by_terms[proof.terms], proof)

    def _has_expired(self, entry: Entry) -> bool:
        return entry.terms.expires_at < self._ledger.time()
