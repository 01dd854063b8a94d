"""Answers that are streamed, passed on through /via, or large."""

import asyncio
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx

from tests.bench import download
from tests.bench.measures import MIB, Line, by_turns, milliseconds, official_client, state
from tests.bench.purchases import shop
from tests.bench.service import CHAT, WAREHOUSE
from tests.support.host import peak_memory
from tests.support.served import Served
from tests.support.stage import SHOP
from x402_trust import AsyncClient, Settings

_TOKEN = "owner"
# The smallest whole number of MiB that is at least 30 MB.
_LARGE_MIB = 29


@contextmanager
def serving(env):
    """An HTTP server with an empty ledger, and a plain client whose base URL is that server's /via."""
    with state(env | {"X402_TRUST_HTTP_TOKEN": _TOKEN}) as env:
        log = Path(env["X402_TRUST_STATE_DIR"], "log")
        with Served(env, log, "--stateless") as server:
            base_url, headers = server.address.replace("/mcp", "/via/"), {"X402-Token": _TOKEN}
            with httpx.Client(base_url=base_url, headers=headers, trust_env=False, timeout=300) as caller:
                yield server, caller


def stream(_env):
    async def first_byte(opening, pieces_of):
        began = time.perf_counter()
        async with opening() as answer:
            arrivals = [time.perf_counter() async for _ in pieces_of(answer)]
        assert answer.status_code == 200 and len(arrivals) > 1
        return (arrivals[0] - began) * 1000

    async def measure():
        async with AsyncClient(Settings.from_env(env)) as client, official_client(env) as official:
            return [
                (
                    await first_byte(lambda: client.stream(CHAT), lambda answer: answer.iter_bytes()),
                    await first_byte(lambda: official.stream("GET", CHAT), httpx.Response.aiter_bytes),
                )
                for _ in range(45)
            ]

    with shop(50) as env, state(env) as env:
        times = map(median, zip(*asyncio.run(measure())[5:], strict=True))
    yield Line("A stream's first byte with 50 ms on every request, beside the official client", "ms", *times, 1.2)


def via(_env):
    def buy():
        assert caller.get(SHOP.removeprefix("https://")).raise_for_status().headers["x402-charged"] == "true"

    with shop(50) as env, serving(env) as (_, caller), asyncio.Runner() as runner:
        official = official_client(env)
        times = by_turns(buy, lambda: runner.run(official.get(SHOP)).raise_for_status(), rounds=60, warm_up=6)
        runner.run(official.aclose())
    yield Line("A purchase through `/via` with 50 ms on every request, beside the official client", "ms", *times, 1.25)


def file(_env):
    def measure(side, route):
        with state(env) as own:
            path = Path(own["X402_TRUST_STATE_DIR"], "file")
            command = [sys.executable, "-m", download.__name__, side, f"{env[WAREHOUSE]}/{route}?mib=1024", path]
            figures = subprocess.check_output(command, env=os.environ | own).split()
            assert path.stat().st_size == 1024 * MIB
        return map(float, figures)

    with shop() as env:
        runs = [(*measure("ours", "goods"), *measure("plain", "free")) for _ in range(3)]
    ours, peaks, plain, _ = zip(*runs, strict=True)
    yield Line("A 1 GiB file, beside a plain httpx download to disk", "ms", median(ours), median(plain), 3)
    yield Line("That purchase's peak memory", "MiB", max(peaks) / MIB, None, 200)


def fifty(_env):
    def through_via(url):
        with caller.stream("GET", url.removeprefix("http://")) as answer:
            assert sum(map(len, answer.raise_for_status().iter_raw())) == _LARGE_MIB * MIB

    def through_the_tool(url):
        assert server.call(_TOKEN, "x402_fetch", url=url)["paid"]

    with shop() as env:
        urls = [f"{env[WAREHOUSE]}/goods?mib={_LARGE_MIB}&n={n}" for n in range(51)]
        for face, buy in {"`/via`": through_via, "`x402_fetch`": through_the_tool}.items():
            with serving(env) as (server, caller), ThreadPoolExecutor(50) as pool:
                buy(urls[0])
                buying, waits = [pool.submit(buy, url) for url in urls[1:]], []
                while wait(buying, timeout=0.1).not_done:
                    waits.append(milliseconds(lambda: server.get("/healthz").raise_for_status()))
                for purchase in buying:
                    purchase.result()
                peak = peak_memory(server.process.pid) / MIB
            yield Line(f"Peak memory with fifty 30 MB answers at once through {face}", "MiB", peak, None, 400)
            yield Line("The slowest answer of `/healthz` meanwhile", "ms", max(waits), None, 1000)
