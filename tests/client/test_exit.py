"""A program ends when its own work does, and a payment in flight is saved first."""

import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.stage import Hold, url

pytestmark = pytest.mark.slow

BUY_IN_A_DAEMON_THREAD = """
    def buy():
        try:
            client.trust_score(resource=url(1))
        except X402TrustError as error:
            print(error.reason)

    buyer = threading.Thread(target=buy, daemon=True)
    buyer.start()
    input()
"""


@pytest.mark.parametrize(
    "source",
    [
        "client = Client(); client.trust_score(resource=url(1))",
        "client = AsyncClient(); asyncio.run(client.trust_score(resource=url(1)))",
        "from x402 import x402ClientSync; from x402_trust.guard import guard\n"
        "http = guard(x402ClientSync()); Client().trust_score(resource=url(1))",
    ],
    ids=["Client", "AsyncClient", "guard"],
)
def test_a_program_that_never_closes_its_client_exits(stage, program, source):
    assert program(source).output() == []
    assert [(row["state"], row["closed"]) for row in stage.rows()] == [("settled", 1)]


def test_a_client_that_is_dropped_leaves_no_thread_and_no_open_file(program):
    source = """
        import gc, psutil

        def held():
            gc.collect()
            return threading.active_count(), psutil.Process().num_fds()

        before = held()
        for n in range(5):
            Client().trust_score(resource=url(n))
        while held() != before:
            time.sleep(0.05)
        print("released")
    """
    assert program(source).output() == ["released"]


@pytest.mark.parametrize("ending", ["daemon thread", "asyncio.run", "Ctrl-C"])
def test_a_payment_in_flight_is_saved_before_the_exit_and_its_repeat_is_free(stage, program, ending):
    sources = {
        "daemon thread": f"\n    client = Client(){BUY_IN_A_DAEMON_THREAD}",
        "asyncio.run": """
            async def main():
                call = asyncio.create_task(AsyncClient().trust_score(resource=url(1)))
                await asyncio.to_thread(input)

            asyncio.run(main())
        """,
        "Ctrl-C": """
            Client().trust_score(resource=url(1))
        """,
    }
    stage.on_paid = hold = Hold(served=True)
    running = program(sources[ending])
    assert hold.arrived.wait(60)

    running.send_signal(signal.SIGINT) if ending == "Ctrl-C" else running.go_on()
    assert running.is_still_running()
    hold.release()

    assert running.wait(40) == (-signal.SIGINT if ending == "Ctrl-C" else 0)
    repeat = stage.client(cache_seconds=0).trust_score(resource=url(1))
    assert (repeat.data.resource, repeat.charged, len(stage.payments)) == (url(1), False, 1)


def test_a_call_that_has_not_signed_does_not_hold_up_the_exit(stage, program):
    stage.on_request = hold = Hold()
    running = program(f"\n    client = Client(){BUY_IN_A_DAEMON_THREAD}")
    assert hold.arrived.wait(60)

    running.go_on()

    assert (running.output(), stage.payments) == ([], [])
    hold.release()


def test_nothing_is_signed_once_the_program_is_ending(stage, program):
    stage.on_request = hold = Hold()
    source = f"""
    import atexit
    client = Client()
    atexit.register(lambda: (print("ending"), buyer.join())){BUY_IN_A_DAEMON_THREAD}"""
    running = program(source)
    assert hold.arrived.wait(60)

    running.go_on()
    assert running.stdout.readline() == "ending\n"
    hold.release()

    assert (running.output(), stage.payments) == (["program_ending"], [])
    assert [row["state"] for row in stage.rows()] == ["void"]


@pytest.mark.state_file
def test_an_exit_waits_for_a_signature_that_is_still_being_written(stage, program):
    source = f"""
    from eth_account import Account

    class Signer:
        account = Account.create()
        address = account.address

        def sign_typed_data(self, *, full_message):
            signed = self.account.sign_typed_data(full_message=full_message)
            print("signing")
            while not os.path.exists("locked"):
                time.sleep(0.01)
            return signed

    client = Client(signer=Signer()){BUY_IN_A_DAEMON_THREAD}"""
    running = program(source, private_key=None)
    assert running.stdout.readline() == "signing\n"
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.execute("BEGIN IMMEDIATE")
        (stage.state_dir.parent / "locked").touch()
        assert running.is_still_running()
        running.go_on()
        assert running.is_still_running()

    assert running.output() == []
    assert [(row["state"], bool(row["answer_id"])) for row in stage.rows()] == [("settled", True)]


def test_a_thread_that_outlives_the_main_one_can_still_pay(stage, program):
    source = """
        def buy():
            threading.main_thread().join()
            print(client.trust_score(resource=url(1)).payment.state)

        client = Client()
        threading.Thread(target=buy).start()
    """
    assert program(source).output() == ["settled"]
