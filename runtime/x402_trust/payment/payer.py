"""From a quote to a signed payment that is safe to send.

In order: a payment that already stands for the request is used again; otherwise the offer is chosen, the balance
is read, one transaction checks the caps and reserves the amount, and only then is anything signed.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import Any

from x402_trust.base.clock import now_ms
from x402_trust.base.money import dollars
from x402_trust.errors import PaymentRequiredError, PaymentUnknownError
from x402_trust.http.transport import Reply
from x402_trust.payment import ledger, offers, policy
from x402_trust.payment.flights import Flight
from x402_trust.payment.ledger import Entry, Funds
from x402_trust.payment.offers import Offer
from x402_trust.payment.policy import Budget, Clocks
from x402_trust.payment.reconciler import Reconciler
from x402_trust.payment.rpc import Rpc, RpcError
from x402_trust.payment.wallet import Wallet
from x402_trust.payment.wire import Authorization
from x402_trust.service.request import Request
from x402_trust.settings import Settings
from x402_trust.store.database import Database, StoreError

# Another process that is making the same purchase is taken for dead after this long without a sign of life.
_PATIENCE_MS = 4000
_SIGN_OF_LIFE_SECONDS = 1
_POLL_SECONDS = 0.05
_BALANCE_READS = 3


@dataclass(frozen=True)
class Grant:
    """An entry that has a signed header to send, or an answer that is already saved."""

    entry: Entry
    repeated: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Purchase:
    """One attempt to buy. `newest_answer` is the last saved answer to the request that the caller knew of."""

    request: Request
    budget: Budget
    flight: Flight
    newest_answer: int


class Payer:
    def __init__(self, settings: Settings, wallet: Wallet | None, database: Database, rpc: Rpc) -> None:
        self.wallet = wallet
        self.reconciler = Reconciler(database, rpc)
        self._settings = settings
        self._limits = settings._limits
        self._database = database
        self._rpc = rpc

    async def authorize(self, purchase: Purchase, challenge: Reply) -> Grant:
        """Raises `PaymentRequiredError`, with the quote, if nothing may be signed."""
        payment_required = offers.read_payment_required(challenge)
        try:
            return await self._authorize(purchase, payment_required, Clocks.compare(time.time(), challenge.time()))
        except StoreError as error:
            refusal = PaymentRequiredError(error.reason, f"{error.message} Nothing is paid without it.", error.hint)
        except PaymentRequiredError as error:
            refusal = error
        refusal.status = 402
        refusal.quote = offers.quote_of(payment_required, self._limits)
        raise refusal

    @contextmanager
    def attending(self, entry_id: int | None) -> Iterator[None]:
        """While a signer or the service is slow, tell other processes that the entry is still being worked on."""

        async def show_life(entry_id: int) -> None:
            while True:
                await asyncio.sleep(_SIGN_OF_LIFE_SECONDS)
                with suppress(StoreError):
                    await self._database.write(ledger.attend, entry_id)

        task = asyncio.create_task(show_life(entry_id)) if entry_id else None
        try:
            yield
        finally:
            if task:
                task.cancel()

    async def _authorize(self, purchase: Purchase, payment_required: dict[str, Any], clocks: Clocks) -> Grant:
        wallet = self.wallet
        policy.check_on(self._settings, has_wallet=wallet is not None, takes_payment=True)
        assert wallet is not None
        while True:
            if standing := await self._standing(purchase, wallet, clocks):
                return Grant(self._still_allowed(standing), repeated=True)
            offer = offers.choose(payment_required, self._limits)
            purchase.budget.check(offer.amount)
            clocks.valid_before(offer.timeout_seconds)
            await wallet.ready()
            if grant := await self._reserve_within_funds(purchase, wallet, offer, clocks):
                return replace(grant, entry=await self._sign(purchase, wallet, grant.entry, offer, payment_required))

    async def _standing(self, purchase: Purchase, wallet: Wallet, clocks: Clocks) -> Entry | None:
        """The payment that stands for this request, once any other process has had time to finish with it."""
        last_sign, give_up = 0, 0.0
        look = (purchase.request.key, wallet.address, clocks.earliest, purchase.newest_answer)
        while entry := await self._database.read(ledger.standing, *look):
            if entry.attended_at != last_sign:
                # The wall clock may have been set back, so the wait has a limit of its own.
                last_sign, give_up = entry.attended_at, time.monotonic() + _PATIENCE_MS / 1000
            busy = entry.state in ("reserved", "sent") and now_ms() - last_sign < _PATIENCE_MS
            if busy and time.monotonic() < give_up:
                await asyncio.sleep(_POLL_SECONDS)
            elif entry.state == "reserved":
                await self._database.write(ledger.release, entry.id)
            else:
                return entry
        return None

    def _still_allowed(self, entry: Entry) -> Entry:
        terms, payees = entry.authorization, self._limits.payees
        if entry.answer_id or (
            terms.chain.id in self._limits.chains and (not payees or terms.pay_to.lower() in payees)
        ):
            return entry
        raise PaymentUnknownError(
            "payment_outcome_unknown",
            "An earlier payment for this call may have been charged. Its chain or payee is no longer allowed.",
            "It was not sent again. The call can be bought anew once that payment has expired, within five minutes.",
            payment=entry.payment,
        )

    async def _reserve_within_funds(
        self, purchase: Purchase, wallet: Wallet, offer: Offer, clocks: Clocks
    ) -> Grant | None:
        """Reserve. Where unresolved payments are in the way, the chain is asked about them before a refusal."""
        reads = 0
        while True:
            funds, warnings = await self._funds(wallet, offer, clocks)
            reads += 1
            try:
                grant = await self._reserve(purchase, wallet, offer, clocks, funds)
                return grant and replace(grant, warnings=(*warnings, *grant.warnings))
            except PaymentRequiredError as refusal:
                # A payment that has just settled is gone from the balance, and still counted as in flight.
                crowded = refusal.reason == "insufficient_balance" and funds and funds.balance >= offer.amount
                if not crowded or reads == _BALANCE_READS:
                    raise
            await self.reconciler.free_room(wallet.address, in_flight=True)

    async def _funds(self, wallet: Wallet, offer: Offer, clocks: Clocks) -> tuple[Funds | None, list[str]]:
        def look(db: Connection) -> tuple[frozenset[int], int]:
            # Only to spare the RPC a question: the check that counts is the reservation's.
            policy.check_caps(offer.amount, ledger.spent(db, wallet.address), self._limits)
            return ledger.in_flight(db, wallet.address, offer.chain.id, clocks.earliest)

        try:
            pending, newest = await self._database.read(look)
        except PaymentRequiredError:
            await self.reconciler.free_room(wallet.address, in_flight=False)
            pending, newest = await self._database.read(look)
        try:
            return Funds(await self._rpc.balance(offer.chain, wallet.address), pending, newest), []
        except RpcError as error:
            return None, [f"The balance is unknown, so only the caps applied: the RPC {error}. See X402_BASE_RPC_URL."]

    async def _reserve(
        self, purchase: Purchase, wallet: Wallet, offer: Offer, clocks: Clocks, funds: Funds | None
    ) -> Grant | None:
        """None if another payment has come to stand for the request meanwhile."""
        request, api_base = purchase.request, self._settings.api_base
        nonce = f"0x{secrets.token_hex(32)}"
        expiry = clocks.valid_before(offer.timeout_seconds)
        terms = Authorization(offer.chain, wallet.address, offer.pay_to, offer.amount, expiry, nonce)

        def reserve(db: Connection) -> Grant | None:
            if ledger.standing(db, request.key, wallet.address, clocks.earliest, purchase.newest_answer):
                return None
            payee = ledger.last_payee(db, api_base, wallet.address, offer.chain.id)
            entry = ledger.reserve(db, api_base, request, terms, self._limits, funds)
            warnings = tuple(_surprises(offer, request.route.price, payee, clocks))
            # The ledger spells the wallet in lower case; a signer gets its own spelling.
            return Grant(replace(entry, authorization=terms), repeated=False, warnings=warnings)

        purchase.flight.protect()
        purchase.budget.take(offer.amount)
        grant = None
        try:
            grant = await self._database.write(reserve)
        finally:
            if grant is None:
                purchase.budget.give_back(offer.amount)
        return grant

    async def _sign(
        self, purchase: Purchase, wallet: Wallet, reserved: Entry, offer: Offer, payment_required: dict[str, Any]
    ) -> Entry:
        try:
            if purchase.flight.give_up_if_abandoned():
                raise asyncio.CancelledError
            with self.attending(reserved.id):
                signature = await wallet.sign(reserved.authorization)
        except (asyncio.CancelledError, PaymentRequiredError):
            await self._database.write(ledger.release, reserved.id)
            purchase.budget.give_back(offer.amount)
            raise
        header = reserved.authorization.header(signature, offer.accepted, payment_required)
        if entry := await self._database.write(ledger.commit_header, reserved.id, header):
            return entry
        raise PaymentRequiredError(
            "reservation_lost",
            "The reservation was gone when the signer had finished, so the signature was thrown away.",
            "Nothing was sent. Another process may have made the same call; try again.",
        )


def _surprises(offer: Offer, listed_price: int, last_payee: str | None, clocks: Clocks) -> Iterator[str]:
    if offer.amount > listed_price:
        yield f"The price, {dollars(offer.amount)}, is above the listed {dollars(listed_price)}."
    if last_payee and last_payee.lower() != offer.pay_to.lower():
        yield f"The payee changed from {last_payee} to {offer.pay_to}. X402_ALLOWED_PAY_TO can pin it."
    if clocks.complaint:
        yield clocks.complaint
