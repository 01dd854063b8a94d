"""Whether there is room for a payment, under the caps and in the wallet.

These looks come before the reservation, whose transaction has the last word. Before a refusal, the chain is asked
about the unresolved payments that are in the way.
"""

from contextlib import suppress
from dataclasses import replace

from x402_trust.base.chains import CHAINS, Chain
from x402_trust.base.money import dollars
from x402_trust.caps import check
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.payment.ledger import Funds, Ledger, StoreError
from x402_trust.payment.offers import Offer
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

    async def check_caps(self, order: Order, amount: int, first: int = 0) -> None:
        """`first` is the price of a payment to the service that would have to be made before this one."""
        policy.refuse(await self._refusals(order, amount, first))

    async def check_budget(self, order: Order, amount: int, budget: policy.Budget) -> None:
        """Refuse a price that is over the cap for one call, and name the other caps that it is over too."""
        if refusals := budget.refusals(amount):
            with suppress(StoreError):
                refusals += await self._refusals(order, amount)
            raise policy.all_of(refusals)

    async def obstacles(
        self, order: Order, amount: int, first: int = 0, chain: Chain | None = None
    ) -> list[PaymentRequiredError]:
        """One refusal for a freeze, for each cap that binds, and for a balance that is too low if the RPC gives it.

        `chain` is the offer's, and by default the first that is allowed. Without a wallet there is no balance to check.
        """
        refusals = await self._refusals(order, amount, first)
        if self._wallet and self._limits.chains:
            try:
                await self._check_balance(chain or CHAINS[self._limits.chains[0]], amount, first)
            except PaymentRequiredError as refusal:
                refusals.append(refusal)
        return refusals

    async def check_with_report(self, order: Order, offer: Offer, report_price: int) -> None:
        """Refuse a purchase that there would be no room for once its report had been bought."""
        try:
            await self.check_caps(order, offer.amount, report_price)
        except PaymentRequiredError as refusal:
            refusal.message += f" That counts the report that would be bought first, for {dollars(report_price)}."
            raise
        await self._check_balance(offer.chain, offer.amount, report_price)

    async def funds(self, order: Order, chain: Chain, amount: int) -> Funds | RpcError:
        """The balance, or why it is unknown. A payment that a cap refuses is not worth a question to the RPC."""
        if order.host is None:
            # A purchase from a seller makes this check itself, before it buys a report.
            await self.check_caps(order, amount)
        now = int(self._ledger.time())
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

    async def _refusals(self, order: Order, amount: int, first: int = 0) -> list[PaymentRequiredError]:
        async def look() -> list[PaymentRequiredError]:
            return check.refusals(await self._ledger.usage(self._wallet, order), self._limits, amount, first=first)

        if not await look():
            return []
        await self._reconciler.free_room(self._wallet, in_flight=False)
        return await look()

    async def _check_balance(self, chain: Chain, amount: int, first: int) -> None:
        """The service is paid on the first chain that is allowed, so `first` comes out of the balance only there."""
        needed = amount + (first if chain.id == self._limits.chains[0] else 0)
        with suppress(RpcError):
            policy.check_balance(needed, await self._rpc.balance(chain, self._wallet), 0, self._wallet)

    async def _unseen(self, chain: Chain, now: int) -> set[int]:
        """The settled payments that the node does not show yet. Once it shows one, it has the older ones too."""
        unseen = set()
        with suppress(RpcError):
            for entry in await self._ledger.just_settled(self._wallet, chain.id, now, _MAX_UNSEEN):
                if await self._rpc.is_used(chain, self._wallet, entry.authorization.nonce, None):
                    break
                unseen.add(entry.id)
        return unseen
