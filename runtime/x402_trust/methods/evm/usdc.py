"""What the ways of paying on an EVM chain share: the wallet, the allowed terms, and a payment's life."""

from collections.abc import Sequence

from x402_trust.base.chains import CHAINS, NETWORKS
from x402_trust.methods import addresses
from x402_trust.methods.evm.rpc import Rpc
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.method import MAX_VALIDITY_SECONDS, Authorization, Offer, Skip
from x402_trust.settings import Limits

# Facilitators refuse a payment in its last six seconds, so we never sign for less than ten.
SETTLING_SECONDS = 6
MIN_VALIDITY_SECONDS = 10


class UsdcMethod:
    name: str
    scheme: str
    rpc_setting = "X402_BASE_RPC_URL"

    def __init__(self, limits: Limits, wallet: Wallet | None, rpc: Rpc) -> None:
        self.networks: Sequence[str] = [CHAINS[chain].network for chain in limits.chains]
        self.payer = wallet.address if wallet else ""
        self._payees = limits.payees and frozenset(map(self.spelling, limits.payees))
        self._wallet = wallet
        self._rpc = rpc

    def spelling(self, address: str) -> str:
        return addresses.spelling(address)

    def send_until(self, terms: Authorization) -> int:
        return terms.expires_at - SETTLING_SECONDS

    def is_allowed(self, terms: Authorization) -> bool:
        return terms.network in self.networks and self._may_pay(terms.pay_to)

    async def balance(self, network: str) -> int:
        return await self._rpc.balance(NETWORKS[network], self.payer)

    def _if_allowed(self, offer: Offer) -> Offer | Skip:
        if offer.network not in self.networks:
            chain = NETWORKS[offer.network]
            why = f"is on {chain.name} ({chain.id}), a chain that is not allowed"
            return Skip(why, setting="X402_ALLOWED_CHAINS", offer=offer)
        if not self._may_pay(offer.pay_to):
            return Skip(f"pays {offer.pay_to}, a payee that is not allowed", setting="X402_ALLOWED_PAY_TO", offer=offer)
        return offer

    def _terms(self, offer: Offer, clocks: Clocks, nonce: str, extra: str | None = None) -> Authorization:
        # Follow the seller's clock, but never sign for more than five minutes by either clock.
        asked_for = clocks.seller + max(offer.timeout_seconds, MIN_VALIDITY_SECONDS)
        return Authorization(
            method=self.name,
            network=offer.network,
            payer=self.spelling(self.payer),
            pay_to=offer.pay_to,
            amount=offer.amount,
            reference=nonce,
            expires_at=min(asked_for, clocks.earliest + MAX_VALIDITY_SECONDS),
            by_usage=offer.by_usage,
            extra=extra,
        )

    def _may_pay(self, address: str) -> bool:
        return not self._payees or self.spelling(address) in self._payees
