"""This checkout beside the release 810b655."""

import os
import subprocess
import tempfile
from pathlib import Path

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

    env = {name: value for name, value in env.items() if name != "X402_FETCH_MAX_USD"}
    with tempfile.TemporaryDirectory() as home, state(env) as new, state(env | released(Path(home))) as old:
        yield Line("`x402-trust --version`, beside 810b655", "ms", *pair(version, (new, old), 30), 0.5)
        yield Line("Start to `tools/list`, beside 810b655", "ms", *pair(start, (new, old), 30), 1)
        with Host(new) as ours, Host(old) as theirs:
            hosts = (ours, theirs)
            paid = pair(lambda host: ask(host, "x402_trust_score", resource=url(1), fresh=True), hosts, 400)
            free = pair(lambda host: ask(host, "x402_trust_leaderboard"), hosts, 400)
            yield Line("A free call, beside 810b655", "ms", *free, 1)
            yield Line("A paid call, beside 810b655", "ms", *paid, 1)
            yield Line("Memory after those calls, beside 810b655", "MiB", ours.memory / MIB, theirs.memory / MIB, 1)
