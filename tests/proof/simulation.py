"""The real client's parts in the invented world, with a step at each seam: store, signer, network and hand-over.

Nothing here names a step of the exchange. Whatever passes a seam is one, and `Fate` says what happens at it.
"""

import asyncio
import math
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from email.utils import formatdate
from functools import lru_cache, partial
from unittest.mock import patch

import httpx

from tests.proof.virtual import VirtualLoop
from tests.proof.witness import BODIES, ROWS, Call, Purchase, Witness
from tests.proof.world import EVENTS, HOST, RPC_HOST, Request, World, nonce_in
from x402_trust import PaymentRequiredError, Settings, X402TrustError, core
from x402_trust.caps.cap import Meter
from x402_trust.caps.windows import LAST_24_HOURS, LAST_HOUR, LIFETIME, THIS_MONTH
from x402_trust.http.download import Download
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.methods.upto import charges
from x402_trust.payment import exchange, handover, payer, recovery, turns
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, StoreError
from x402_trust.sellers.fetch import describe
from x402_trust.store import usage
from x402_trust.store.database import SYNCED, Database

KEY = "0x" + "5e" * 32
WALLET = Wallet.of(Settings(private_key=KEY))
TIMEOUT_SECONDS = 6
_WAIT_SECONDS = 10
# Longer than the product gathers a stream's bytes before it saves them, so that each event is saved by itself.
_SECONDS_BETWEEN_EVENTS = 0.3
_ARGUMENT = {"x402_trust_score": "resource", "x402_watch_renew": "watch_id", "x402_watch_create": "endpoint"}
_MAX_STEPS = 20_000
_INJECTED = "This was injected."
# The product's sums that the witness compares with its own, by the witness's names.
_METERS = {
    "hourly": Meter("wallet", LAST_HOUR),
    "daily": Meter("wallet", LAST_24_HOURS),
    "monthly": Meter("wallet", THIS_MONTH),
    "agent_hourly": Meter("agent", LAST_HOUR),
    "agent_daily": Meter("agent", LAST_24_HOURS),
    "agent_monthly": Meter("agent", THIS_MONTH),
    "job": Meter("job", LIFETIME),
    "process_job": Meter("process_job", LIFETIME),
}

# The call on whose behalf the running task works, and the task of its caller.
_call = ContextVar("call")
_caller = ContextVar("caller", default=None)
_running = None


class Fate:
    """What happens at each step. This one lets everything succeed."""

    def fault(self, step):
        """None, "error", "cancellation", "crash", or "stop": the process halts until others take it for dead."""

    def crash(self, process):
        process.kill()

    def delay(self, step):
        """Seconds for which other tasks run before this one goes on."""
        return 0.001

    def reply(self, world, request, signed):
        """`signed` is the payment in the request, if there is one."""
        return world.serve(request)


class Simulation:
    def __init__(self, caps, fate, open_store, *, balance=10**8, wallet=WALLET, world=World, **settings):
        global _running
        _running = self
        self.loop = VirtualLoop()
        self.world = world(self.loop, wallet.address, balance)
        self.witness = Witness(caps)
        self.fate, self.open_store, self.wallet = fate, open_store, wallet
        self.settings = _settings(caps, **world.settings(), **settings)
        self.trace, self.tally = [], Counter()
        self.processes = []
        self.acting = None
        self.loop.set_exception_handler(lambda _, about: self.witness.require(False, "a task failed", about))

    def run(self, work):
        """Run a coroutine, and then whatever it has left running."""
        result = self.loop.run_until_complete(work)
        while tasks := asyncio.all_tasks(self.loop):
            self.loop.run_until_complete(asyncio.wait(tasks))
        return result

    def start(self):
        self.processes.append(process := Process(self, f"process {len(self.processes) + 1}"))
        return process

    def log(self, who, what, count=None):
        if count:
            self.tally[count] += 1
        self.trace.append((self.loop.time(), who, what))

    def look_at_the_ledger(self, store):
        with store.transaction("read") as db:
            self.witness.committed(self.world, db.execute(ROWS), synced=False)

    def finish(self, pieces_lost_in_a_crash=math.inf):
        """Let every authorization expire, have the chain asked, and return the violations of the whole run.

        A killed process may lose the last pieces of a stream. With a database that stalls, that can be all of them.
        """
        self.fate, world = Fate(), self.world
        world.jump(seconds=world.latest_time() - world.true_time() + 1000, skew=0)
        process = self.start()
        self.run(process.core.payer.reconciler.free_room(world.wallet, in_flight=True))
        self.look_at_the_ledger(process.store)
        with process.store.transaction("read") as db:
            self.witness.check_at_rest(world, partial(process.counted_for, db))
            self.witness.check_streams(db.execute(BODIES), pieces_lost_in_a_crash=pieces_lost_in_a_crash)
        self.close()
        return self.witness.violations

    def close(self):
        for process in self.processes:
            process.store.close()
        self.loop.close()

    def story(self):
        return "\n".join(f"{at:9.3f}  {who:10} {what}" for at, who, what in self.trace)


