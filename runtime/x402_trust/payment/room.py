"""Whether there is room for a payment, under the caps and in the wallet.

These looks come before the reservation, whose transaction has the last word. Before a refusal, the chain is asked
about the unresolved payments that are in the way.
"""

import time
from contextlib import suppress
from dataclasses import replace

from x402_trust.base.chains import Chain
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.payment.ledger import Funds, Ledger
from x402_trust.payment.order import Order
from x402_trust.payment.reconciler import Reconciler
from x402_trust.payment.rpc import Rpc, RpcError
from x402_trust.settings import Limits

# A node is asked about this many settled payments at most, before its balance is believed.
_MAX_UNSEEN = 25


class Room:
    def __init__(self, wallet: str, limits: Limits, ledger: Ledger, rpc: Rpc, reconciler: Reconciler) -> None:
        self._wallet = wallet
        self._limits = limits
        self._ledger = ledger
        self._rpc = rpc
        self._reconciler = reconciler

    async def check_caps(self, order: Order, amount: int) -> None:
        try:
            policy.check_caps(amount, await self._ledger.spent(self._wallet, order), self._limits)
        except PaymentRequiredError:
            await self._reconciler.free_room(self._wallet, in_flight=False)
            policy.check_caps(amount, await self._ledger.spent(self._wallet, order), self._limits)

    async def funds(self, order: Order, chain: Chain, amount: int) -> Funds | RpcError:
        """The balance, or why it is unknown. A payment that a cap refuses is not worth a question to the RPC."""
        await self.check_caps(order, amount)
        now = int(time.time())
        exposure = await self._ledger.exposure(self._wallet, chain.id, now)
        try:
            balance = await self._rpc.balance(chain, self._wallet)
            if balance >= amount > balance - exposure.lately:
                # It matters whether this node has seen our latest payments, so ask it, and then read again.
                exposure = replace(exposure, unresolved=exposure.unresolved | await self._unseen(chain, now))
                balance = await self._rpc.balance(chain, self._wallet)
        except RpcError as error:
            return error
        return Funds(balance, exposure)

    async def _unseen(self, chain: Chain, now: int) -> set[int]:
        """The settled payments that the node does not show yet. One that it shows stands for all before it."""
        unseen = set()
        with suppress(RpcError):
            for entry in await self._ledger.just_settled(self._wallet, chain.id, now, _MAX_UNSEEN):
                if await self._rpc.is_used(chain, self._wallet, entry.authorization.nonce, None):
                    break
                unseen.add(entry.id)
        return unseen
