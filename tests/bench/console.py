"""The console: its pages on a long ledger, and what an open page costs a purchase."""

import itertools
import re
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import mean

from tests.bench.measures import Line, ask, by_turns, milliseconds, state
from tests.bench.purchases import fill, shop
from tests.support.console import PASSWORD, Visitor
from tests.support.host import Host
from tests.support.postgres import Postgres
from tests.support.stage import SHOP, wait_for

_PAGES = (
    *("/", "/purchases", "/purchases/2", "/sellers", "/agents", "/jobs", "/audit", "/wallet"),
    *("/purchases?agent=nobody", "/purchases?seller=other.example.com", "/purchases?until=2020-01-01"),
    *(f"/purchases?outcome={outcome}" for outcome in ("delivered", "undelivered", "unknown", "void")),
    "/purchases?before=500",
)
# The page refreshes itself every five seconds. This is five times as often, so that a short run meets enough of them.
_REFRESH_SECONDS = 1


@contextmanager
def served(env):
    with Host(env | {"X402_CONSOLE_PASSWORD": PASSWORD, "X402_CONSOLE_PORT": "0"}) as host:
        origin = wait_for(lambda: re.search(r"console is at (\S+)", host.stderr), 60)[1]
        with Visitor(origin) as owner:
            owner.sign_in()
            yield host, owner


def console(_env):
    with shop() as env, Postgres() as server:
        with state(env) as short, state(env) as long:
            yield _slowest_page("SQLite", short, long)
        with server.database() as short, server.database() as long:
            yield _slowest_page("PostgreSQL", *(env | {"X402_TRUST_DATABASE_URL": each.url} for each in (short, long)))
        with state(env) as watched, state(env) as alone:
            yield _with_an_open_page(watched, alone)


def _slowest_page(database, short, long):
    def reader(host, owner):
        asked = host.call("x402_fetch", url=SHOP)["approvalId"]
        return lambda page: owner.get(page.replace("ID", asked)).raise_for_status()

    fill(short, 1000)
    fill(long, 1_000_000)
    asking = {"X402_FETCH_ASK_USD": "0"}
    with served(long | asking) as large, served(short | asking) as small:
        readers = reader(*large), reader(*small)
        times = {
            page: by_turns(*(partial(read, page) for read in readers), rounds=15, warm_up=3)
            for page in (*_PAGES, "/questions/ID")
        }
    page = max(times, key=lambda page: times[page][0] / times[page][1])
    work = f"The console's page that slows most (`{page}`) with 1,000,000 payments, beside 1,000, on {database}"
    return Line(work, "ms", *times[page], 3)


def _with_an_open_page(watched, alone):
    def refresh():
        while not done.wait(_REFRESH_SECONDS):
            owner.get("/").raise_for_status()

    with ExitStack() as stack:
        (host, owner), other = stack.enter_context(served(watched)), stack.enter_context(Host(alone))
        done, numbers = threading.Event(), itertools.count()
        threading.Thread(target=refresh).start()
        stack.callback(done.set)
        times = [
            [milliseconds(partial(ask, each, "x402_fetch", url=f"{SHOP}?n={next(numbers)}")) for each in (host, other)]
            for _ in range(650)
        ]
    # A median would hide the few purchases that meet a refresh.
    return Line(
        "The mean purchase with the console open, beside none", "ms", *map(mean, zip(*times[50:], strict=True)), 1.1
    )