class Process:
    """One program with a client. Once it is killed, none of its tasks gets past a seam."""

    def __init__(self, simulation, name):
        self.simulation, self.name = simulation, name
        self.store = simulation.open_store()
        self.dead = False
        self._stopped_until = 0
        self._asked_at = {}
        simulation.acting = self
        self.core = core.Core(simulation.settings, pinned_keys=simulation.world.service.keys)
        for method in self.core.payer.methods.values():
            method.sign = partial(self._sign, method.sign)

    def kill(self):
        self.dead = True
        self.simulation.witness.killed.add(self.name)

    def counted_for(self, db, purchase):
        spender = self._core_for(purchase)
        used = usage.read(db, self.simulation.world.wallet, spender.agent, jobs=spender.jobs).used
        return {name: used[meter] for name, meter in _METERS.items() if meter in used}

    async def call(self, purchase):
        """The result or the error that a caller gets, or None if it was cancelled, cut off or killed."""
        caller = asyncio.create_task(self._as_caller(Call(purchase, self.simulation.witness.now())))
        await asyncio.wait([caller])
        outcome = None if caller.cancelled() else caller.result()
        payment = outcome and outcome.payment
        said = _in_words(purchase, outcome)
        what = f"{purchase.name} gets {said}" + (f", payment {payment.id}" if payment else "")
        self.simulation.log(self.name, what, count=f"calls that got {said}")
        return outcome

    def step(self, name, error):
        """A point at which a fault can strike. `error` makes what this seam raises when it fails."""
        simulation = self.simulation
        if self.dead:
            raise asyncio.CancelledError
        assert len(simulation.trace) < _MAX_STEPS, "the run does not end"
        fault, call = simulation.fate.fault(name), _call.get(None)
        what = f"{call.purchase.name if call else '-'}: {name}"
        simulation.log(self.name, f"{what} <- {fault}" if fault else what, count=fault)
        if fault == "error":
            raise error()
        if fault == "cancellation" and (caller := _caller.get()):
            caller.cancel()
        if fault == "stop":
            self._stopped_until = simulation.loop.time() + HEARTBEAT_TIMEOUT_SECONDS + 1
        if fault == "crash":
            simulation.fate.crash(self)
            raise asyncio.CancelledError

    async def pause(self, name):
        if seconds := self.simulation.fate.delay(name):
            await asyncio.sleep(seconds)
        if (seconds := self._stopped_until - self.simulation.loop.time()) > 0:
            await asyncio.sleep(seconds)
        if self.dead:
            raise asyncio.CancelledError

    async def transact(self, kind, name, work):
        simulation = self.simulation
        await self.pause("store")
        simulation.acting = self
        with self.store.transaction(kind) as db:
            result = work(db)
            writes = kind not in ("read_latest", "read")
            self.step(f"commit {name}" if writes else f"read {name}", _store_error)
            rows = db.execute(ROWS).fetchall() if writes else None
        if writes:
            simulation.witness.committed(simulation.world, rows, synced=kind in SYNCED)
            self.step(f"committed {name}", _store_error)
        await self.pause("stored")
        return result

    async def exchange(self, request, seconds, limits=None):
        deadline = self.simulation.loop.time() + seconds
        try:
            async with asyncio.timeout_at(deadline):
                reply = await self._exchange(request)
        except TimeoutError as error:
            raise _broken(error) from None
        if not (reply.ok and reply.headers.get("content-type") == EVENTS):
            return reply
        response = httpx.Response(200, headers=reply.headers, content=self._events(nonce_in(request), reply.body))
        return replace(reply, body=b"", stream=Download(response, limits, deadline, _broken, lambda _: None))

    async def _events(self, nonce, body):
        """A stream's body. It can be cut before each event, and before its end."""
        events, cut = [event + b"\n\n" for event in body.split(b"\n\n")[:-1]], partial(httpx.ReadError, _INJECTED)
        for number, event in enumerate(events, 1):
            await self.pause("event")
            self.step("receive an event", cut)
            self.simulation.witness.streamed(nonce, self.name, events[:number])
            yield event
            await asyncio.sleep(_SECONDS_BETWEEN_EVENTS)
        self.step("receive the end of the events", cut)

    async def _exchange(self, request):
        simulation, witness, nonce = self.simulation, self.simulation.witness, nonce_in(request)
        job = simulation.world.books.jobs.get(request.url.path)
        what = "rpc" if request.url.host == RPC_HOST else "poll" if job else "payment" if nonce else "request"
        self.step(f"send {what}", lambda: BrokenExchange("unreachable", "No connection.", _INJECTED))
        if nonce:
            asked_at = self._asked_at[asyncio.current_task()]
            witness.sending(simulation.world, nonce, request.url, _call.get(), asked_at)
        elif what != "rpc":
            self._asked_at[asyncio.current_task()] = witness.now()
        await self.pause("network")
        status, headers, body = simulation.fate.reply(simulation.world, request, witness.signed.get(nonce))
        reply = Reply(status, httpx.Headers({**headers, "date": _date(int(simulation.world.true_time()))}), body)
        if nonce and reply.ok and "payment-response" in reply.headers:
            witness.delivered(nonce, body)
        elif job and status == 200:
            witness.delivered(job.nonce, body)
        await self.pause(f"reply to {what}")
        self.step(f"receive {status} to {what}", _broken)
        await self.pause("received")
        return reply

    async def _sign(self, sign, prepared):
        witness = self.simulation.witness
        self.step("sign", _signer_error)
        witness.signing(prepared.terms, _call.get(), self.name)
        await self.pause("signer")
        signature = await sign(prepared)
        self._asked_at[asyncio.current_task()] = witness.now()
        self.step("signed", _signer_error)
        await self.pause("signed")
        return signature

    async def _as_caller(self, call):
        """As the client's engine does it, with a step between the end of the work and the caller."""
        _call.set(call)
        _caller.set(asyncio.current_task())
        try:
            with handover.on_return():
                try:
                    outcome = await self._work(call.purchase)
                except X402TrustError as error:
                    outcome = error
                self.step("hand over", BrokenPipeError)
                await self.pause("hand-over")
        except BrokenPipeError:
            return None
        self.simulation.witness.told(self.simulation.world, call, outcome)
        return outcome

    def _core_for(self, purchase):
        """A copy of the core, as a server makes one for an agent's call."""
        own = self.core.acting_as(purchase.agent)
        return own.in_job(purchase.job, purchase.budget) if purchase.job else own

    async def _work(self, purchase):
        own, key = self._core_for(purchase), {"idempotency_key": purchase.name} if purchase.keyed else {}
        if purchase.tool != "fetch":
            return await own.service.call(purchase.tool, {_ARGUMENT[purchase.tool]: purchase.subject, **key})
        own.service.call = partial(self._call_for_the_gate, own.service.call)
        call = replace(describe(purchase.subject, **key), wait_seconds=_WAIT_SECONDS if purchase.waits else 0)
        return await (self._read_live(own.buyer, call) if purchase.live else own.buyer.fetch(call))

    async def _read_live(self, buyer, call):
        """As the client's streams do it, with a step after each piece, at which the caller may leave."""
        incoming, content = (await buyer.open(replace(call, is_live=True))).result(), b""
        try:
            while piece := await incoming.read():
                content += piece
                self.simulation.witness.took(incoming.result.payment, content)
                self.step("read a piece", BrokenPipeError)
                await self.pause("reader")
        except (BrokenPipeError, asyncio.CancelledError) as leaving:
            with handover.on_return(own=True):
                await incoming.close(is_lost=isinstance(leaving, asyncio.CancelledError))
            raise
        finally:
            await incoming.close()
        return replace(incoming.result, content=content)

    async def _call_for_the_gate(self, call_service, tool, arguments, *others):
        """A report is a purchase of its own, and the gate is its caller."""
        witness, goods = self.simulation.witness, _call.get().purchase
        witness.checked.add(_call.get())
        spender = {"agent": goods.agent, "job": goods.job, "budget": goods.budget}
        call = Call(Purchase(f"report for {goods.name}", tool, arguments["resource"], **spender), witness.now())
        token = _call.set(call)
        try:
            result = await call_service(tool, arguments, *others)
        except X402TrustError as error:
            witness.told(self.simulation.world, call, error)
            raise
        finally:
            _call.reset(token)
        witness.told(self.simulation.world, call, result)
        return result


