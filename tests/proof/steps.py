"""One paid call with one fault, on a real state file and with real signatures. A crash is a real SIGKILL."""

import os
import pickle
import signal
import traceback
from dataclasses import dataclass, replace

from tests.proof.simulation import Fate, Simulation
from tests.proof.solana import SolanaWorld
from tests.proof.upto import UptoWorldThatCharges
from tests.proof.witness import ANSWER, ONCE, Caps, Purchase, is_final
from tests.proof.world import JOB, PRICES, RENEWAL_PRICE, REPORT_PRICE, SHOP, STREAM, World
from x402_trust.store.sqlite import SqliteDatabase

FAULTS = ("error", "cancellation", "crash")


@dataclass(frozen=True)
class Scenario:
    """`room` is the daily cap. With `resent`, an earlier call's payment was lost on its way to the seller."""

    purchase: Purchase
    room: int
    resent: bool = False
    # Settings that replace those of the simulation, as pairs of name and value.
    settings: tuple = ()
    world: type = World


SCENARIOS = {
    "a cached look-up": Scenario(Purchase("look-up", "x402_trust_score", SHOP), REPORT_PRICE),
    "a renewal": Scenario(Purchase("renewal", "x402_watch_renew", "w1"), RENEWAL_PRICE),
    "a renewal with a key, sent again": Scenario(
        Purchase("key", "x402_watch_renew", "w1", True), RENEWAL_PRICE, resent=True
    ),
    # A report whose answer is lost has to be bought again.
    "a purchase from a seller": Scenario(Purchase("goods", "fetch", SHOP), PRICES[SHOP] + 2 * REPORT_PRICE),
    "a stream": Scenario(Purchase("stream", "fetch", STREAM, live=True), PRICES[STREAM] + 2 * REPORT_PRICE),
    "a seller's job": Scenario(Purchase("job", "fetch", JOB, waits=True), PRICES[JOB] + 2 * REPORT_PRICE),
    "a purchase on Solana": Scenario(
        Purchase("goods", "fetch", SHOP), PRICES[SHOP] + 2 * REPORT_PRICE, world=SolanaWorld
    ),
    "a purchase on Solana with a key, sent again": Scenario(
        Purchase("key", "fetch", SHOP, keyed=True),
        PRICES[SHOP],
        resent=True,
        settings=(("fetch_trusted", "shop.example.com"),),
        world=SolanaWorld,
    ),
    "a purchase by usage": Scenario(
        Purchase("goods", "fetch", SHOP), PRICES[SHOP] + 2 * REPORT_PRICE, world=UptoWorldThatCharges
    ),
    "a purchase by usage with a key, sent again": Scenario(
        Purchase("key", "fetch", SHOP, keyed=True),
        PRICES[SHOP],
        resent=True,
        settings=(("fetch_trusted", "shop.example.com"),),
        world=UptoWorldThatCharges,
    ),
}


class Strike(Fate):
    """The fault strikes at the step with this number. `last_words` is called before a crash."""

    def __init__(self, number=None, fault=None, last_words=None):
        self.steps = []
        self._number, self._fault, self._last_words = number, fault, last_words

    def fault(self, step):
        self.steps.append(step)
        return self._fault if len(self.steps) - 1 == self._number else None

    def crash(self, process):
        process.kill()
        self._last_words()
        os.kill(os.getpid(), signal.SIGKILL)


class _LosesThePayment(Fate):
    def reply(self, world, request, signed):
        return (502, {}, b"") if signed else world.serve(request)


def steps_of(scenario, path):
    simulation = _prepared(scenario, path)
    simulation.fate = counter = Strike()
    simulation.run(simulation.start().call(scenario.purchase))
    simulation.close()
    return counter.steps


def play(scenario, path, number, fault):
    """Strike, restart, repeat the call, and go on to the cap. Returns the violations and the story of the run."""
    simulation, purchase = _prepared(scenario, path), scenario.purchase
    first = simulation.start()
    if fault == "crash":
        _until_killed(simulation, first, purchase, number)
    else:
        simulation.fate = Strike(number, fault)
        simulation.run(_call_and_close(first, purchase))
    first.store.close()
    simulation.fate, witness = Fate(), simulation.witness
    struck = any(what.endswith(f"<- {fault}") for _, _, what in simulation.trace)
    witness.require(struck, "the proof", "the fault did not strike")

    def charged():
        used = simulation.world.books.used_at
        return [
            signed for nonce, signed in witness.signed.items() if nonce in used and signed.call.purchase == purchase
        ]

    second = simulation.start()
    # A caller who has had an uncached answer and calls again without a key wants another.
    if purchase.keyed or purchase.tool == "x402_trust_score" or not any(signed.told for signed in charged()):
        # A caller who leaves loses nothing, because the answer is saved all the same.
        lost = fault != "cancellation" and any(not signed.saved_at for signed in charged())
        outcome = simulation.run(second.call(purchase))
        if getattr(outcome, "reason", None) == "approval_required":
            # The answer that was lost was the report's, and the next call buys another.
            outcome = simulation.run(second.call(purchase))
        reason, expected = getattr(outcome, "reason", None), "charged_answer_lost" if lost else None
        witness.require(is_final(outcome) and reason == expected, ANSWER, f"the repeat ended in {reason}")
    witness.require(len(charged()) == 1, ONCE, f"it was charged {len(charged())} times")
    for job in simulation.world.books.jobs.values():
        if witness.signed[job.nonce].saved_at:
            polled = simulation.run(second.call(Purchase("poll", "fetch", job.url, waits=True)))
            witness.require(getattr(polled, "status_code", None) == 200, ANSWER, "the job's URL gave no result")

    # The cap has no room for another.
    more = "?size=2" if purchase.tool == "fetch" else "2"
    simulation.run(second.call(replace(purchase, name="another", subject=f"{purchase.subject}{more}", keyed=False)))
    # With a single fault, a write that has failed succeeds later.
    witness.ledger_has_failed = False
    return simulation.finish(pieces_lost_in_a_crash=1), simulation.story()


async def _call_and_close(process, purchase):
    await process.call(purchase)
    await process.core.payer.drain()
    await process.core.payer.unsaved.try_a_last_time()


def _prepared(scenario, path):
    caps = Caps(per_call=RENEWAL_PRICE, total=scenario.room, calls=3, daily=scenario.room, host_daily=scenario.room)
    simulation = Simulation(
        caps, _LosesThePayment(), lambda: SqliteDatabase(path), world=scenario.world, **dict(scenario.settings)
    )
    if scenario.resent:
        earlier = simulation.start()
        simulation.run(earlier.call(scenario.purchase))
        earlier.store.close()
    return simulation


def _until_killed(simulation, process, purchase, number):
    """Make the call in a child. Just before it dies, it passes on what has happened outside it, and nothing else."""
    world, (reading, writing) = simulation.world, os.pipe()

    def last_words():
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump((simulation.loop.time(), world.books, simulation.witness, simulation.trace), pipe)

    if (child := os.fork()) == 0:
        try:
            simulation.fate = Strike(number, "crash", last_words)
            simulation.run(process.call(purchase))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        news = pipe.read()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    died_at, world.books, simulation.witness, simulation.trace = pickle.loads(news)
    simulation.loop.skip(died_at - simulation.loop.time())
    world.token.restore()
    # The last commit of a killed process must still be there, and its unfinished one must be gone.
    simulation.look_at_the_ledger(process.store)
