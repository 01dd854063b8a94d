"""Several machines on one database, which fails."""

import itertools
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psycopg
import pytest

from tests.support.relay import Relay
from tests.support.signer import Signer
from tests.support.stage import DROP, GOODS, SHOP, Hold, failure, once, url, wait_for, when_paid
from x402_trust import PaymentRequiredError, PaymentUnknownError

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("shop")]


def with_clock(offset):
    """The server's command on a machine whose clock is wrong."""
    return [
        sys.executable,
        "-c",
        f"import time; real = time.time; time.time = lambda: real() + {offset};"
        " from x402_trust.server import main; main()",
    ]


def eventually(call):
    def attempt():
        with suppress(PaymentRequiredError):
            return call()

    return wait_for(attempt)


def test_three_clients_that_start_at_once_make_the_tables_and_buy_one_report(stage):
    buyers = [stage.buyer() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda n: buyers[n].fetch(f"{SHOP}?n={n}"), range(3)))

    assert ([result.charged for result in results], stage.reports) == ([True] * 3, [SHOP])
    assert not stage.state_dir.exists()


@pytest.mark.parametrize("offset", [-2 * 86_400, 2 * 86_400])
def test_a_machine_with_a_wrong_clock_finishes_anothers_payment_and_keeps_the_cap(stage, server, offset):
    served = server("--stateless", command=with_clock(offset), max_daily_usd="0.03")
    assert served.address
    stage.on_seller = when_paid(once(lambda *_: DROP))
    lost = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP).payment

    results = [served.call("owner", "x402_fetch", url=SHOP) for _ in range(3)]

    assert (results[0]["payment"]["nonce"], results[1]["paid"], results[2]["reason"]) == (lost.nonce, True, "daily_cap")
    assert (stage.signed, stage.reports) == (25_000, [SHOP])


@pytest.mark.parametrize("trouble", ["crashed", "hung", "locked"])
def test_nothing_is_signed_without_the_database_and_service_resumes_by_itself(stage, postgres, server, trouble):
    buyer, served = stage.buyer(), server("--stateless")
    assert buyer.fetch(SHOP).charged and served.get("/healthz").status_code == 200
    with psycopg.connect(stage.database.url) as other:
        begin, end = {
            "crashed": (postgres.crash, postgres.start),
            "hung": (lambda: postgres.signal(signal.SIGSTOP), lambda: postgres.signal(signal.SIGCONT)),
            "locked": (lambda: other.execute("LOCK TABLE payments"), other.rollback),
        }[trouble]
        begin()
        try:
            refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP)
            assert (served.get("/healthz").status_code, served.post("x402a_token", "ping", {}).status_code) == (
                503,
                503,
            )
            assert "x402_database_up 0" in served.get("/metrics", "owner").text
            assert buyer.ecosystem_stats().verification.verified
        finally:
            end()
            other.close()

    assert (refusal.reason, len(stage.sales)) == ("ledger_unavailable", 1)
    assert ("is down" if trouble == "crashed" else "slow") in refusal.message
    assert postgres.password not in str(refusal) + served.log.read_text()
    assert eventually(lambda: buyer.fetch(SHOP)).charged and wait_for(lambda: served.get("/healthz").is_success)


def test_an_answer_that_is_paid_for_while_it_is_down_is_handed_over_and_free_on_a_repeat(stage, postgres):
    buyer = stage.buyer()
    stage.on_seller = when_paid(once(lambda _seen, serve: (postgres.crash(), serve())[1]))
    try:
        first = buyer.fetch(SHOP, idempotency_key="k")
    finally:
        postgres.start()

    again = eventually(lambda: buyer.fetch(SHOP, idempotency_key="k"))

    assert (first.json(), again.json(), again.charged, len(stage.sales)) == (GOODS, GOODS, False, 1)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://x402:SECRET@127.0.0.1:{port}/none",
        "postgresql://x402:SEC@RET@127.0.0.1:{port}/a",
        "postgresql://x402:SECRET%zz@127.0.0.1:{port}/a",
        "mysql://x:SECRET@127.0.0.1/a",
        "${{URL}}",
    ],
)
def test_a_wrong_url_pays_nothing_shows_no_password_and_never_falls_back_to_a_file(stage, cli, postgres, address):
    runs = [
        cli(*command, database_url=address.format(port=postgres.port))
        for command in (["score", url(1)], ["doctor"], ["agents", "list"])
    ]

    assert [run.code for run in runs] == [4, 1, 3]
    assert "RET" not in repr(runs) and stage.signed == 0 and not stage.state_dir.exists()


def test_a_newer_format_or_another_programs_tables_are_left_untouched(stage, cli):
    stage.alter("CREATE TABLE agents (theirs TEXT)")
    assert "already exists" in cli("agents", "list").err
    stage.alter("DROP TABLE agents")
    assert cli("agents", "list").code == 0
    stage.alter("UPDATE x402_format SET version = version + 1")

    assert "newer" in failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP).message


def test_a_payment_of_a_server_that_was_killed_is_finished_by_another(stage, server):
    first, second = server("--stateless"), server("--stateless")
    stage.on_seller = when_paid(once(hold := Hold()))
    with ThreadPoolExecutor() as pool:
        pool.submit(first.call, "owner", "x402_fetch", url=SHOP)
        assert hold.arrived.wait(60)
        first.kill()

    assert (second.call("owner", "x402_fetch", url=SHOP)["status"], stage.signed) == (200, 15_000)


