"""Paying on Solana. We sign a transfer, and the seller's facilitator adds its own signature, pays the fee and sends it.

The same bytes can land only once. The same transfer under a newer blockhash would be a second payment.
"""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from x402_trust.base import solana
from x402_trust.errors import PaymentRequiredError
from x402_trust.http.reply import Reply
from x402_trust.http.transport import Transport
from x402_trust.methods.solana import offers
from x402_trust.methods.solana.history import History
from x402_trust.methods.solana.reference import Reference, digest_of
from x402_trust.methods.solana.rpc import Blockhash, SolanaRpc
from x402_trust.payment import wire
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.method import Authorization, Offer, Prepared, Proof, RpcError, Signed, Skip
from x402_trust.settings import Settings

# A blockhash that was read with the balance is used for this long. An older one would shorten the payment's life.
_FRESH_SECONDS = 3
_TO_TURN_ON = "To pay on Solana, set X402_SOLANA_KEY_FILE (`x402-trust wallet new --solana` makes the file)."


class Solana:
    """Without a wallet key for Solana, this only reads offers, so that a refusal can name the setting."""

    name = "solana"
    scheme = "exact"
    rpc_setting = "X402_SOLANA_RPC_URL"

    def __init__(self, settings: Settings, transport: Transport) -> None:
        self._key = settings._solana_key or b""
        self.payer = solana.address_of(self._key)
        self.networks: Sequence[str] = [solana.NETWORK] if self._key else []
        self._payees = settings._limits.payees
        self._rpc = SolanaRpc(settings, transport)
        self._recent: tuple[float, Blockhash] | None = None
        if self._key:
            from x402_trust.methods.solana import transaction

            self._transaction = transaction

    def spelling(self, address: str) -> str:
        return address

    def read_offer(self, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
        if isinstance(offer := offers.read(self, accepted, quote), Skip):
            return offer
        if not self._key:
            return Skip("is on Solana, and there is no wallet for Solana", offer=offer, to_turn_on=_TO_TURN_ON)
        fee_payer, _ = offers.signed_extras(accepted)
        if fee_payer == self.payer:
            return Skip("names our own wallet as its feePayer, which would then pay the network's fee in SOL")
        if fee_payer in self._transaction.accounts_without_a_key(self.payer, offer.pay_to):
            return Skip(f"has the feePayer {fee_payer}, which is a token account, a mint or a program")
        if not self._may_pay(offer.pay_to):
            return Skip(f"pays {offer.pay_to}, a payee that is not allowed", setting="X402_ALLOWED_PAY_TO", offer=offer)
        return offer

    async def prepare(self, offer: Offer, clocks: Clocks) -> Prepared:
        block, (fee_payer, memo) = await self._blockhash(), offers.signed_extras(offer.accepted)
        transfer = self._transaction.Transfer.new(self.payer, offer.pay_to, offer.amount, fee_payer, block.value, memo)
        terms = Authorization(
            method=self.name,
            network=offer.network,
            payer=self.payer,
            pay_to=offer.pay_to,
            amount=offer.amount,
            reference=str(Reference(block.slot, block.last_height, digest_of(transfer.unsigned()))),
            # The chain counts blocks and not seconds, so neither clock may make the payment seem to expire early.
            expires_at=max(clocks.local, clocks.seller) + offers.LIFETIME_SECONDS,
        )
        return Prepared(terms, (transfer, offer))

    async def sign(self, prepared: Prepared) -> Signed:
        """The ledger keeps the whole transaction, because a receipt needs it to prove the signature."""
        transfer, offer = prepared.details
        payload = {"transaction": base64.b64encode(transfer.signed(self._key)).decode()}
        header = wire.payment_header(payload, offer.accepted, wire.with_identifier(offer.quote))
        return Signed(payload["transaction"], header)

    def send_until(self, terms: Authorization) -> int:
        return terms.expires_at

    def is_allowed(self, terms: Authorization) -> bool:
        return terms.network in self.networks and self._may_pay(terms.pay_to)

    def header_for_repeat(self, header: str, offer: Offer, *, was_refused: bool) -> str:
        """The transaction names its fee payer and holds its memo, so it does not fit a quote that has others."""
        old = (wire.decode_header(header) or {}).get("accepted")
        if old and offers.signed_extras(old) != offers.signed_extras(offer.accepted):
            return header
        return wire.with_new_quote(header, offer.accepted, offer.quote, was_refused=was_refused)

    def read_receipt(self, reply: Reply, standard: wire.Receipt) -> wire.Receipt:
        return standard

    async def balance(self, network: str) -> int:
        """A payment needs a blockhash right after the balance. Asking for both at once saves it a round trip."""
        account = self._transaction.token_account(self.payer)
        return (await asyncio.gather(self._rpc.balance(account), self._read_a_blockhash_ahead()))[0]

    async def is_visible(self, terms: Authorization) -> bool:
        return any([proof.amount async for proof in self.proofs(terms.network, [terms])])

    async def proofs(self, network: str, payments: Sequence[Authorization]) -> AsyncIterator[Proof]:
        """While Solana is off we contact none of its nodes, and its payments stay as they are."""
        references = {terms: found for terms in payments if (found := Reference.parse(terms.reference))}
        for payer in dict.fromkeys(terms.payer for terms in references if network in self.networks):
            own = {terms: reference for terms, reference in references.items() if terms.payer == payer}
            history = History(self._rpc, payer, self._transaction.token_account(payer))
            await history.read_back_to(min(reference.slot for reference in own.values()))
            for terms, reference in own.items():
                if transaction_id := await history.transaction_with(reference):
                    yield Proof(terms, terms.amount, transaction_id)
                elif await history.rules_out(reference):
                    yield Proof(terms, None)

    async def _read_a_blockhash_ahead(self) -> None:
        with suppress(RpcError):
            self._recent = (time.time(), await self._rpc.blockhash())

    async def _blockhash(self) -> Blockhash:
        """From our own node. A seller's `recentBlockhash` could be of any age, so we could not tell when it expires."""
        try:
            await self._rpc.confirm()
            if self._recent and 0 <= time.time() - self._recent[0] < _FRESH_SECONDS:
                return self._recent[1]
            return await self._rpc.blockhash()
        except RpcError as error:
            raise PaymentRequiredError(
                "rpc_unavailable",
                f"A payment on Solana needs a recent block, and the RPC {error}.",
                f"Nothing was signed. Try again, or set {self.rpc_setting} to a working node of Solana.",
            ) from None

    def _may_pay(self, address: str) -> bool:
        return not self._payees or address in self._payees
