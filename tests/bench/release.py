"""This checkout beside the release 810b655."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from tests.bench.measures import MIB, Line, ask, by_turns, state
from tests.support.commands import COMMAND
from tests.support.host import Host
from tests.support.needs import released
from tests.support.stage import url


def release(env):
    def version(variables):
        subprocess.run([COMMAND, "--version"], env=os.environ | variables, check=True, capture_output=True)

    def start(variables):
        host = Host(variables)
        host.tools()
        host.kill()

    def pair(work, sides, rounds):
        return by_turns(*(lambda side=side: work(side) for side in sides), rounds=rounds, warm_up=rounds // 10)

    def calls(new, old):
        with Host(new) as ours, Host(old) as theirs:
            hosts = (ours, theirs)
            paid = pair(lambda host: ask(host, "x402_trust_score", resource=url(1), fresh=True), hosts, 300)
            free = pair(lambda host: ask(host, "x402_trust_leaderboard"), hosts, 300)
            return paid, free, (ours.memory / MIB, theirs.memory / MIB)

    env = {name: value for name, value in env.items() if name != "X402_FETCH_MAX_USD"}
    with tempfile.TemporaryDirectory() as home, state(env) as new, state(env | released(Path(home))) as old:
        yield Line("`x402-trust --version`, beside 810b655", "ms", *pair(version, (new, old), 30), 0.5)
        yield Line("Start to `tools/list`, beside 810b655", "ms", *pair(start, (new, old), 30), 1)
        # Two processes of the same code differ by a few percent, so one pair of them cannot decide.
        runs = [calls(new, old) for _ in range(7)]
    paid, free, memory = ([mean(side) for side in zip(*row, strict=True)] for row in zip(*runs, strict=True))
    yield Line("A free call, beside 810b655", "ms", *free, 1)
    yield Line("A paid call, beside 810b655", "ms", *paid, 1)
    yield Line("Memory after those calls, beside 810b655", "MiB", *memory, 1)