class _Watched(Database):
    """A process's store, whose transactions run on the event loop and are steps."""

    place = "a simulation"

    def __init__(self, process):
        self.transaction, self.close, self._process = process.store.transaction, process.store.close, process

    transaction = snapshot = close = None

    def time(self):
        return time.time()

    def _submit(self, kind, work):
        # A step is named after the function that called `read`, `write` or their like.
        return self._process.transact(kind, sys._getframe(2).f_code.co_name, work)


class _Network:
    """A process's `Transport`."""

    def __init__(self, process):
        self._process = process

    is_the_real_network = False

    def proxy_for(self, url):
        return None

    def send(self, method, url, *, seconds, body=None, headers=None, **_):
        return self._process.exchange(Request(method, _url(url), httpx.Headers(headers), body), seconds)

    def exchange(self, request, peer, *, seconds, goods=None, **_):
        return self._process.exchange(request, seconds, goods)


_url = lru_cache(httpx.URL)
_date = lru_cache(partial(formatdate, usegmt=True))


@contextmanager
def simulating():
    """Give the product the clocks, store, network and process name of the latest `Simulation`, and no thread."""
    changes = [
        (time, "time", lambda: _running.world.ledger_time()),
        (time, "monotonic", lambda: _running.loop.time()),
        (core, "open_database", lambda _: _Watched(_running.acting)),
        (core, "Transport", lambda *_: _Network(_running.acting)),
        (Wallet, "of", lambda *_: _running.wallet),
        # A call that waits for a dead one would otherwise spend most of a run on looking.
        (recovery, "_POLL_SECONDS", 0.7),
        (turns, "_POLL_SECONDS", 0.7),
        (charges, "_BLOCK_SECONDS", 1),
        (usage, "this_process", lambda: _running.acting.name),
        *((module, "delay_exit", lambda _: lambda *_: None) for module in (exchange, payer)),
    ]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        yield


