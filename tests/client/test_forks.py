"""A client may be inherited over a fork, and no process can harm another's hold on the ledger."""

import itertools
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.stage import Hold, failure, url, wait_for
from x402_trust import PaymentRequiredError

pytestmark = pytest.mark.slow


def assert_the_ledger_has_everything(stage, cap):
    counted = [row for row in stage.rows() if row["state"] != "void"]
    assert {authorization["nonce"] for authorization in stage.authorizations} <= {row["nonce"] for row in counted}
    assert stage.signed <= sum(row["amount"] for row in counted) == cap


@pytest.mark.parametrize("childs_client", ["Client()", "parent"], ids=["their own client", "the inherited one"])
def test_children_that_buy_on_after_their_parent_has_closed_stay_under_the_daily_cap(stage, program, childs_client):
    source = f"""
        from contextlib import suppress
        from multiprocessing import get_context

        fork = get_context("fork")
        step = fork.Barrier(3)

        def child(first):
            client = {childs_client}
            client.trust_score(resource=url(first))
            step.wait()
            step.wait()
            for n in range(first + 1, first + 9):
                client.trust_score(resource=url(n))
            os._exit(0)

        parent = Client()
        parent.trust_score(resource=url(0))
        children = [fork.Process(target=child, args=(first,)) for first in (100, 200)]
        for process in children:
            process.start()
        step.wait()
        parent.close()
        step.wait()
        for process in children:
            process.join()
    """
    assert program(source, max_daily_usd="0.10").output() == []
    later = stage.client(max_daily_usd="0.10")

    later.trust_score(resource=url(1))

    assert failure(PaymentRequiredError, later.trust_score, resource=url(2)).reason == "daily_cap"
    assert_the_ledger_has_everything(stage, 100_000)


@pytest.mark.parametrize(
    "in_the_child",
    [
        "print(client.trust_score(resource=url(2)).payment.state); client.close()",
        "client.close()",
        "import gc; del client; gc.collect()",
    ],
    ids=["uses it", "closes it", "drops it"],
)
def test_a_child_does_no_harm_to_its_parents_payment_in_flight(stage, program, in_the_child):
    hold = Hold(served=True)
    stage.on_paid = lambda seen, serve: hold(seen, serve) if seen.json["resource"] == url(1) else serve()
    running = program(f"""
        client = Client()
        buyer = threading.Thread(target=lambda: print(client.trust_score(resource=url(1)).payment.state))
        buyer.start()
        input()
        if not os.fork():
            {in_the_child}
            sys.exit()
        assert os.wait()[1] == 0
        open("child-ended", "w").close()
        buyer.join()
        print(client.trust_score(resource=url(3)).payment.state)
    """)
    assert hold.arrived.wait(60)
    running.go_on()
    wait_for((stage.state_dir.parent / "child-ended").exists)
    hold.release()

    purchases = 3 if "trust_score" in in_the_child else 2
    assert running.output() == ["settled"] * purchases
    assert_the_ledger_has_everything(stage, 5000 * purchases)


def test_the_workers_of_a_pool_can_pay_also_once_they_have_been_replaced(stage, program):
    # A pool forks the replacements from a daemon thread.
    source = """
        from multiprocessing import get_context

        def buy(n):
            try:
                return client.trust_score(resource=url(n)).payment.state
            except X402TrustError as error:
                return error.reason

        client = Client()
        with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            print(*pool.map(buy, range(3), chunksize=1))
    """
    assert program(source).output() == ["settled"] * 3


def test_forks_in_the_midst_of_other_threads_payments_lose_nothing(stage, program):
    source = """
        from concurrent.futures import ThreadPoolExecutor

        client = Client()
        with ThreadPoolExecutor(3) as pool:
            calls = [pool.submit(client.trust_score, resource=url(n)) for n in range(24)]
            for n in range(6):
                if not os.fork():
                    client.trust_score(resource=url(100 + n))
                    os._exit(0)
                calls[4 * n].result()
        print({os.wait()[1] for _ in range(6)}, {call.result().payment.state for call in calls})
    """
    assert program(source).output() == ["{0}", "{'settled'}"]
    assert_the_ledger_has_everything(stage, 30 * 5000)


def test_an_inherited_sandbox_works_and_outlasts_the_child(program):
    source = """
        client = Client.sandbox()
        client.trust_score(resource=url(1))
        if not os.fork():
            print(client.trust_score(resource=url(2)).payment.state)
            client.close()
            sys.exit()
        os.wait()
        print(client.trust_score(resource=url(3)).payment.state, len(client.saved()))
    """
    assert program(source).output() == ["settled", "settled", "2"]


def test_preloaded_gunicorn_workers_stay_under_the_daily_cap_though_one_is_killed(stage, program):
    source = """
        client = Client()
        client.trust_score(resource=url(0))

        def app(environ, start_response):
            name = f"{os.getpid()}-{environ['QUERY_STRING']}"
            try:
                outcome = client.trust_score(resource=url(name)).payment.state
            except X402TrustError as error:
                outcome = error.reason
            start_response("200 OK", [])
            return [outcome.encode()]
    """
    turn, workers, all_four = itertools.count(), [], threading.Barrier(4)

    def kill_one_as_it_pays(seen, serve):
        response, n = serve(), next(turn)
        workers.append(pid := int(re.search(r"api(\d+)", seen.json["resource"])[1]))
        if 1 <= n <= 4:
            all_four.wait(30)
        if n == 8:
            os.kill(pid, signal.SIGKILL)
        return response

    def ask(n):
        try:
            return httpx.get(f"{address}/?{n}", timeout=30, trust_env=False).text
        except httpx.TransportError:
            return "killed"

    stage.on_paid = kill_one_as_it_pays
    options = ("--preload", "--workers", "4", "--bind", "127.0.0.1:0", "--no-control-socket")
    gunicorn = program(source, "-m", "gunicorn", *options, "app:app", max_daily_usd="0.10")
    address = next(found[0] for line in gunicorn.stderr if (found := re.search(r"http://[\d.:]+", line)))
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(ask, range(32)))
    gunicorn.terminate()

    assert sorted(outcomes) == ["daily_cap"] * 13 + ["killed"] + ["settled"] * 18
    assert (len(set(workers[1:5])), gunicorn.wait(20), stage.signed) == (4, 0, 100_000)
    assert_the_ledger_has_everything(stage, 100_000)


def test_a_child_that_is_forked_while_another_thread_builds_a_model_can_pay(stage, program):
    source = """
        import signal
        from pydantic import BaseModel

        client, is_building = Client(), threading.Event()

        class Slow:
            @classmethod
            def __get_pydantic_core_schema__(cls, _source, handler):
                is_building.set()
                time.sleep(0.5)
                return handler(int)

        class Model(BaseModel, defer_build=True):
            number: Slow

        threading.Thread(target=Model.model_rebuild).start()
        is_building.wait()
        if not os.fork():
            signal.alarm(20)
            print(client.trust_score(resource=url(1)).payment.state)
            os._exit(0)
        print(os.wait()[1])
    """
    assert program(source).output() == ["settled", "0"]
