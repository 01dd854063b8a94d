"""A seed's schedule: several programs on one ledger, their callers, and everything that goes wrong for them."""

import asyncio
import json
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from unittest.mock import patch

import httpx

from tests.proof.plans import AGENTS, PLENTY, Plan
from tests.proof.simulation import TIMEOUT_SECONDS, WALLET, Fate, Simulation, simulating
from tests.proof.witness import ROWS, is_final
from tests.proof.world import HOST, PRICES, RENEWAL_PRICE, RPC_HOST, World
from x402_trust.base import urls
from x402_trust.caps.cap import AgentRules, Periods
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.sandbox import permit2
from x402_trust.sandbox.stalls import Stall
from x402_trust.store import agents, controls
from x402_trust.store.database import SYNCED
from x402_trust.store.migrate import migrate
from x402_trust.store.sqlite import _Connection

_SELLERS = ",".join(url.removesuffix("/goods") for url in PRICES)
_FAULTS = ("error", "cancellation", "crash", "stop", "event")
_AT_STAKE = re.compile("payment|save|sign|event|piece")
_EVENTS = ("sleep", "skew", "freeze", "database")
# The middle of a day, and two seconds before the end of a day, a month, a leap February and a year.
_STARTS = ("2027-01-15T08:00:00", "2027-01-20T23:59:58")
_STARTS += ("2027-04-30T23:59:58", "2028-02-29T23:59:58", "2027-12-31T23:59:58")
# Longer than other calls wait for a sign of life, than a request may take, and than an authorization lasts.
_STALLS = (0.3, 1.5, 5, TIMEOUT_SECONDS + 1)
_JUMPS = (5, 200, 296, 310, 600, 3600, 50_000, 90_000)
_SKEWS = (0, 30, -30, 200, -200, 400, -400, 600, 3600, -3600, 90_000, -90_000)
# What a seller says in place of the goods, whether or not it has taken the money.
_EXCUSES = [
    (500, {}),
    (429, {}),
    (402, {"error": "no"}),
    (402, {"errorReason": "settlement_pending"}),
    (400, {"notCharged": True}),
]


