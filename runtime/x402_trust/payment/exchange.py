"""One purchase, from the order to the answer. The step numbers are those of docs/payments.md.

Three rules make a crash at any point safe:

- The amount is counted before anything is signed, so the caps hold.
- The signature is on disk before it is sent, so the ledger has everything that a seller can redeem.
- The payment stays open until a caller has its answer, so a repeat finds it and signs nothing new.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from x402_trust.base.threads import delay_exit, program_is_ending
from x402_trust.errors import PaymentRequiredError, X402TrustError, with_facts
from x402_trust.http.reply import Reply
from x402_trust.payment import demands, offers, policy
from x402_trust.payment.account import Account
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.dispatch import Dispatch, Parcel
from x402_trust.payment.heartbeat import heartbeat
from x402_trust.payment.ledger import Entry, Funds, StoreError
from x402_trust.payment.method import Method, Offer, Prepared, RpcError, Sequential
from x402_trust.payment.order import Seller
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.recovery import Recovery
from x402_trust.payment.single_flight import Flight
from x402_trust.payment.turns import Turn
from x402_trust.payment.unsaved import Waiting
from x402_trust.records.calls import Payment

T = TypeVar("T")


class Exchange(Generic[T]):
    """Steps 1 to 6, which end with a signed payment. `Dispatch` has steps 7 to 10, which follow."""

    def __init__(self, account: Account, seller: Seller[T], flight: Flight) -> None:
        self._account = account
        self._ledger = account.ledger
        self._preflight = account.preflight
        self._seller = seller
        self._flight = flight
        self._turn = Turn(account.turns)
        self._recovery = Recovery(account, seller, self._turn)
        self._dispatch = Dispatch(account, seller, flight)
        self._early_funds: asyncio.Task[Funds | RpcError] | None = None
        # The price, the payer and the network for which that balance is read.
        self._expected: tuple[int, str, str] | None = None
        # The price that the caps allowed just before that reading, by host, as a redirect may lead to another one.
        self._allowed_prices: dict[str | None, int] = {}
        self._reserved: Payment | None = None
        self._warnings: list[str] = []
        self._exit_is_delayed = False

    async def run(self) -> Outcome[T]:
        try:
            return await self._buy()
        except X402TrustError as error:
            # Nothing has been sent, because `Dispatch` returns its errors as outcomes.
            return Outcome(error)
        finally:
            await self._turn.end()

    async def run_presigned(self, payment: Payment, header: str) -> Outcome[T]:
        """A payment that another wallet has signed starts at step 7, and has no entry in the ledger."""
        self._delay_exit()
        return await self._dispatch.send(Parcel(self._account.home_method, payment, header))

    async def run_collection(self, entry: Entry, reply: Reply) -> Outcome[T]:
        """An answer that an earlier payment has bought starts at step 8."""
        self._delay_exit()
        return await self._dispatch.collect(entry, reply)

    async def _buy(self) -> Outcome[T]:
        # 1. Use an answer that is already here: one that was paid for and reached no caller, or a cached one.
        if waiting := self._account.unsaved.get(self._seller.order):
            return await self._dispatch.resume(waiting)
        with self._flight.cancellable():
            if entry := await self._recovery.answered():
                return await self._dispatch.recover(entry)
            if (cached := await self._seller.cached()) is not None:
                return Outcome(cached)

        with self._reading_the_balance_meanwhile():
            # 2. Ask without paying. Anything but a 402 is free.
            with self._flight.cancellable():
                challenge = await self._seller.ask()
                if challenge.status != 402:
                    return Outcome(await self._seller.without_payment(challenge))
            if (quote := offers.read_payment_required(challenge)) is None:
                return Outcome(demands.without_a_quote(challenge, self._seller.role, self._seller.secrets))
            clocks = Clocks.compare(self._ledger.time(), challenge.time())

            try:
                found = await self._payment_for(quote, clocks)
            except (PaymentRequiredError, StoreError) as error:
                refusal = error if isinstance(error, PaymentRequiredError) else policy.without_ledger(error)
                shown = offers.quote_to_show(quote, self._account.methods.values())
                return Outcome(with_facts(refusal, status=402, quote=shown), released=self._reserved)
            finally:
                await self._preflight.release_hold(self._seller.order, was_used=self._reserved is not None)

        if isinstance(found, Waiting):
            return await self._dispatch.resume(found)
        entry, is_repeat = found
        if entry.answer_id or not entry.header or entry.id in self._account.arrivals:
            return await self._dispatch.recover(entry)
        self._delay_exit()
        return await self._dispatch.send(await self._parcel(entry, quote, clocks, is_repeat=is_repeat))

    async def _payment_for(self, quote: dict[str, Any], clocks: Clocks) -> tuple[Entry, bool] | Waiting:
        """The signed payment for the order, and whether an earlier call signed it.

        If an identical call has meanwhile got the answer and could not save it, this returns that answer instead.
        """
        if refusal := self._account.why_off(takes_payment=self._seller.takes_presigned_payment):
            raise refusal
        await self._account.open_jobs(self._seller.order.jobs)
        while True:
            with self._flight.cancellable():
                # 3. If an earlier call has signed a payment for this order, use that one, and sign no other.
                earlier = await self._recovery.take_over(clocks)
                if waiting := self._account.unsaved.get(self._seller.order):
                    return waiting
                if earlier:
                    return earlier, True

                # 4. Choose the offer. For a seller other than the service, the gate and a person decide here.
                offer = await self._seller.choose(quote, self._allowed_prices.pop(self._seller.order.host, None))
                await self._preflight.check_call_cap(self._seller.order, offer.amount, self._flight.call_cap)
                policy.refuse(clocks.refusals())
                await self._turn.wait(offer.method)
                funds = await self._funds(offer)

            with self._flight.call_cap.holding(offer.amount) as spend:
                # 5. In one transaction, check the freeze, the caps, the balance and the approval, and count the amount.
                #    If another call has just done so for this order, or has used its approval or the room for its
                #    trial, go back to step 3.
                reserve = partial(self._reserve, offer, clocks)
                if reserved := await self._preflight.with_funds(reserve, funds, self._seller.order, offer):
                    # 6. Sign, and write the signature to disk. After this, a cancellation stops nothing.
                    signed = await self._sign(*reserved, offer, clocks)
                    spend()
                    self._warnings += self._surprises(offer, funds, clocks)
                    return signed, False

    async def _reserve(self, offer: Offer, clocks: Clocks, funds: Funds | None) -> tuple[Entry, Prepared] | None:
        now = clocks.at(self._ledger.time())
        prepared = await offer.method.prepare(offer, now)
        entry = await self._ledger.reserve(self._recovery.search(now), prepared.terms, self._account.limits, funds)
        if entry is None:
            return None
        self._reserved = entry.payment
        self._account.last_prices[entry.seller] = offer.amount
        self._account.last_ways[entry.seller] = (offer.method, offer.network)
        return entry, prepared

    async def _sign(self, reserved: Entry, prepared: Prepared, offer: Offer, clocks: Clocks) -> Entry:
        """A signature that is not on disk never leaves this process, so any failure here releases the reservation."""
        try:
            self._stop_if_nobody_wants_it()
            with heartbeat(self._ledger, reserved.payment):
                signed = await offer.method.sign(prepared)
            # Hold up the program's exit before checking for it, so that the program cannot end between the two.
            self._delay_exit()
            self._stop_if_nobody_wants_it()
            if clocks.at(self._ledger.time()).seller >= offer.method.send_until(prepared.terms):
                raise PaymentRequiredError(
                    "signer_failed",
                    "The signer took so long that the payment would have expired before it could settle.",
                    "Nothing was sent. Try again, and sign sooner.",
                )
            sealed = signed._replace(header=self._seller.order.seal(signed.header))
            if entry := await self._ledger.commit_signature(reserved, sealed):
                return entry
            raise PaymentRequiredError(
                "reservation_lost",
                "The reservation was gone when the signer had finished, so the signature was thrown away.",
                "Nothing was sent. Another process may have made the same call; try again.",
            )
        except (asyncio.CancelledError, X402TrustError):
            with suppress(StoreError):
                await self._ledger.release(reserved)
            raise

    async def _parcel(self, entry: Entry, quote: dict[str, Any], clocks: Clocks, *, is_repeat: bool) -> Parcel:
        terms, method = entry.terms, self._account.methods[entry.terms.method]
        header = self._seller.order.unseal(entry.header or "")
        if is_repeat:
            header = offers.for_a_repeat(header, method, terms, quote, was_refused=entry.payment.http_status == 402)
        if is_repeat and isinstance(method, Sequential):
            with heartbeat(self._ledger, entry.payment):
                header = await method.renewed(terms, header)
        seconds_left = terms.expires_at - clocks.at(self._ledger.time()).earliest
        return Parcel(method, entry.payment, header, terms, seconds_left, is_repeat, self._warnings)

    def _surprises(self, offer: Offer, funds: Funds | RpcError, clocks: Clocks) -> Iterator[str]:
        """Warnings about what is unusual, but is within the caps and so has been paid."""
        if isinstance(funds, RpcError):
            yield f"The balance is unknown, so only the caps applied: the RPC {funds}. See {offer.method.rpc_setting}."
        yield from offer.warnings
        yield from self._preflight.warnings
        if (last := self._recovery.last_payee) and not offer.pays(last):
            yield f"The payee changed from {last} to {offer.pay_to}. X402_ALLOWED_PAY_TO can pin it."
        if clocks.complaint:
            yield clocks.complaint

    @contextmanager
    def _reading_the_balance_meanwhile(self) -> Iterator[None]:
        """If we know what price to expect, ask the RPC and the seller at the same time, which saves a round trip.

        This is left out if the order already has a payment, which takes up room until step 3 has used or released it.
        """
        account, order = self._account, self._seller.order

        async def read(method: Method, network: str, price: int) -> Funds | RpcError:
            exposure = await self._preflight.exposure_if_allowed(order, network, price)
            self._allowed_prices[order.host] = price
            return await self._preflight.funds(exposure, method, network, price)

        price = None if self._recovery.seen else order.listed_price
        method, network = account.last_ways.get(order.seller, (account.home_method, account.home_network))
        if price and network and self._flight.call_cap.allows(price) and account.why_off() is None:
            self._expected = (price, method.payer, network)
            self._early_funds = asyncio.create_task(read(method, network, price))
            self._early_funds.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            yield
        finally:
            if self._early_funds:
                self._early_funds.cancel()

    async def _funds(self, offer: Offer) -> Funds | RpcError:
        if self._early_funds and (offer.amount, offer.method.payer, offer.network) == self._expected:
            early, self._early_funds = self._early_funds, None
            # A cap that refused the early read is checked again, as a redirect may have led to another host since.
            with suppress(PaymentRequiredError):
                return await early
        exposure = await self._preflight.exposure_if_allowed(self._seller.order, offer.network, offer.amount)
        return await self._preflight.funds(exposure, offer.method, offer.network, offer.amount)

    def _delay_exit(self) -> None:
        if not self._exit_is_delayed:
            self._exit_is_delayed = True
            self._flight.task.add_done_callback(partial(_once_saved, delay_exit(asyncio.get_running_loop())))

    def _stop_if_nobody_wants_it(self) -> None:
        self._flight.stop_if_abandoned()
        if program_is_ending():
            raise PaymentRequiredError(
                "program_ending", "The program is ending.", "Nothing was sent. Pay before it ends."
            )


def _once_saved(allow_exit: Callable[..., None], task: asyncio.Task[Outcome[Any]]) -> None:
    if not (task.cancelled() or task.exception()) and (ending := task.result().ending):
        ending.add_done_callback(allow_exit)
    else:
        allow_exit()
