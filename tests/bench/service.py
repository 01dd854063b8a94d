"""The service that the benchmarks call, in a process of its own.

It replays the real leaderboard and real reports, and takes any payment unchecked. Work done here would be added to
both sides of a pair, and would flatter the ratio. A second site, at `PAYWALL`, does that work: it sells the same
reports through the official middleware and facilitator.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.support.needs import upstream
from tests.support.official import Books, Facilitator, score_service
from tests.support.stage import Raw, Stage, b64

PAYWALL = "PAYWALL"
RECEIPT = {"PAYMENT-RESPONSE": b64({"success": True, "transaction": "0x" + "ab" * 32, "network": "eip155:8453"})}


@contextmanager
def running():
    """Gives the variables that point a client at the service."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield json.loads(process.stdout.readline())


def replay(stage):
    leaderboard = upstream("responses/leaderboard.json").read_bytes()
    report = json.loads(upstream("responses/preview.json").read_bytes())["samples"][0]["report"]

    @cache
    def answer(body):
        question = json.loads(body)
        if "resource" in question:
            document = {**report, "schemaType": "x402-trust", **question}
        else:
            rows = [{**report, "resource": resource, "found": True} for resource in question["resources"]]
            document = stage.service._answers["x402_trust_bulk"]({"resources": [], "tier": 500}, 0) | {"results": rows}
        return json.dumps(stage.service.sign(document), separators=(",", ":")).encode()

    def respond(seen, serve):
        stage.seen.clear()
        if seen.target == "/trust/leaderboard":
            return Raw(200, leaderboard)
        return Raw(200, answer(seen.body), RECEIPT) if "payment-signature" in seen.headers else serve()

    return respond


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        Stage(Path(directory)) as stage,
        Facilitator(Books(stage.token)) as facilitator,
        score_service(stage, facilitator) as paywall,
    ):
        stage.on_request = replay(stage)
        stage.balance = 10**12
        caps = {"max_usd": 5, "max_total_usd": 10**6, "max_daily_usd": 10**6, "max_calls": 10**6}
        print(json.dumps(stage.env(state_dir=None, **caps) | {PAYWALL: paywall.url}), flush=True)
        sys.stdin.read()
