"""A purchase on Solana, beside the official client paying the same way."""

import asyncio
import os
from pathlib import Path
from unittest.mock import patch

import httpx
from x402 import x402Client
from x402.http.clients import x402AsyncTransport

from tests.bench.measures import Line, by_turns, state
from tests.bench.service import ON_SOLANA, running
from x402_trust import Client, Settings


def solana(_env):
    with (
        running(50, sellers=True, solana=True) as env,
        patch.dict(os.environ, env),
        state(env) as env,
        Client(Settings.from_env(env)) as client,
        asyncio.Runner() as runner,
    ):
        official = _official_client(env)

        def measure(url):
            def buy():
                result = client.fetch(url)
                assert result.charged and result.decision.allowed and result.payment.network.startswith("solana:")

            return by_turns(buy, lambda: runner.run(official.get(url)).raise_for_status(), rounds=60, warm_up=6)

        plain, with_blockhash = map(measure, ON_SOLANA)
        runner.run(official.aclose())
    yield Line(
        "A checked purchase on Solana with 50 ms on every request, beside the official client", "ms", *plain, 1.25
    )
    yield Line("The same if the quote has a blockhash, which saves that client a request", "ms", *with_blockhash, 1.25)


def _official_client(env):
    # Imported here, so that the other parts measure a process without these libraries.
    from solders.keypair import Keypair
    from x402.mechanisms.svm import KeypairSigner
    from x402.mechanisms.svm.exact import register_exact_svm_client

    signer = KeypairSigner(Keypair.from_json(Path(env["X402_SOLANA_KEY_FILE"]).read_text()))
    payer = register_exact_svm_client(x402Client(), signer, rpc_url=env["X402_SOLANA_RPC_URL"])
    transport = x402AsyncTransport(payer, httpx.AsyncHTTPTransport(proxy=env["https_proxy"]))
    return httpx.AsyncClient(transport=transport, trust_env=False)