class Schedule(Fate):
    """Each seed also draws how often each kind of fault strikes, so that some runs are calm and others are not."""

    def __init__(self, seed, world=World):
        self._random = chance = random.Random(seed)
        self._rates = {kind: chance.choice((0, 0, 0.005, 0.03)) for kind in _FAULTS}
        self._stalling, self._cheating = chance.choice((0, 0.01, 0.05)), chance.choice((0, 0.3, 0.6))
        # A run with only one or two kinds of event has more of each, and so meets their rare combinations sooner.
        self._events, self._eventful = chance.sample(_EVENTS, chance.choice((1, 2, 4))), chance.choice((0.15, 0.6))
        self._replays = {} if chance.random() < 0.3 else None
        self._store = _memory()
        self._store.reset()
        self._plan = plan = Plan(seed)
        trusted = None if plan.caps.trial_daily else chance.choice((None, _SELLERS, _SELLERS))
        self.simulation = Simulation(
            plan.caps,
            self,
            lambda: self._store,
            balance=chance.choice((PLENTY, PLENTY, PLENTY, 30_000, 2 * RENEWAL_PRICE)),
            wallet=_QuickWallet,
            world=world,
            fetch_trusted=trusted,
            gate_on_review=chance.choice(("allow", "allow", "review")),
        )
        self.simulation.world.clocks.start = datetime.fromisoformat(f"{chance.choice(_STARTS)}Z").timestamp()
        self._store_the_caps(plan.caps)
        self._programs = [self.simulation.start() for _ in range(chance.choice((1, 2, 2, 3)))]

    def play(self):
        """Returns the violations."""
        try:
            self.simulation.run(self._callers())
            for signed in self.simulation.witness.signed.values():
                if signed.host and self._random.random() < 0.5:
                    self.simulation.world.redeem(signed.terms)
            return self.simulation.finish()
        except Exception as error:
            return [*self.simulation.witness.violations, f"the run failed: {error!r}"]

    def tally(self):
        simulation = self.simulation
        counts = {"signed": len(simulation.witness.signed), "charged": len(simulation.world.books.used_at)}
        counts |= {f"room came back under {cap}": 1 for cap in simulation.witness.renewed}
        return simulation.tally + Counter(schedules=1, **counts)

    def fault(self, step):
        # A seller that cheats also cuts its streams off.
        if step.startswith("receive") and "event" in step and self._random.random() < self._cheating / 4:
            return "error"
        # Most steps come before the money is at stake, so those after it are given more than their share.
        draw = self._random.random() / (4 if _AT_STAKE.search(step) else 1)
        for kind, rate in self._rates.items():
            if (draw := draw - rate) < 0:
                if kind != "event":
                    return kind
                self._event()
                # If this process stops now, the others meet the event first.
                return self._random.choice((None, "stop"))
        return None

    def crash(self, process):
        process.kill()
        if self._random.random() < 0.25:
            for other in self._programs:
                other.kill()
            self.simulation.log("-", "the power fails", count="power cut")
            self._lose_unsynced_commits()

    def delay(self, step):
        draw = self._random.random()
        if draw < self._stalling:
            return self._random.choice(_STALLS)
        return draw / 20 if step in ("network", "signer") else draw / 500 if draw > 0.6 else 0

    def reply(self, world, request, signed):
        chance = self._random
        cheats = chance.random() < self._cheating
        if request.url.host == RPC_HOST and cheats:
            return (429, {}, b"") if chance.random() < 0.4 else world.serve(request, lag=chance.choice((3, 400)))
        if not signed:
            return world.serve(request)
        sent = (signed.terms.reference, request.url.path)
        if not cheats or chance.random() < 0.4:
            reply = (self._replays or {}).get(sent) or world.serve(request)
            if self._replays is not None and reply[0] < 300 and request.url.path not in world.books.jobs:
                self._replays[sent] = reply
            if not cheats:
                return reply
            headers = chance.choice(({}, reply[1]))
        else:
            headers = {}
            if chance.random() < 0.3:
                world.loop.call_later(chance.choice(_STALLS), world.redeem, signed.terms)
        if request.url.host == HOST and chance.random() < 0.25:
            return 200, {}, b"<html>Sign in to this network</html>"
        status, body = chance.choice(_EXCUSES)
        return status, headers, json.dumps(body).encode()

    def _store_the_caps(self, caps):
        self.simulation.log("-", str(caps))
        with self._store.transaction("write") as db:
            of_the_wallet = {"hourly": caps.hourly, "daily": caps.stored_daily, "monthly": caps.monthly}
            controls.set_budget(db, self.simulation.world.wallet, of_the_wallet, "the owner")
            for name in AGENTS:
                rules = AgentRules(Periods(caps.agent_hourly, caps.agent_daily, caps.agent_monthly))
                agents.add(db, name, rules, "the owner")

    async def _callers(self):
        for seconds, purchases in self._plan.rounds:
            if seconds:
                self._jump(seconds=seconds)
            for purchase in purchases:
                self.simulation.log("-", str(purchase))
            await asyncio.gather(*map(self._buy, purchases))

    async def _buy(self, purchase):
        """Call, and call again from any program, until there is an outcome or the caller gives up."""
        chance = self._random
        await asyncio.sleep(chance.choice((0, 0, 0.03, 0.1, 2)))
        for _ in range(3):
            index = chance.randrange(len(self._programs))
            if self._programs[index].dead:
                self._programs[index] = self.simulation.start()
            outcome = await self._programs[index].call(purchase)
            if outcome and is_final(outcome) and not (purchase.keyed and chance.random() < 0.3):
                return
            if getattr(outcome, "status", None) == 402 and not outcome.payment and chance.random() < 0.6:
                return
            if chance.random() < self._eventful:
                self._event()
            await asyncio.sleep(chance.choice((0, 0.05, 1, 5)))

    def _event(self):
        """The clock jumps, the database crashes under its clients, or the owner freezes or unfreezes the wallet."""
        chance, world = self._random, self.simulation.world
        kind = chance.choice(self._events)
        if kind == "database":
            self.simulation.log("-", "the database crashes", count="database crash")
            self._lose_unsynced_commits()
        elif kind == "freeze":
            # This may be inside a transaction, and the owner's comes after it.
            world.loop.call_soon(self._freeze, True)
            world.loop.call_later(chance.choice(_STALLS), self._freeze, False)
        elif kind == "sleep":
            self._jump(seconds=chance.choice(_JUMPS))
        else:
            self._jump(skew=chance.choice(_SKEWS))

    def _jump(self, **jump):
        self.simulation.world.jump(**jump)
        self.simulation.log("-", f"the clock jumps: {jump}", count="clock jump")

    def _lose_unsynced_commits(self):
        self._store.power_failed = self.simulation.witness.ledger_has_failed = True

    def _freeze(self, frozen):
        simulation, witness = self.simulation, self.simulation.witness
        with self._store.transaction("write") as db:
            (controls.freeze if frozen else controls.unfreeze)(db, simulation.world.wallet, "the owner")
            witness.committed(simulation.world, db.execute(ROWS), synced=True)
        witness.frozen_at = (witness.frozen_at or witness.now()) if frozen else None
        simulation.log("-", "frozen" if frozen else "unfrozen", count="freeze" if frozen else None)


class Memory:
    """SQLite in memory, with the real schema. Savepoints stand for the start, the last sync and a transaction."""

    def __init__(self):
        self._db = sqlite3.connect(":memory:", isolation_level=None, factory=_Connection, cached_statements=512)
        self._db.row_factory = sqlite3.Row
        self._db.execute("PRAGMA foreign_keys = ON")
        migrate(self._db)
        self._db.execute("BEGIN")
        self.reset()

    def reset(self):
        self.power_failed = False
        for statement in ("ROLLBACK", "BEGIN", "SAVEPOINT synced"):
            self._db.execute(statement)

    def close(self):
        """The next schedule uses it too, with its prepared statements."""

    @contextmanager
    def transaction(self, kind):
        db = self._db
        if self.power_failed:
            db.execute("ROLLBACK TO synced")
            self.power_failed = False
        db.now_ms = int(time.time() * 1000)
        if kind in ("read_latest", "read"):
            yield db
            return
        db.execute("SAVEPOINT work")
        try:
            yield db
        except BaseException:
            db.execute("ROLLBACK TO work")
            raise
        finally:
            db.execute("RELEASE work")
        if kind in SYNCED:
            db.execute("RELEASE synced")
            db.execute("SAVEPOINT synced")


_memory = cache(Memory)


class _QuickWallet:
    address = WALLET.address

    @staticmethod
    async def sign(_message):
        return bytes(65)


@contextmanager
def soaking():
    """For speed, no elliptic curve is computed, and a URL is parsed once."""
    with (
        simulating(),
        patch.object(Transfer, "signer", lambda terms, _: terms.payer),
        patch.object(permit2, "signer_of", lambda *_: WALLET.address.lower()),
        patch.object(httpx._urls, "urlparse", cache(httpx._urls.urlparse)),
        patch.object(urls, "parse", cache(urls.parse)),
        patch.object(Stall, "serves", lambda stall, url: url.host in stall.endpoint.resource),
    ):
        yield
