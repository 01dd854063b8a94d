"""The service that the benchmarks call, in a process of its own.

It replays the real leaderboard and real reports, and takes any payment unchecked. Work done here would be added to
both sides of a pair, and would flatter the ratio. A second site, at `PAYWALL`, does that work: it sells the same
reports through the official middleware and facilitator.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import httpx
import trustme

from tests.support.needs import upstream
from tests.support.official import Books, Facilitator, score_service
from tests.support.proxy import Proxy, server_context
from tests.support.stage import SHOP, Loopback, Raw, Stage, b64

PAYWALL, WAREHOUSE = "PAYWALL", "WAREHOUSE"
CHAT = "https://chat.example.com/completions"
BY_USAGE = "https://llm.example.com/item"
ON_SOLANA = ("https://tides.example.com/item", "https://waves.example.com/item")
RECEIPT = {"PAYMENT-RESPONSE": b64({"success": True, "transaction": "0x" + "ab" * 32, "network": "eip155:8453"})}


@contextmanager
def running(delay_ms=0, *, sellers=False, solana=False):
    """Gives the variables that point a client at the service. Every request takes `delay_ms` longer, the RPC's too.

    With `sellers`, SHOP, CHAT and BY_USAGE are sold behind a proxy that the variables name. Reports are the sandbox's.
    The seller at `WAREHOUSE` has large answers. It has no proxy and no TLS, because those would be the slowest part.
    With `solana` too, the client has a wallet there, and the sellers `ON_SOLANA` take it.
    """
    command = [sys.executable, "-m", __name__, str(delay_ms), *["sellers"] * sellers, *["solana"] * solana]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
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


def slowed(hook, seconds):
    return lambda seen, serve: (time.sleep(seconds), hook(seen, serve))[1]


def challenge_of(stage, url):
    return Raw(402, b"{}", {"PAYMENT-REQUIRED": b64(stage.service.market.quote(stage.seller(url)))})


def words():
    """The first event goes out with the headers, and the last one much later."""
    for number in range(4):
        time.sleep(0.05 if number else 0)
        event = b"data: word %d\n\n" % number
        yield b"%x\r\n%b\r\n" % (len(event), event)
    yield b"0\r\n\r\n"


def open_warehouse(stage):
    """It sells `/goods?mib=30`, and gives `/free?mib=30` away."""
    mebibyte = b"Some words here\n" * 2**16

    def sell(seen):
        url = httpx.URL(seen.target)
        if url.path != "/free" and "payment-signature" not in seen.headers:
            return challenge
        count = int(url.params["mib"])
        headers = {"Content-Type": "text/plain", "Content-Length": str(count * len(mebibyte))}
        return Raw(200, itertools.repeat(mebibyte, count), RECEIPT | headers)

    warehouse = Loopback(sell)
    challenge = challenge_of(stage, f"{warehouse.url}/goods")
    stage.service.market.stalls.pop()
    return {WAREHOUSE: warehouse.url, "X402_FETCH_TRUSTED": warehouse.url}


def open_solana(stage, delay):
    """Gives the variable that names the node, and the sellers' challenges. The second one's quote has a blockhash."""
    from tests.chain.litesvm import Node

    node, wallet = Node(delay), stage.solana_wallet()
    node.open_account(wallet)
    node.mint(wallet, 10**12)
    quotes = [stage.service.market.quote(stage.seller(url, on_solana=True)) for url in ON_SOLANA]
    quotes[1]["accepts"][0]["extra"]["recentBlockhash"] = node.blockhash()
    challenges = [Raw(402, b"{}", {"PAYMENT-REQUIRED": b64(quote)}) for quote in quotes]
    return {"X402_SOLANA_RPC_URL": node.url}, dict(zip(ON_SOLANA, challenges, strict=True))


def open_shop(stage, directory, delay):
    node, by_url = open_solana(stage, delay) if "solana" in sys.argv else ({}, {})
    by_url |= {url: challenge_of(stage, url) for url in (SHOP, CHAT)}
    challenges = {httpx.URL(url).host: challenge for url, challenge in by_url.items()}
    goods = Raw(200, b"[]".center(2000), RECEIPT)
    of_events = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", "Connection": "keep-alive"}

    by_usage = stage.seller(BY_USAGE, charge=lambda _: 1200)
    by_usage.endpoint = replace(by_usage.endpoint, scheme="upto")

    def sell(seen, serve):
        stage.seen.clear()
        if seen.host in BY_USAGE:
            return serve()
        if "payment-signature" not in seen.headers:
            return challenges[seen.host]
        return Raw(200, words(), RECEIPT | of_events) if seen.host in CHAT else goods

    stage.on_seller = slowed(sell, delay)
    ca = trustme.CA()
    ca.cert_pem.write_to_path(directory / "ca.pem")
    proxy = Proxy(stage, server_context(ca, "*.example.com"))
    return {
        **node,
        "https_proxy": f"http://{proxy.address}",
        "no_proxy": "127.0.0.1",
        "SSL_CERT_FILE": str(directory / "ca.pem"),
    }


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        Stage(Path(directory)) as stage,
        Facilitator(Books(stage.token)) as facilitator,
        score_service(stage, facilitator) as paywall,
    ):
        delay, network = int(sys.argv[1]) / 1000, {}
        stage.on_request = slowed(replay(stage), delay)
        stage.on_rpc = slowed(lambda _, serve: serve(), delay)
        if "sellers" in sys.argv:
            stage.on_request, network = stage.on_rpc, open_shop(stage, Path(directory), delay) | open_warehouse(stage)
        stage.balance = 10**12
        caps = {"max_usd": 5, "max_total_usd": 10**6, "max_daily_usd": 10**6, "max_calls": 10**6, "fetch_max_usd": 1}
        print(json.dumps(stage.env(state_dir=None, **caps) | network | {PAYWALL: paywall.url}), flush=True)
        sys.stdin.read()
