"""Paying by EIP-3009. Whoever holds a signed transfer can redeem it once, for its whole amount, until it expires."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from x402_trust.base.chains import CHAINS, NETWORKS
from x402_trust.http.reply import Reply
from x402_trust.methods import addresses
from x402_trust.methods.eip3009 import mppx, offers
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm.rpc import Block, Rpc
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment import wire
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.method import (
    MAX_VALIDITY_SECONDS,
    Authorization,
    Offer,
    Prepared,
    Proof,
    RpcError,
    Signed,
    Skip,
)
from x402_trust.settings import Limits

# Facilitators refuse a transfer in its last six seconds, so we never sign for less than ten.
SETTLING_SECONDS = 6
MIN_VALIDITY_SECONDS = 10
# The chain is asked about this many payments at a time.
_AT_ONCE = 4


class Eip3009:
    name = "eip3009"
    scheme = "exact"
    rpc_setting = "X402_BASE_RPC_URL"

    def __init__(self, limits: Limits, wallet: Wallet | None, rpc: Rpc) -> None:
        self.networks: Sequence[str] = [CHAINS[chain].network for chain in limits.chains]
        self.payer = wallet.address if wallet else ""
        self._payees = limits.payees and frozenset(map(self.spelling, limits.payees))
        self._wallet = wallet
        self._rpc = rpc

    def spelling(self, address: str) -> str:
        return addresses.spelling(address)

    def read_offer(self, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
        if isinstance(offer := offers.read(self, accepted, quote), Skip):
            return offer
        if offer.network not in self.networks:
            chain = NETWORKS[offer.network]
            why = f"is on {chain.name} ({chain.id}), a chain that is not allowed"
            return Skip(why, setting="X402_ALLOWED_CHAINS", offer=offer)
        if not self._may_pay(offer.pay_to):
            return Skip(f"pays {offer.pay_to}, a payee that is not allowed", setting="X402_ALLOWED_PAY_TO", offer=offer)
        return offer

    async def prepare(self, offer: Offer, clocks: Clocks) -> Prepared:
        nonce, echo = f"0x{secrets.token_hex(32)}", wire.with_identifier(offer.quote)
        if mppx.binds_the_nonce(echo):
            nonce, echo = mppx.bound_nonce(offer.accepted, echo)
        # Follow the seller's clock, but never sign for more than five minutes by either clock.
        asked_for = clocks.seller + max(offer.timeout_seconds, MIN_VALIDITY_SECONDS)
        terms = Authorization(
            method=self.name,
            network=offer.network,
            payer=self.spelling(self.payer),
            pay_to=offer.pay_to,
            amount=offer.amount,
            reference=nonce,
            expires_at=min(asked_for, clocks.earliest + MAX_VALIDITY_SECONDS),
        )
        return Prepared(terms, (offer.accepted, echo))

    async def sign(self, prepared: Prepared) -> Signed:
        assert self._wallet is not None
        # A signer of the user's gets its address in its own spelling.
        transfer = replace(transfer_of(prepared.terms), payer=self.payer)
        payload = transfer.payload(await self._wallet.sign(transfer))
        return Signed(payload["signature"], wire.payment_header(payload, *prepared.details))

    def send_until(self, terms: Authorization) -> int:
        return terms.expires_at - SETTLING_SECONDS

    def is_allowed(self, terms: Authorization) -> bool:
        return terms.network in self.networks and self._may_pay(terms.pay_to)

    def header_for_repeat(self, header: str, offer: Offer, *, was_refused: bool) -> str:
        """A nonce that was derived from the old quote fits no other."""
        if mppx.binds_the_nonce(wire.decode_header(header) or {}):
            return header
        return wire.with_new_quote(header, offer.accepted, offer.quote, was_refused=was_refused)

    def read_receipt(self, reply: Reply, standard: wire.Receipt, amount_signed: int | None) -> wire.Receipt:
        receipt = (standard.success is None and mppx.receipt_in(reply)) or standard
        return replace(receipt, amount=amount_signed) if receipt.success else receipt

    async def balance(self, network: str) -> int:
        return await self._rpc.balance(NETWORKS[network], self.payer)

    async def is_visible(self, terms: Authorization) -> bool:
        return await self._rpc.is_used(NETWORKS[terms.network], terms.payer, terms.reference, None)

    async def proofs(self, network: str, payments: Sequence[Authorization]) -> AsyncIterator[Proof]:
        if (chain := NETWORKS.get(network)) is None:
            return
        await self._rpc.confirm(chain)
        try:
            block = await self._rpc.latest_block(chain)
        except RpcError:
            # Without a block's time we can still prove that a payment was used, but not that it never will be.
            block = None
        for start in range(0, len(payments), _AT_ONCE):
            asked = (self._prove(terms, block) for terms in payments[start : start + _AT_ONCE])
            answers = await asyncio.gather(*asked, return_exceptions=True)
            for proof in (answer for answer in answers if isinstance(answer, Proof)):
                yield proof
            for failure in (answer for answer in answers if isinstance(answer, BaseException)):
                raise failure

    async def _prove(self, terms: Authorization, block: Block | None) -> Proof | None:
        # Read the state at the very block whose time is compared. Two requests for "latest" may reach two nodes.
        if await self._rpc.is_used(NETWORKS[terms.network], terms.payer, terms.reference, block):
            return Proof(terms, terms.amount)
        return Proof(terms, None) if block and block.timestamp > terms.expires_at else None

    def _may_pay(self, address: str) -> bool:
        return not self._payees or self.spelling(address) in self._payees


def transfer_of(terms: Authorization) -> Transfer:
    return Transfer(NETWORKS[terms.network], terms.payer, terms.pay_to, terms.amount, terms.expires_at, terms.reference)
