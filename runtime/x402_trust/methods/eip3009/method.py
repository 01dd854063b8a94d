"""Paying by EIP-3009. Whoever holds a signed transfer can redeem it once, for its whole amount, until it expires."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from x402_trust.base.chains import NETWORKS
from x402_trust.http.reply import Reply
from x402_trust.methods.eip3009 import mppx
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm import offers
from x402_trust.methods.evm.rpc import Block
from x402_trust.methods.evm.usdc import UsdcMethod
from x402_trust.methods.offers import shown
from x402_trust.payment import wire
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.method import (
    Authorization,
    Offer,
    Prepared,
    Proof,
    RpcError,
    Signed,
    Skip,
)

# The chain is asked about this many payments at a time.
_AT_ONCE = 4


class Eip3009(UsdcMethod):
    name = "eip3009"
    scheme = "exact"

    def read_offer(self, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
        if accepted.get("scheme") != self.scheme:
            return Skip(f"has the scheme {shown(accepted.get('scheme'))}, not exact", is_foreign=True)
        extra = accepted.get("extra") or {}
        if not isinstance(extra, dict) or extra.get("assetTransferMethod") not in (None, "eip3009"):
            return Skip("asks for a transfer method other than EIP-3009, such as Permit2", is_foreign=True)
        offer = offers.read(self, accepted, quote, extra)
        return offer if isinstance(offer, Skip) else self._if_allowed(offer)

    async def prepare(self, offer: Offer, clocks: Clocks) -> Prepared:
        nonce, echo = f"0x{secrets.token_hex(32)}", wire.with_identifier(offer.quote)
        if mppx.binds_the_nonce(echo):
            nonce, echo = mppx.bound_nonce(offer.accepted, echo)
        return Prepared(self._terms(offer, clocks, nonce), (offer.accepted, echo))

    async def sign(self, prepared: Prepared) -> Signed:
        assert self._wallet is not None
        # A signer of the user's gets its address in its own spelling.
        transfer = replace(transfer_of(prepared.terms), payer=self.payer)
        payload = transfer.payload(await self._wallet.sign(transfer))
        return Signed(payload["signature"], wire.payment_header(payload, *prepared.details))

    def header_for_repeat(self, header: str, offer: Offer, *, was_refused: bool) -> str:
        """A nonce that was derived from the old quote fits no other."""
        if mppx.binds_the_nonce(wire.decode_header(header) or {}):
            return header
        return wire.with_new_quote(header, offer.accepted, offer.quote, was_refused=was_refused)

    def read_receipt(self, reply: Reply, standard: wire.Receipt) -> wire.Receipt:
        return (standard.success is None and mppx.receipt_in(reply)) or standard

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


def transfer_of(terms: Authorization) -> Transfer:
    return Transfer(NETWORKS[terms.network], terms.payer, terms.pay_to, terms.amount, terms.expires_at, terms.reference)
