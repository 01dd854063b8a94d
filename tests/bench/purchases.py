"""Purchases from a seller: beside the official client, on both databases, on long ledgers and on several servers."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from tests.bench.measures import MIB, Line, ask, by_turns, official_client, state
from tests.bench.service import running
from tests.support.host import Host
from tests.support.postgres import Postgres
from tests.support.served import Served
from tests.support.stage import SHOP
from x402_trust import Client, Owner, Settings
from x402_trust.store.copying import open_database, place_of
from x402_trust.store.usage import DAY, MINUTE

# In dollars. A cap of this size is counted like any other, and refuses nothing.
PLENTY = 100_000
# Runs a command and prints its peak memory in kB. A child of this large process would inherit its figure.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@contextmanager
def shop(delay_ms=0):
    with running(delay_ms, sellers=True) as env, patch.dict(os.environ, env):
        yield env


def purchase(client):
    def buy():
        result = client.fetch(SHOP)
        assert result.charged and result.decision.allowed

    return buy


def fill(env, count, job=None):
    """Copies of one purchase by the same wallet, spread over the last 23 hours, so that every cap has to count each.

    The purchase is made for `job`, if one is named, and as the agent and for the job that the variables name.
    """
    settings = Settings.from_env(env)
    with Client(settings) as client, client.job(job, max_usd=PLENTY) if job else nullcontext(client) as buyer:
        buyer.fetch(SHOP)
    same = "api_base, tool, subject, wallet, network, pay_to, amount, valid_before, state, closed, tx_hash, host"
    same += ", signature, answer_id, answer_status, answer_sha256, decision_id, agent, job, process_job"
    with closing(open_database(place_of(settings))) as database, database.transaction("write") as db, db.loading():
        db.execute("UPDATE payments SET closed = 1")
        db.execute(
            f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
            f" INSERT INTO payments (run, request_key, nonce, created_at, {same})"
            f" SELECT 'earlier', n || request_key, nonce || n, created_at - ({count} - n) * {82_800_000 // count},"
            f" {same} FROM numbers, payments WHERE id = 2"
        )
        # The triggers are off while the database loads.
        db.execute("DELETE FROM usage WHERE scope IN ('wallet', 'host', 'agent', 'job')")
        db.execute(
            "CREATE TEMPORARY TABLE minutes AS SELECT wallet, host, agent, job, process_job,"
            f" created_at / {MINUTE} * {MINUTE} AS starts_at, sum(amount) AS units, count(*) AS calls"
            " FROM payments WHERE host IS NOT NULL GROUP BY 1, 2, 3, 4, 5, 6"
        )
        for name, span in itertools.product(("wallet", "host", "agent", "job", "process_job"), (MINUTE, DAY)):
            scope, wallet = ("job", "''") if name.endswith("job") else (name, "wallet")
            db.execute(
                f"INSERT INTO usage SELECT '{scope}', {span}, {wallet}, {name}, starts_at / {span} * {span},"
                f" sum(units), sum(calls) FROM minutes WHERE {name} IS NOT NULL GROUP BY wallet, 4, 5"
            )


def checked(_env):
    with shop(50) as env, state(env) as env, Client(Settings.from_env(env)) as client, asyncio.Runner() as runner:
        official = official_client(env)
        times = by_turns(
            purchase(client), lambda: runner.run(official.get(SHOP)).raise_for_status(), rounds=100, warm_up=10
        )
        runner.run(official.aclose())
    yield Line("A checked purchase with 50 ms on every request, beside the official client", "ms", *times, 1.15)


def flat(_env):
    def memory_after(count):
        for n in itertools.islice(numbers, count):
            ask(host, "x402_fetch", url=f"{SHOP}?n={n}")
        return host.memory / MIB

    with shop() as env, state(env) as env, Host(env) as host:
        numbers = itertools.count()
        early, late = memory_after(1000), memory_after(9000)
    yield Line("Memory after 10,000 purchases, beside the first 1,000", "MiB", late, early, 1.1)


def databases(_env):
    with shop() as env, Postgres() as server, ExitStack() as stack:
        places = [stack.enter_context(state(env)) for _ in range(2)]
        places += [env | {"X402_TRUST_DATABASE_URL": stack.enter_context(server.database()).url} for _ in range(2)]
        for full in places[1::2]:
            fill(full, 1_000_000)
        clients = [stack.enter_context(Client(Settings.from_env(place))) for place in places]
        sqlite, long_sqlite, postgres, long_postgres = by_turns(*map(purchase, clients), rounds=300, warm_up=30)
    yield Line("A purchase on PostgreSQL, beside SQLite", "ms", postgres, sqlite, 1.5)
    yield Line("A purchase after 1,000,000 payments, beside none, on SQLite", "ms", long_sqlite, sqlite, 1.1)
    yield Line("The same on PostgreSQL", "ms", long_postgres, postgres, 1.1)


def caps(_env):
    """The side without caps also has an empty ledger."""

    def measure(plain, capped):
        with Owner(Settings.from_env(capped)) as owner:
            periods = {"hourly_usd": PLENTY, "daily_usd": PLENTY, "monthly_usd": PLENTY}
            owner.set_budget(**periods)
            owner.add_agent("busy", **periods)
        capped |= {"X402_AGENT": "busy", "X402_JOB": "outer", "X402_JOB_MAX_USD": str(PLENTY)}
        capped |= {"X402_FETCH_HOST_DAILY_USD": str(PLENTY)}
        fill(capped, 1_000_000, job="inner")
        with (
            Client(Settings.from_env(plain)) as free,
            Client(Settings.from_env(capped)) as client,
            client.job("inner", max_usd=PLENTY) as job,
        ):
            assert job.spent_usd >= 10_000
            return by_turns(purchase(job), purchase(free), rounds=300, warm_up=30)

    with shop() as env:
        with state(env) as plain, state(env) as capped:
            times = measure(plain, capped)
        yield Line("A purchase under every cap after 1,000,000 payments, beside none, on SQLite", "ms", *times, 1.2)
        with Postgres() as server, server.database() as plain, server.database() as capped:
            times = measure(*(env | {"X402_TRUST_DATABASE_URL": each.url} for each in (plain, capped)))
        yield Line("The same on PostgreSQL", "ms", *times, 1.2)


def export(_env):
    def measure(count):
        with state(env) as own:
            fill(own, count)
            command = [Path(sys.executable).with_name("x402-trust"), "spend", "--output", os.devnull]
            began = time.perf_counter()
            peak = subprocess.check_output([sys.executable, "-c", PEAK, *command], env=os.environ | own)
            return (time.perf_counter() - began) * 1000, int(peak) / 1024

    with shop() as env:
        (large, peak), (small, _) = measure(1_000_000), measure(100_000)
    yield Line("An export of 1,000,000 payments, beside 100,000", "ms", large, small, 11)
    yield Line("That export's peak memory", "MiB", peak, None, 200)


def servers(_env):
    def buy(n):
        assert fleet[n % len(fleet)].call("owner", "x402_fetch", url=f"{SHOP}?n={n}")["paid"]

    with shop() as env, Postgres() as server, server.database() as database, ExitStack() as stack:
        env |= {"X402_TRUST_DATABASE_URL": database.url, "X402_TRUST_HTTP_TOKEN": "owner"}
        fleet, logs = [], Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for count in (1, 2, 3):
            fleet.append(stack.enter_context(Served(env, logs / str(count), "--stateless")))
            with ThreadPoolExecutor(12) as pool:
                list(pool.map(buy, range(36)))
                began = time.perf_counter()
                list(pool.map(buy, range(100, 500)))
            yield Line(
                f"Purchases on PostgreSQL by {count} server{'s' * (count > 1)}",
                "a second",
                400 / (time.perf_counter() - began),
                None,
                None,
            )