@lru_cache(maxsize=4096)
def _settings(caps, **others):
    usd = {name: f"{units / 1e6:.6f}" for name, units in vars(caps).items() if units is not None}
    values = {
        "api_base": f"https://{HOST}",
        "base_rpc_url": f"https://{RPC_HOST}",
        "state_dir": "/unused",
        "timeout_ms": TIMEOUT_SECONDS * 1000,
        "max_usd": usd["per_call"],
        "fetch_max_usd": usd["per_call"],
        "max_total_usd": usd["total"],
        "max_calls": caps.calls,
        "max_daily_usd": usd["daily"],
        "fetch_host_daily_usd": usd["host_daily"],
        "job": "the-process" if caps.process_job else None,
        "job_max_usd": usd.get("process_job"),
        "fetch_trial_usd": usd.get("trial_daily"),
    }
    settings = Settings(**values | others)
    assert not settings.problems
    return settings


def _in_words(purchase, outcome):
    if outcome is None:
        return "nothing"
    if isinstance(outcome, X402TrustError):
        return "a part of a stream" if outcome.arrived else outcome.reason
    if getattr(outcome, "job", None):
        return "an unfinished job"
    return "a job's result" if purchase.waits else "a whole stream" if purchase.live else "the answer"


def _broken(cause=None):
    return BrokenExchange("timeout" if isinstance(cause, TimeoutError) else "connection_lost", "It broke.", _INJECTED)


def _store_error():
    _running.witness.ledger_has_failed = True
    return StoreError("ledger_unavailable", "The ledger failed.", _INJECTED)


def _signer_error():
    return PaymentRequiredError("signer_failed", "The signer failed.", _INJECTED)