def test_three_servers_twenty_agents_and_2000_purchases_through_crashes(stage, cli, postgres, server, add_agent):
    """Each agent asks for 110 things at a tenth of a cent. Five have room for only 80, and the wallet for 2,000."""
    caps = {f"agent{n}": 80_000 if n < 5 else 200_000 for n in range(20)}
    tokens = {name: add_agent(name, str(cap / 1e6)) for name, cap in caps.items()}
    cli("budget", "--daily-usd", "2.005")
    stage.seller(price=1000)
    offsets, turns, delivered, done = (0, 3 * 3600, -200), itertools.count(), [], threading.Event()

    def start(n):
        return server("--stateless", command=with_clock(offsets[n]), max_total_usd=0, max_calls=0, max_daily_usd=1000)

    def buy(name):
        for n in range(110):
            while True:
                try:
                    result = servers[next(turns) % 3].call(
                        tokens[name], "x402_fetch", url=f"{SHOP}?{name}={n}", idempotency_key=str(n)
                    )
                except (httpx.HTTPError, AssertionError):
                    result = {}
                if result.get("status") == 200 or result.get("reason") in (
                    "agent_cap",
                    "daily_cap",
                    "charged_answer_lost",
                ):
                    delivered.append(result.get("reason"))
                    break
                if done.wait(0.2):
                    return

    servers = [start(n) for n in range(3)]
    with ThreadPoolExecutor(20) as pool:
        agents = [pool.submit(buy, name) for name in tokens]
        try:
            for n, victim in enumerate([0, postgres, 1, 2, postgres, 0], 1):
                wait_for(lambda n=n: len(stage.sales) > 280 * n, 300)
                if victim is postgres:
                    postgres.crash()
                    time.sleep(0.5)
                    postgres.start()
                else:
                    servers[victim].kill()
                    replacement = start(victim)
                    servers[victim] = replacement.address and replacement
            for agent in agents:
                agent.result(300)
        finally:
            done.set()

    ledger = {row["nonce"]: row for row in stage.rows() if row["state"] != "void"}
    seen = {(s.target, s.payment["payload"]["authorization"]["nonce"]) for s in stage.at_sellers if s.payment}
    by_agent = Counter()
    for authorization in stage.authorizations:
        by_agent[ledger[authorization["nonce"]]["agent"]] += int(authorization["value"])
    assert len(delivered) == 2200 and {"agent_cap", "daily_cap"} <= set(delivered)
    assert max(Counter(target for target, _ in seen).values()) == 1
    assert stage.signed <= 2_005_000 and all(by_agent[name] <= cap for name, cap in caps.items())
    assert len(stage.sales) > 1950 and stage.reports == [SHOP]


def test_a_freeze_waits_for_a_signature_that_is_being_committed(stage, cli):
    buyer = stage.buyer()
    buyer.fetch(SHOP)
    stage.alter(
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END $$;"
        "CREATE TRIGGER slowly AFTER UPDATE OF signature ON payments FOR EACH ROW EXECUTE FUNCTION slowly()"
    )
    with ThreadPoolExecutor() as pool:
        pool.submit(buyer.fetch, SHOP)
        wait_for(lambda: stage.database.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        assert cli("freeze").code == 0
        sold_by_then = len(stage.sales)

    assert sold_by_then == len(stage.sales) == 2


@pytest.mark.parametrize("then", ["runs on", "stops"])
def test_an_answer_that_no_caller_had_is_saved_once_the_database_is_back(stage, postgres, serve, then):
    host, stage.on_paid = serve(max_usd=1), once(hold := Hold(served=True))
    call = host.start("x402_watch_create", endpoint=url(1))
    assert hold.arrived.wait(60)
    host.notify("notifications/cancelled", {"requestId": call.id})
    host.call("x402_saved")
    postgres.crash()
    try:
        hold.release()
        time.sleep(4)
    finally:
        postgres.start()
    wait_for(lambda: "reason" not in host.call("x402_saved"))
    assert host.close() == 0 if then == "stops" else wait_for(lambda: stage.rows("answers"))

    assert not stage.client(max_usd=1).watch_create(endpoint=url(1)).charged
    assert len(stage.authorizations) == 1


def test_connections_that_the_server_ends_during_a_purchase_are_replaced(stage):
    def end_connections(signature):
        stage.database.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        return signature

    assert stage.client(Signer(end_connections)).trust_score(resource=url(1)).charged


def test_a_signature_is_sent_if_only_the_reply_to_its_commit_was_lost(stage, postgres):
    with Relay(stage.database, postgres.port) as relay:
        relay.lose_reply_to = b"signature = "
        result = stage.client(database_url=relay.url).trust_score(resource=url(1))

    assert (relay.lose_reply_to, result.payment.state, len(stage.rows())) == (None, "settled", 1)


def test_a_database_that_falls_silent_at_a_rollback_does_not_hold_the_call(stage, postgres):
    stage.balance = 0
    with ThreadPoolExecutor() as pool, Relay(stage.database, postgres.port) as relay:
        relay.stall_at = b"ROLLBACK"
        call = pool.submit(stage.client(database_url=relay.url).trust_score, resource=url(1))

        assert (call.exception(60).reason, relay.stall_at) == ("insufficient_balance", None)


def test_a_client_that_is_closed_just_after_a_failure_still_saves_its_answer(stage):
    client = stage.client(max_usd=1)
    client.spend()
    stage.alter(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;"
        "CREATE TRIGGER fail BEFORE INSERT ON answers FOR EACH ROW EXECUTE FUNCTION fail()"
    )
    assert client.watch_create(endpoint=url(1)).saved_id is None
    stage.alter("DROP TRIGGER fail ON answers")
    client.close()

    assert len(stage.client().watch_list()) == 1
