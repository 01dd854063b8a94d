"""One run over the operation table. `Trial.run` has the steps, in order.

Money moves only in `_buy`, through the client and its ledger. Each route is bought once, at no more than the price
that was shown, and nothing is ever repeated after a failure.
"""

import asyncio
import time

from tests.live import documents, terms
from tests.live.answers import Answers
from tests.live.questions import Questions, handles
from x402_trust import PaymentRequiredError, X402TrustError
from x402_trust.base.chains import CHAINS
from x402_trust.base.money import dollars
from x402_trust.caps.call import CallCap
from x402_trust.http.status import service_error
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.demands import without_a_quote
from x402_trust.payment.method import RpcError
from x402_trust.payment.offers import read_payment_required
from x402_trust.service.request import build, validate
from x402_trust_api.operations import OPERATIONS

# How long a node may take to show a payment that has settled.
CHAIN_SECONDS = 15
_REFUSED = (400, 401, 403, 404)


def name_of(route):
    return f"{route.method} {route.path}"


class Trial:
    def __init__(self, client, findings, captures):
        self._client, self._findings, self._captures = client, findings, captures
        self._api_base, self._limits = client.settings.api_base, client.settings._limits
        self._questions, self._answers = Questions(), Answers(findings)
        self._payee = terms.PAYEES.get(self._api_base)
        self._offers = {}
        self._payments = {}

    async def run(self, *, buy):
        await self._client.do(self._captures.attach)
        routes = [(operation, route) for operation in OPERATIONS.values() for route in operation.routes]
        free = [(operation, route) for operation, route in routes if not operation.spends]
        paid = [(operation, route) for operation, route in routes if operation.spends]

        # 1. The free routes. Those of a watch get a made-up id and secret, which they must refuse.
        await self._each(free, self._ask)
        # 2. The 402 of each paid route.
        await self._each(paid, self._quote)
        # 3. The prices, and what the budget covers.
        chosen = self._plan(paid, buy)
        # 4. The purchases, then the calls on what they have made. A cancellation comes last.
        await self._each([each for each in chosen if not handles(each[0])], self._buy)
        following = [each for each in routes if handles(each[0]) and (each in chosen or each in free)]
        await self._each(sorted(following, key=lambda each: each[1].method == "DELETE"), self._follow_up)
        # 5. The chain's word on each payment.
        with self._findings.step("the chain"):
            await self._client.do(self._check_chain)
        # 6. The published documents, with the schemas that the answers have named.
        print("Reading the published documents", flush=True)
        with self._findings.step(documents.PLACE):
            await documents.check_documents(self._api_base, self._answers.schema_types, self._findings, self._captures)

    async def _each(self, routes, step):
        for operation, route in routes:
            with self._findings.step(name_of(route)):
                await step(operation, route)

    async def _ask(self, operation, route):
        print(f"Asking {name_of(route)}", flush=True)
        if not handles(operation):
            self._questions.learn_endpoints(await self._call(operation, route))
            return
        place, reply = name_of(route), await self._send(operation, route)
        if reply.status in _REFUSED:
            self._findings.seen(place, f"A made-up id gets HTTP {reply.status}.")
            self._answers.check_error(place, reply)
        elif reply.ok and not any(parameter.location == "bearer" for parameter in operation.parameters):
            self._answers.check(place, self._last.request, self._last.document or {})
        else:
            self._unexpected(place, reply, "a refusal of a made-up id")

    async def _quote(self, operation, route):
        print(f"Asking the price of {name_of(route)}", flush=True)
        place, reply = name_of(route), await self._send(operation, route)
        if handles(operation) and reply.status in _REFUSED:
            self._findings.untried(place, f"Its 402 needs a real id: a made-up one gets HTTP {reply.status}.")
            self._offers[route] = None
        elif reply.status == 402:
            self._check_quote(route, reply)
        else:
            self._unexpected(place, reply, "a 402")

    def _check_quote(self, route, reply):
        place = name_of(route)
        try:
            if (quote := read_payment_required(reply)) is None:
                raise without_a_quote(reply, "service", ())
        except X402TrustError as error:
            self._findings.differs(place, error.message)
            return
        self._findings.differs(place, *terms.quote_differences(reply, quote, route, self._limits))
        if complaint := Clocks.compare(time.time(), reply.time()).complaint:
            self._findings.seen("the clock", complaint)
        try:
            offer = self._offers[route] = terms.offer_in(quote, self._limits)
        except PaymentRequiredError:
            return
        self._payee = self._payee or offer.pay_to
        if offer.pay_to.lower() != self._payee.lower():
            self._findings.differs(place, f"The payee is {offer.pay_to}, and we expect {self._payee}.")

    def _price(self, route):
        """The quoted price, or the listed one where a quote needs a real id."""
        return self._offers[route].amount if self._offers[route] else route.price

    def _plan(self, paid, buy):
        """Every tool's first route comes before any larger tier, so that a small budget shows the most."""
        quoted = sorted(
            (each for each in paid if each[1] in self._offers), key=lambda each: each[0].routes.index(each[1])
        )
        chosen, total, budget = [], 0, self._limits.total
        print("\nPrices:")
        for operation, route in quoted:
            price, offer = self._price(route), self._offers[route]
            if not buy:
                obstacle = "no BUDGET was given"
            elif total + price > budget:
                obstacle = f"it does not fit the budget of {dollars(budget)}"
            else:
                obstacle = "it is over X402_MAX_USD" if price > self._limits.per_call else None
            if obstacle:
                self._findings.untried(name_of(route), f"It was not bought, as {obstacle}.")
            else:
                chosen.append((operation, route))
                total += price
            payee = f"to {offer.pay_to}" if offer else "as listed"
            print(f"  {'skip' if obstacle else 'buy '}  {dollars(price):7} {name_of(route):32} {payee}")
        whole = dollars(sum(self._price(route) for _, route in quoted))
        plan = f"Buying for {dollars(total)} of a budget of {dollars(budget)}." if buy else "Nothing will be bought."
        print(f"All of them cost {whole}. {plan}\n", flush=True)
        return chosen

    async def _follow_up(self, operation, route):
        place = name_of(route)
        if not self._questions.has_handles(operation):
            self._findings.untried(place, "Its answer needs an id that only a purchase by this run can give.")
        elif operation.spends:
            await self._buy(operation, route)
        else:
            print(f"Asking {place}", flush=True)
            first = await self._call(operation, route)
            if first and self._questions.arguments(operation, route).get("new_only"):
                self._answers.check_second_poll(place, first, await self._call(operation, route))

    async def _buy(self, operation, route):
        print(f"Buying {name_of(route)}", flush=True)
        start = len(self._captures.exchanges)
        document = await self._call(operation, route, CallCap(self._price(route)))
        for capture in self._captures.exchanges[start:]:
            if capture.reply and capture.reply.status == 402 and not capture.added:
                self._check_quote(route, capture.reply)
        if document and not operation.cacheable and not handles(operation):
            self._answers.check_handles(name_of(route), operation, document)
            self._questions.learn_handles(document)
        if document and any(p.kind == "resource" and p.schema["type"] == "array" for p in operation.parameters):
            self._answers.check_batch(name_of(route), self._questions, document)

    async def _call(self, operation, route, cap=None):
        """Call a tool as a user would, and check what came. Returns the answer, also one that the client withheld."""
        place, start = name_of(route), len(self._captures.exchanges)
        arguments = self._questions.arguments(operation, route)
        result = error = None
        try:
            result = await self._client.do(lambda core: core.service.call(operation.name, arguments, cap))
        except X402TrustError as raised:
            error = raised
        last = self._last if len(self._captures.exchanges) > start else None
        reply = last and last.reply

        if payment := (result or error).payment:
            self._payments[place] = (payment, bool(reply and reply.ok))
        if isinstance(error, PaymentRequiredError):
            self._findings.failed(place, f"The client did not pay ({error.reason}): {error.message}")
        elif error and (not reply or _is_outage(reply) or error.reason in ("timeout", "connection_lost")):
            self._findings.failed(place, f"{error.reason}: {error}")
        elif error:
            self._findings.differs(place, f"{error.reason}: {error.message}")
            if reply.status in _REFUSED:
                self._answers.check_error(place, reply)
        elif not last:
            self._findings.untried(place, "An earlier call had paid for this answer, so the client did not ask again.")
        if not reply or not reply.ok or last.document is None:
            return result.raw if result else {}
        if payment:
            self._findings.differs(place, *terms.receipt_differences(reply, payment))
        self._answers.check(place, last.request, last.document)
        return last.document

    async def _send(self, operation, route):
        """The client's own request, sent below the layer that can pay."""
        request = build(operation, validate(operation, self._questions.arguments(operation, route)), self._api_base)
        return await self._client.do(lambda core: core.service.connection.send(request))

    @property
    def _last(self):
        return self._captures.exchanges[-1]

    def _unexpected(self, place, reply, expected):
        if _is_outage(reply):
            raise service_error(reply, ())
        self._findings.differs(place, f"We expect {expected}, and it answered HTTP {reply.status}.")

    async def _check_chain(self, core):
        if not self._payments:
            return
        signed = sum(payment.amount for payment, _ in self._payments.values())
        self._findings.seen("the wallet", f"It signed {len(self._payments)} payments, for {dollars(signed)} in all.")
        chains, deadline = {chain.network: chain for chain in CHAINS.values()}, time.monotonic() + CHAIN_SECONDS
        for place, (payment, answered) in self._payments.items():
            chain = chains[payment.network]
            while True:
                try:
                    await core.rpc.confirm(chain)
                    used, trouble = await core.rpc.is_used(chain, payment.payer, payment.nonce, None), None
                except RpcError as error:
                    used, trouble = False, error
                if used or time.monotonic() >= deadline:
                    break
                await asyncio.sleep(1)
            if trouble:
                self._findings.failed(place, f"The payment was not looked up: the RPC {trouble}.")
            elif answered and not used:
                self._findings.differs(place, "It was answered, and the chain does not show its payment as used.")
            else:
                self._findings.seen(place, f"The chain shows the payment as {'used' if used else 'unused so far'}.")


def _is_outage(reply):
    return reply.status == 429 or reply.status >= 500
