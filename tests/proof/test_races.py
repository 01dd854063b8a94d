"""Orders of events that are too rare to leave to the soak's short part, each written out."""

import asyncio

import pytest

from tests.proof.schedules import Memory
from tests.proof.simulation import Fate, Simulation, simulating
from tests.proof.witness import Caps, Purchase
from tests.proof.world import JOB_WITH_FREE_POLLS, SHOP

PLAIN = Purchase("plain", "x402_watch_renew", "w1")
KEYED = Purchase("key", "x402_watch_renew", "w1", keyed=True)
PROXYS_PAGE = (200, {}, b"<html>Sign in</html>")


class Script(Fate):
    """`stops` are the steps at which a process halts for five seconds, once each and in this order.

    `replies` take the place of the replies to the first payments. None is the seller's own.
    """

    def __init__(self, stops=(), replies=()):
        self.stops, self._replies = list(stops), list(replies)

    def fault(self, step):
        return self.stops.pop(0) and "stop" if self.stops[:1] == [step] else None

    def reply(self, world, request, signed):
        return (signed and self._replies and self._replies.pop(0)) or world.serve(request)


@pytest.fixture
def simulation():
    store = Memory()
    with simulating():
        yield (simulation := Simulation(Caps(200_000, 10**7, 99, 10**7, 10**7), Fate(), lambda: store))
        assert not getattr(simulation.fate, "stops", None), "a step of the script never came"
        assert not simulation.finish(), simulation.story()


def calls(simulation, *timed):
    """Each purchase is called for by a process of its own, so many seconds from now."""

    async def call(seconds, purchase):
        await asyncio.sleep(seconds)
        return await simulation.start().call(purchase)

    async def together():
        return await asyncio.gather(*(call(*each) for each in timed))

    return simulation.run(together())


def test_a_proxys_page_that_comes_late_does_not_replace_the_answer(simulation):
    simulation.fate = Script(["receive 200 to payment"], [PROXYS_PAGE])
    late, answered, repeat = calls(simulation, (0, KEYED), (1, KEYED), (20, KEYED))
    assert (late.reason, repeat.content) == ("not_json", answered.content)


def test_a_proxys_page_that_is_judged_late_does_not_take_the_answer_with_it(simulation):
    simulation.fate = Script(["committed save"], [PROXYS_PAGE])
    late, _, answered, repeat = calls(simulation, (0, KEYED), (1, KEYED), (2, KEYED), (20, KEYED))
    assert (late.reason, repeat.content) == ("not_json", answered.content)


def test_a_seller_that_answered_the_repeat_first_is_not_marked_as_failing(simulation):
    simulation.fate = Script(["committed commit_signature"])
    overtaken, repeat = calls(simulation, (0, KEYED), (1, KEYED))
    assert overtaken.content == repeat.content
    with simulation.open_store().transaction("read") as db:
        assert [row["undelivered"] for row in db.execute("SELECT undelivered FROM payments")] == [0]


def test_an_answer_that_is_saved_while_the_chain_is_asked_is_not_called_lost(simulation):
    simulation.fate = Script(["receive 200 to payment", "receive 200 to rpc"])
    simulation.loop.call_later(0.5, lambda: simulation.world.jump(seconds=600))
    first, repeat = calls(simulation, (0, KEYED), (1, KEYED))
    assert repeat.content == first.content


def test_a_key_whose_payment_expired_unused_does_not_take_an_answer_that_another_call_has_had(simulation):
    simulation.fate = Script(replies=[(502, {}, b"")])
    calls(simulation, (0, KEYED))
    simulation.world.jump(seconds=600)
    plain, keyed = calls(simulation, (0, PLAIN), (10, KEYED))
    assert keyed.charged and keyed.data.expires_at > plain.data.expires_at


def test_a_key_does_not_come_to_stand_for_two_payments(simulation):
    # The first call with the key could share the plain purchase, which the second is too late to see.
    simulation.fate = Script(["receive 402 to request"])
    simulation.loop.call_later(4, simulation.fate.stops.append, "read search")
    slow, plain, quick, repeat = calls(simulation, (0, KEYED), (1, PLAIN), (6, KEYED), (20, KEYED))
    assert slow.content == quick.content == repeat.content != plain.content


def test_a_report_that_was_charged_and_lost_is_not_held_against_the_seller(simulation):
    class LosesTheReport(Fate):
        def reply(self, world, request, signed):
            reply = world.serve(request)
            return (500, reply[1], b"") if signed and signed.row_id == 1 and reply[0] == 200 else reply

    simulation.fate, goods = LosesTheReport(), Purchase("goods", "fetch", SHOP)
    *_, with_a_new_report = calls(simulation, (0, goods), (1, goods), (2, goods))
    assert with_a_new_report.decision.allowed


@pytest.mark.parametrize("lost", [False, True], ids=["an answer", "a lost answer"])
def test_a_call_that_follows_at_once_buys_anew_however_slowly_the_first_is_closed(simulation, lost):
    class ClosesSlowly(Fate):
        handed_over = False

        def delay(self, step):
            slow, self.handed_over = self.handed_over, step == "hand-over"
            return 0.3 if slow else 0.1

        def reply(self, world, request, signed):
            reply = world.serve(request)
            return (500, reply[1], b"") if lost and signed and signed.row_id == 1 and reply[0] == 200 else reply

    async def one_after_another(process):
        return [await process.call(PLAIN) for _ in range(2 + lost)]

    simulation.fate = ClosesSlowly()
    *_, first, second = simulation.run(one_after_another(simulation.start()))
    assert (first.payment.id, second.payment.id, second.charged) == (1, 2, True)


def test_a_call_does_not_join_one_that_has_already_found_no_answer(simulation):
    simulation.fate = Script(["receive 200 to payment", "read get"])
    slow, repeating = simulation.start(), simulation.start()

    async def call(process, seconds):
        await asyncio.sleep(seconds)
        return await process.call(KEYED)

    async def together():
        return await asyncio.gather(call(slow, 0), call(repeating, 1), call(repeating, 6))

    answered, too_early, late = simulation.run(together())
    assert (too_early.reason, late.content) == ("charged_answer_lost", answered.content)


def test_a_202_that_comes_late_does_not_replace_the_jobs_result(simulation):
    class AnswersTwice(Script):
        """The seller gives a payment the same reply again. Its first reply is ten seconds late."""

        first, delays = None, iter([10])

        def reply(self, world, request, signed):
            if not (signed and request.url == JOB_WITH_FREE_POLLS):
                return world.serve(request)
            self.first = self.first or world.serve(request)
            return self.first

        def fault(self, step):
            return super().fault(step) if self.first else None

        def delay(self, step):
            return next(self.delays, 0.001) if self.first and step == "received" else 0.001

    job = Purchase("key", "fetch", JOB_WITH_FREE_POLLS, keyed=True, waits=True)
    simulation.fate = AnswersTwice(["receive 202 to payment"])
    late, finished = calls(simulation, (0, job), (1, job))
    assert late.content == finished.content
