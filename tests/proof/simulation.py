"""The real client's parts in the invented world, with a step at each seam: store, signer, network and hand-over.

Nothing here names a step of the exchange. Whatever passes a seam is one, and `Fate` says what happens at it.
"""

import asyncio
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from email.utils import formatdate
from functools import lru_cache, partial
from unittest.mock import patch

import httpx

from tests.proof.virtual import VirtualLoop
from tests.proof.witness import ROWS, Call, Purchase, Witness
from tests.proof.world import HOST, RPC_HOST, Request, World, nonce_in
from x402_trust import PaymentRequiredError, Settings, X402TrustError, core
from x402_trust.caps.catalogue import WALLET_DAY
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment import exchange, handover, payer, recovery
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, StoreError
from x402_trust.sellers.fetch import describe
from x402_trust.store import usage
from x402_trust.store.database import SYNCED, Database

KEY = "0x" + "5e" * 32
WALLET = Wallet.of(Settings(private_key=KEY))
TIMEOUT_SECONDS = 6
_ARGUMENT = {"x402_trust_score": "resource", "x402_watch_renew": "watch_id", "x402_watch_create": "endpoint"}
_MAX_STEPS = 20_000
_INJECTED = "This was injected."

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
    def __init__(self, caps, fate, open_store, *, balance=10**8, wallet=WALLET, **settings):
        global _running
        _running = self
        self.loop = VirtualLoop()
        self.world = World(self.loop, wallet.address, balance)
        self.witness = Witness(caps)
        self.fate, self.open_store, self.wallet = fate, open_store, wallet
        self.settings = _settings(caps, **settings)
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

    def finish(self):
        """Let every authorization expire, have the chain asked, and return the violations of the whole run."""
        self.fate, world = Fate(), self.world
        world.jump(seconds=world.latest_time() - world.true_time() + 1000, skew=0)
        process = self.start()
        self.run(process.core.payer.reconciler.free_room(world.wallet, in_flight=True))
        self.look_at_the_ledger(process.store)
        with process.store.transaction("read") as db:
            self.witness.check_at_rest(world, usage.read(db, world.wallet).used[WALLET_DAY])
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
        self._call_service, self.core.service.call = self.core.service.call, self._call_for_the_gate

    def kill(self):
        self.dead = True

    async def call(self, purchase):
        """The result or the error that a caller gets, or None if it was cancelled, cut off or killed."""
        caller = asyncio.create_task(self._as_caller(Call(purchase, self.simulation.witness.now())))
        await asyncio.wait([caller])
        outcome = None if caller.cancelled() else caller.result()
        payment = outcome and outcome.payment
        said = getattr(outcome, "reason", "the answer") if outcome else "nothing"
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

    async def exchange(self, request, seconds):
        try:
            async with asyncio.timeout(seconds):
                return await self._exchange(request)
        except TimeoutError:
            raise BrokenExchange("timeout", "The request timed out.", "Try again.") from None

    async def _exchange(self, request):
        simulation, witness, nonce = self.simulation, self.simulation.witness, nonce_in(request)
        what = "rpc" if request.url.host == RPC_HOST else "payment" if nonce else "request"
        self.step(f"send {what}", lambda: BrokenExchange("unreachable", "No connection.", _INJECTED))
        if nonce:
            asked_at = self._asked_at[asyncio.current_task()]
            witness.sending(simulation.world, nonce, request.url.host, _call.get(), asked_at)
        elif what == "request":
            self._asked_at[asyncio.current_task()] = witness.now()
        await self.pause("network")
        status, headers, body = simulation.fate.reply(simulation.world, request, witness.signed.get(nonce))
        reply = Reply(status, httpx.Headers({**headers, "date": _date(int(simulation.world.true_time()))}), body)
        if nonce and reply.ok and "payment-response" in reply.headers:
            witness.delivered(nonce, body)
        await self.pause(f"reply to {what}")
        self.step(f"receive {status} to {what}", lambda: BrokenExchange("connection_lost", "It broke.", _INJECTED))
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
        self.simulation.witness.told(call, outcome)
        return outcome

    async def _work(self, purchase):
        key = {"idempotency_key": purchase.name} if purchase.keyed else {}
        if purchase.tool == "fetch":
            return await self.core.buyer.fetch(describe(purchase.subject, **key))
        return await self._call_service(purchase.tool, {_ARGUMENT[purchase.tool]: purchase.subject, **key})

    async def _call_for_the_gate(self, tool, arguments, *others):
        """A report is a purchase of its own, and the gate is its caller."""
        witness = self.simulation.witness
        call = Call(Purchase(f"report for {_call.get().purchase.name}", tool, arguments["resource"]), witness.now())
        token = _call.set(call)
        try:
            result = await self._call_service(tool, arguments, *others)
        except X402TrustError as error:
            witness.told(call, error)
            raise
        finally:
            _call.reset(token)
        witness.told(call, result)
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

    def resolves(self, url):
        return False

    def send(self, method, url, *, seconds, body=None, headers=None, **_):
        return self._process.exchange(Request(method, _url(url), httpx.Headers(headers), body), seconds)

    def exchange(self, request, peer, *, seconds, **_):
        return self._process.exchange(request, seconds)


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
        (core.Wallet, "of", lambda *_: _running.wallet),
        # A call that waits for a dead one would otherwise spend most of a run on looking.
        (recovery, "_POLL_SECONDS", 0.7),
        (usage, "this_process", lambda: _running.acting.name),
        *((module, "delay_exit", lambda _: lambda *_: None) for module in (exchange, payer)),
    ]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        yield


@lru_cache(maxsize=4096)
def _settings(caps, **others):
    usd = {name: f"{units / 1e6:.6f}" for name, units in vars(caps).items()}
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
    }
    settings = Settings(**values | others)
    assert not settings.problems
    return settings


def _store_error():
    return StoreError("ledger_unavailable", "The ledger failed.", _INJECTED)


def _signer_error():
    return PaymentRequiredError("signer_failed", "The signer failed.", _INJECTED)
