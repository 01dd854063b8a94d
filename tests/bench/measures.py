"""The benchmarks. Each takes the service's variables and yields its lines of the table."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
from eth_account import Account
from x402 import x402Client
from x402.http.clients.httpx import x402AsyncTransport
from x402.mechanisms.evm.exact import register_exact_evm_client
from x402.mechanisms.evm.signers import EthAccountSigner

from tests.bench.service import PAYWALL, running
from tests.support.commands import COMMAND
from tests.support.host import Host, payload
from tests.support.stage import url
from x402_trust import AsyncClient, Settings

MIB = 2**20


@dataclass
class Line:
    """`beside` is None where the target is an absolute one, and `target` where there is none."""

    work: str
    unit: str
    ours: float
    beside: float | None
    target: float | None


@contextmanager
def state(env):
    with tempfile.TemporaryDirectory() as directory:
        yield env | {"X402_TRUST_STATE_DIR": directory}


def bare(env):
    program = [sys.executable, Path(__file__).with_name("bare.py")]
    return Host({}, f"{env['X402_TRUST_API_BASE']}/trust/leaderboard", command=program)


def ask(host, tool, **arguments):
    result = host.result(tool, **arguments)
    assert not result.get("isError"), result
    assert result.get("structuredContent", {}).get("paid") is not False, result
    return result


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def by_turns(*works, rounds, warm_up):
    """The median time of each. They take turns, also at going first, so that noise on the machine hits all alike."""
    orders = itertools.islice(itertools.cycle((1, -1)), warm_up + rounds)
    times = [[milliseconds(work) for work in works[::order]][::order] for order in orders]
    return [median(column) for column in zip(*times[warm_up:], strict=True)]


def version(env):
    subprocess.run([COMMAND, "--version"], env=os.environ | env, check=True, capture_output=True)


def command(env):
    yield Line("`x402-trust --version`", "ms", *by_turns(lambda: version(env), rounds=30, warm_up=3), None, 150)


def start(env):
    def measure(launch):
        began = time.perf_counter()
        with launch(env) as host:
            host.tools()
            return (time.perf_counter() - began) * 1000, host.memory / MIB

    with state(env) as env:
        runs = [(*measure(Host), *measure(bare)) for _ in range(16)]
    our_time, our_memory, bare_time, bare_memory = map(median, zip(*runs[1:], strict=True))
    yield Line("Start to `tools/list`, beside a bare server", "ms", our_time, bare_time, 1.15)
    yield Line("Its memory", "MiB", our_memory, bare_memory, 1.2)


def first(env):
    def first_answer():
        with state(env) as own, Host(own) as host:
            time.sleep(3)
            return milliseconds(lambda: ask(host, "x402_trust_score", resource=url(1)))

    def bare_start():
        began = time.perf_counter()
        with bare(env) as host:
            host.tools()
            return (time.perf_counter() - began) * 1000

    times = map(median, zip(*((first_answer(), bare_start()) for _ in range(7)), strict=True))
    yield Line("First paid answer, 3 s after the handshake, beside a bare server's start", "ms", *times, 0.15)


def free(env):
    with state(env) as env, Host(env) as ours, bare(env) as theirs:
        times = by_turns(
            lambda: ask(ours, "x402_trust_leaderboard"), lambda: ask(theirs, "forward"), rounds=500, warm_up=50
        )
    yield Line("A verified free call, beside forwarding it", "ms", *times, 2)


def buying(runner, client):
    async def buy():
        assert (await client.trust_score(resource=url(1), fresh=True)).charged

    return lambda: runner.run(buy())


def paid(env):
    checking = env | {"X402_TRUST_API_BASE": env[PAYWALL]}
    yield Line("A paid call to the official middleware, beside the official client", "ms", *paying(checking), 1.5)
    yield Line("The same to a service that checks nothing", "ms", *paying(env), 1.5)
    with running(50) as slow:
        yield Line("A paid call with 50 ms on every request, beside the official client", "ms", *paying(slow, 60), 1.15)


def official_client(env):
    """As `x402HttpxClient`, which would ignore the proxy that keeps the seller on loopback."""
    payer = x402Client()
    register_exact_evm_client(payer, EthAccountSigner(Account.from_key(env["X402_PRIVATE_KEY"])))
    transport = x402AsyncTransport(payer, httpx.AsyncHTTPTransport(proxy=env.get("https_proxy")))
    return httpx.AsyncClient(transport=transport, base_url=env["X402_TRUST_API_BASE"], trust_env=False)


def paying(env, rounds=500):
    official = official_client(env)

    async def buy_officially():
        (await official.post("/v1/x402-trust", json={"resource": url(1)})).raise_for_status().json()

    with state(env) as env, asyncio.Runner() as runner:
        client = AsyncClient(Settings.from_env(env))
        times = by_turns(
            buying(runner, client), lambda: runner.run(buy_officially()), rounds=rounds, warm_up=rounds // 10
        )
        runner.run(client.aclose())
        runner.run(official.aclose())
    return times


def many(env):
    def score(count):
        result = ask(host, "x402_score_many", resources=[url(n) for n in range(count)], fresh=True)
        assert payload(result)["result"]["total"] == count

    with state(env) as env, Host(env) as host:
        times = by_turns(lambda: score(5000), lambda: score(500), rounds=5, warm_up=1)
        peak = host.peak_memory / MIB
    yield Line("`x402_score_many` on 5,000 URLs, beside 500", "ms", *times, 11)
    yield Line("Its peak memory", "MiB", peak, None, 300)


def stall(env):
    def free_call():
        return milliseconds(lambda: ask(host, "x402_trust_leaderboard"))

    with state(env) as env, Host(env) as host:
        resources = [url(n) for n in range(500)]
        ask(host, "x402_trust_bulk", resources=resources)
        idle, busy = median(free_call() for _ in range(100)), []
        for _ in range(10):
            bulk = host.start("x402_trust_bulk", resources=resources, fresh=True)
            while not bulk.done():
                busy.append(free_call())
            assert payload(bulk.result()["result"])["charged"]
    yield Line("Longest stall of a free call while 500 rows are verified", "ms", max(busy) - idle, None, 100)


def growth(env):
    def mixed():
        for n in itertools.count():
            yield "x402_trust_leaderboard", {}
            yield "x402_trust_score", {"resource": url(n)}
            yield "x402_check", {"resource": url(n), "amount": "5000"}
            yield "x402_search", {"query": str(n)}
            yield ("x402_spend", {}) if n % 2 else ("x402_saved", {"id": n + 1})

    def memory_after(count):
        for tool, arguments in itertools.islice(calls, count):
            ask(host, tool, **arguments)
        return host.memory / MIB

    with state(env) as env, Host(env) as host:
        calls = mixed()
        early, late = memory_after(1000), memory_after(9000)
    yield Line("Memory after 10,000 mixed calls, beside the first 1,000", "MiB", late, early, 1.1)


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (command, start, first, free, paid, many, stall, growth)}
