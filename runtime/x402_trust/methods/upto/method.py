"""Paying by usage. The seller's facilitator can redeem our signature once, for any amount up to the maximum.

Permit2 can move only what the token allows it. Unless that allowance is large enough already, a payment carries a
permit for exactly its maximum. Each permit needs the number after the last one, and replaces the allowance. That is why
these payments take turns.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from x402_trust.base.chains import NETWORKS
from x402_trust.errors import PaymentRequiredError
from x402_trust.http.reply import Reply
from x402_trust.methods.evm import accounts, permit2
from x402_trust.methods.evm.rpc import ALLOWANCE, PERMIT_NONCES, Rpc
from x402_trust.methods.evm.usdc import UsdcMethod
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.methods.upto import offers
from x402_trust.methods.upto.charges import Charges, both
from x402_trust.methods.upto.messages import SPONSORING, CappedTransfer, Permit
from x402_trust.payment import wire
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.method import Authorization, Offer, Prepared, Proof, RpcError, Sequential, Signed, Skip
from x402_trust.settings import Limits

_TO_TURN_ON = "To pay by usage, set X402_FETCH_SCHEMES=exact,upto."
_TO_INSTALL = "To pay by usage, install the package eth-account."


class Upto(UsdcMethod, Sequential):
    """While it is turned off, it pays nothing, but still asks the chain about the payments that it has made."""

    name = scheme = "upto"

    def __init__(self, limits: Limits, wallet: Wallet | None, rpc: Rpc) -> None:
        super().__init__(limits, wallet, rpc)
        self._is_on = self.scheme in limits.schemes

    def read_offer(self, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
        if accepted.get("scheme") != self.scheme:
            return Skip("is not paid by usage", is_foreign=True)
        offer = offers.read(self, accepted, quote)
        if isinstance(offer, Skip) or isinstance(offer := self._if_allowed(offer), Skip):
            return offer
        if not self._is_on:
            return Skip("is paid by usage (upto), which is turned off", offer=offer, to_turn_on=_TO_TURN_ON)
        if not accounts.is_installed():
            return Skip("is paid by usage (upto), which needs eth-account", offer=offer, to_turn_on=_TO_INSTALL)
        return offer

    def is_allowed(self, terms: Authorization) -> bool:
        return self._is_on and accounts.is_installed() and super().is_allowed(terms)

    async def prepare(self, offer: Offer, clocks: Clocks) -> Prepared:
        facilitator = self.spelling(offer.accepted["extra"]["facilitatorAddress"])
        terms = self._terms(offer, clocks, f"0x{secrets.token_hex(32)}", facilitator)
        try:
            permit = await self._permit_for(terms)
        except RpcError as error:
            raise PaymentRequiredError(
                "rpc_unavailable",
                f"A payment by usage needs the wallet's allowance and the number of its next permit. The RPC {error}.",
                f"Nothing was signed. Try again, or set {self.rpc_setting} to another node.",
            ) from None
        return Prepared(terms, (offer.accepted, wire.with_identifier(offer.quote), permit))

    async def sign(self, prepared: Prepared) -> Signed:
        assert self._wallet is not None
        accepted, echo, permit = prepared.details
        transfer = self._transfer(prepared.terms)
        payload = transfer.payload(await self._wallet.sign(transfer))
        echo = await self._with_permit(echo, permit) if permit else echo
        return Signed(payload["signature"], wire.payment_header(payload, accepted, echo))

    def header_for_repeat(self, header: str, offer: Offer, *, was_refused: bool) -> str:
        permit = wire.info_of(wire.decode_header(header) or {}, SPONSORING)
        quote = wire.with_info(offer.quote, SPONSORING, **permit) if "signature" in permit else offer.quote
        return wire.with_new_quote(header, offer.accepted, quote, was_refused=was_refused)

    async def renewed(self, terms: Authorization, header: str) -> str:
        """If another payment has used this one's permit number or its allowance, sign a new permit for it.

        The transfer stays the same, so it can still be charged only once. If anything fails, the old header is sent.
        """
        payment = wire.decode_header(header) or {}
        with suppress(RpcError, PaymentRequiredError):
            permit, is_used = await both(self._permit_for(terms), self.is_visible(terms))
            if permit and not is_used and wire.info_of(payment, SPONSORING).get("nonce") != str(permit.nonce):
                return wire.encode_header(await self._with_permit(payment, permit))
        return header

    def read_receipt(self, reply: Reply, standard: wire.Receipt) -> wire.Receipt:
        return standard

    async def is_visible(self, terms: Authorization) -> bool:
        return await permit2.is_used(self._rpc, NETWORKS[terms.network], terms.payer, terms.reference, None)

    async def proofs(self, network: str, payments: Sequence[Authorization]) -> AsyncIterator[Proof]:
        if (chain := NETWORKS.get(network)) is None:
            return
        charges = Charges(self._rpc, chain)
        # A purchase that has just been made is proven in one round trip.
        if len(payments) == 1 and (proof := await charges.by_the_receipt(payments[0])):
            yield proof
            return
        async for proof in charges.by_searching(payments):
            yield proof

    def _transfer(self, terms: Authorization) -> CappedTransfer:
        # A signer of the user's gets its address in its own spelling.
        return replace(CappedTransfer.of(terms), payer=self.payer)

    async def _permit_for(self, terms: Authorization) -> Permit | None:
        """None if the allowance is large enough. A permit would then only lower one that the owner may have given."""
        # In a thread, because the first call imports eth-account.
        await asyncio.to_thread(accounts.load)
        chain, rpc = NETWORKS[terms.network], self._rpc
        allowance, nonce = await both(
            rpc.read(chain, chain.usdc, ALLOWANCE, terms.payer, permit2.PERMIT2),
            rpc.read(chain, chain.usdc, PERMIT_NONCES, terms.payer),
        )
        return None if allowance >= terms.amount else Permit(self._transfer(terms), nonce)

    async def _with_permit(self, document: dict[str, Any], permit: Permit) -> dict[str, Any]:
        assert self._wallet is not None
        signature = await self._wallet.sign(permit)
        if len(signature) != 65:
            raise PaymentRequiredError(
                "signer_failed",
                "A permit needs a plain signature of 65 bytes, and the signer gave a smart wallet's.",
                "Nothing was sent. Take upto out of X402_FETCH_SCHEMES, or pay from a wallet that has a key.",
            )
        return wire.with_info(document, SPONSORING, **permit.info(signature))
