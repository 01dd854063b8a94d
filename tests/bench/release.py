"""This checkout beside the last release, to catch a change that makes the product slower or larger."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

from tests.bench.measures import MIB, Line, ask, by_turns, state, version
from tests.bench.purchases import shop
from tests.support.host import Host
from tests.support.needs import LAST_WITH_FORMAT, released
from tests.support.postgres import Postgres
from tests.support.stage import SHOP, url

TARGET = 1.05
# Two processes of the same code differ by a few percent, so one pair of servers cannot decide.
PAIRS = 5


def pair(work, sides, rounds):
    return by_turns(*(lambda side=side: work(side) for side in sides), rounds=rounds, warm_up=rounds // 10)


def start(variables):
    host = Host(variables)
    host.tools()
    host.kill()


def calls(sides):
    with Host(sides[0]) as ours, Host(sides[1]) as theirs:
        hosts = (ours, theirs)
        paid = pair(lambda host: ask(host, "x402_trust_score", resource=url(1), fresh=True), hosts, 200)
        free = pair(lambda host: ask(host, "x402_trust_leaderboard"), hosts, 200)
        return paid, free, (ours.memory / MIB, theirs.memory / MIB)


def purchases(sides):
    with Host(sides[0]) as ours, Host(sides[1]) as theirs:
        return [pair(lambda host: ask(host, "x402_fetch", url=SHOP), (ours, theirs), 200)]


def means(measure, sides):
    runs = [measure(sides) for _ in range(PAIRS)]
    return [[mean(side) for side in zip(*row, strict=True)] for row in zip(*runs, strict=True)]


def release(env):
    def line(work, unit, figures):
        return Line(f"{work}, beside the last release", unit, *figures, TARGET)

    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        old = released(Path(home), max(LAST_WITH_FORMAT))
        sides = [stack.enter_context(state(each)) for each in (env, env | old)]
        yield line("`x402-trust --version`", "ms", pair(version, sides, 30))
        yield line("Start to `tools/list`", "ms", pair(start, sides, 30))
        paid, free, memory = means(calls, sides)
        yield line("A free call", "ms", free)
        yield line("A paid call", "ms", paid)
        yield line("Memory after those calls", "MiB", memory)

        env = stack.enter_context(shop())
        sides = [stack.enter_context(state(each)) for each in (env, env | old)]
        yield line("A purchase on SQLite", "ms", *means(purchases, sides))
        server = stack.enter_context(Postgres())
        sides = [
            each | {"X402_TRUST_DATABASE_URL": stack.enter_context(server.database()).url} for each in (env, env | old)
        ]
        yield line("A purchase on PostgreSQL", "ms", *means(purchases, sides))
