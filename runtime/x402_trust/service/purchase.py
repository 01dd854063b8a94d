"""A paid call: reuse an answer, or ask, pay, save and verify. What was paid for is saved before anything judges it."""

from contextlib import suppress
from dataclasses import replace
from sqlite3 import Connection
from typing import Any

from x402_trust.base.records import Payment, Result, Verification
from x402_trust.base.strict_json import parse_object
from x402_trust.errors import VerificationError, X402TrustError
from x402_trust.http.status import service_error
from x402_trust.http.transport import BrokenExchange, Reply
from x402_trust.payment import ledger, outcome, outside
from x402_trust.payment.flights import Flight, Flights
from x402_trust.payment.payer import Payer, Purchase
from x402_trust.payment.policy import Budget
from x402_trust.payment.wire import PAYMENT_HEADER, Receipt
from x402_trust.service.connection import Service
from x402_trust.service.decoding import Inspector
from x402_trust.service.request import Request
from x402_trust.service.saved import Archive
from x402_trust.settings import Settings
from x402_trust.store import answers, watches
from x402_trust.store.database import Database, StoreError

# A success whose body was cut off, or is a proxy's page, is a lost answer: its payment stays open for a repeat.
_NO_ANSWER = "not_json"


class Buyer:
    def __init__(
        self,
        settings: Settings,
        service: Service,
        payer: Payer,
        database: Database,
        inspector: Inspector,
        archive: Archive,
    ) -> None:
        self._settings = settings
        self._service = service
        self._payer = payer
        self._database = database
        self._inspector = inspector
        self._archive = archive
        self._flights: Flights[Result[Any]] = Flights()

    async def buy(self, request: Request, budget: Budget) -> Result[Any]:
        if (header := request.arguments.get("payment")) is not None:
            return await self._pass_on(request, header.strip())
        newest, young = 0, list[int]()
        # Without a usable file there is no cache. The payer will refuse, with the quote and the reason.
        with suppress(StoreError):
            max_age = 0 if request.arguments.get("fresh") else self._cache_seconds(request)
            newest, young = await self._database.read(answers.latest, request.key, max_age)
        warnings: list[str] = []
        if saved := await self._archive.reuse(request, young, warnings):
            return saved
        result, first = await self._flights.join(
            request.key, lambda flight: self._obtain(Purchase(request, budget, flight, newest))
        )
        return replace(result, charged=result.charged and first, warnings=(*warnings, *result.warnings))

    async def drain(self) -> None:
        await self._flights.drain()

    async def _pass_on(self, request: Request, header: str) -> Result[Any]:
        """Buy with another wallet's payment, unless that payment has bought this answer already."""
        payment = outside.describe(request, header)
        self._inspector.check_ready()
        with suppress(StoreError):
            bought = await self._database.read(answers.bought_with, request.key, payment.nonce)
            if saved := await self._archive.reuse(request, bought, []):
                return saved
        result, first = await self._flights.join(
            request.key + header, lambda flight: self._pay(request, flight, header, payment, repeated=False)
        )
        return replace(result, charged=first)

    async def _obtain(self, purchase: Purchase) -> Result[Any]:
        request, flight = purchase.request, purchase.flight
        reply = await self._service.send(request)
        if reply.ok:
            flight.protect()
            return await self._keep(request, flight, reply.body, None, Receipt())
        if reply.status != 402:
            raise service_error(reply, request.secrets)
        self._inspector.check_ready()
        grant = await self._payer.authorize(purchase, reply)
        entry = grant.entry
        if entry.answer_id:
            return await self._recover(request, entry)
        assert entry.header is not None
        result = await self._pay(request, flight, entry.header, entry.payment, repeated=grant.repeated)
        return replace(result, warnings=(*grant.warnings, *result.warnings))

    async def _recover(self, request: Request, entry: ledger.Entry) -> Result[Any]:
        """The answer that an earlier call bought and, cancelled or killed, never handed over."""
        try:
            result = await self._archive.answer_to(request, entry.answer_id or 0)
        except X402TrustError as error:
            await self._close(entry.payment)
            raise _paid_for(error, entry.payment, entry.answer_id) from None
        await self._close(entry.payment)
        return result

    async def _pay(
        self, request: Request, flight: Flight, header: str, payment: Payment, *, repeated: bool
    ) -> Result[Any]:
        flight.protect()
        reply: Reply | BrokenExchange
        try:
            with self._payer.attending(payment.id):
                reply = await self._service.send(request, {PAYMENT_HEADER: header})
        except BrokenExchange as broken:
            reply = broken
        receipt = outcome.receipt_of(reply)
        if isinstance(reply, Reply) and outcome.is_answer(reply):
            return await self._keep(request, flight, reply.body, payment, receipt)

        payment = outcome.with_receipt(payment, receipt)
        refused_again = repeated and outcome.is_refusal(reply)
        if payment.id:
            with suppress(StoreError):
                entry = await self._database.write(ledger.record_outcome, payment.id, receipt)
                if refused_again:
                    await self._payer.reconciler.resolve([entry])
                    entry = await self._database.read(ledger.get, entry.id)
                if entry.answer_id:
                    # Another process sent the same payment, and was the one to be answered.
                    return await self._recover(request, entry)
                payment = entry.payment
        if refused_again and payment.state != "void" and (payment.state == "settled" or outcome.says_used(reply)):
            if flight.callers:
                await self._close(payment)
            raise outcome.answer_lost(payment, reply.status)
        raise outcome.failure(reply, payment, [*request.secrets, header])

    async def _keep(
        self, request: Request, flight: Flight, body: bytes, payment: Payment | None, receipt: Receipt
    ) -> Result[Any]:
        saved_id, warnings = None, []
        try:
            saved_id, payment = await self._database.write(self._save, request, body, payment, receipt)
        except StoreError as error:
            payment = payment and outcome.with_receipt(payment, receipt)
            warnings.append(f"The answer could not be saved, so keep it yourself. {error}")
        if payment and payment.state != "settled":
            warnings.append("The answer came without a readable receipt of success. The payment counts as made.")
        try:
            result = await self._inspector.open(request.operation, request.question, body)
        except X402TrustError as error:
            await self._conclude(request, flight, saved_id, payment, Verification(verified=False, reason=error.reason))
            raise _paid_for(error, payment, saved_id, still_open=error.reason == _NO_ANSWER) from None
        await self._conclude(request, flight, saved_id, payment, result.verification)
        warnings += result.warnings
        return replace(result, payment=payment, charged=bool(payment), saved_id=saved_id, warnings=tuple(warnings))

    def _save(
        self, db: Connection, request: Request, body: bytes, payment: Payment | None, receipt: Receipt
    ) -> tuple[int, Payment | None]:
        api_base = self._settings.api_base
        if payment and payment.id:
            payment = ledger.record_outcome(db, payment.id, receipt).payment
        elif payment:
            payment = outcome.with_receipt(payment, receipt)
        saved_id = answers.save(db, api_base, request, body, payment)
        answers.index_scores(db, api_base, request.scored_urls, saved_id)
        if payment and payment.id:
            ledger.attach_answer(db, payment.id, saved_id)
        if request.operation.name in watches.TOOLS:
            with suppress(VerificationError):
                watches.record(db, api_base, request.operation.name, request.arguments, parse_object(body))
        return saved_id, payment

    async def _conclude(
        self, request: Request, flight: Flight, saved_id: int | None, payment: Payment | None, found: Verification
    ) -> None:
        # If nobody hears of this answer and no cache would find it, the payment stays open: a repeat gets it free.
        heard = flight.callers or (found.verified and self._cache_seconds(request))

        def conclude(db: Connection) -> None:
            if saved_id:
                answers.record_verification(db, saved_id, found)
            if payment and payment.id and found.reason == _NO_ANSWER:
                ledger.attach_answer(db, payment.id, None)
            elif payment and payment.id and heard:
                ledger.close(db, payment.id)

        with suppress(StoreError):
            await self._database.write(conclude)

    async def _close(self, payment: Payment) -> None:
        with suppress(StoreError):
            await self._database.write(ledger.close, payment.id or 0)

    def _cache_seconds(self, request: Request) -> int:
        return self._settings.cache_seconds if request.operation.cacheable else 0


def _paid_for(
    error: X402TrustError, payment: Payment | None, saved_id: int | None, *, still_open: bool = False
) -> X402TrustError:
    error.payment, error.saved_id = payment, saved_id
    if payment:
        error.message += " It was paid for" + (f", and is saved as answer {saved_id}." if saved_id else ".")
        error.hint += f" {outcome.on_repeating(payment)}" if still_open else " Calling again may pay again."
    return error
