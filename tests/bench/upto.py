"""A purchase by usage, beside the official client paying the same way."""

import asyncio
import os
from unittest.mock import patch

import httpx
from eth_account import Account
from x402 import x402Client
from x402.http.clients import x402AsyncTransport
from x402.mechanisms.evm.signers import EthAccountSignerWithRPC
from x402.mechanisms.evm.upto import UptoEvmClientScheme

from tests.bench.measures import Line, by_turns, state
from tests.bench.service import BY_USAGE, running
from x402_trust import Client, Settings
from x402_trust.base.chains import BASE


def upto(_env):
    """Both clients sign a permit each time. The seller settles in the sandbox, where we look up the charge."""
    with (
        running(50, sellers=True) as env,
        patch.dict(os.environ, env),
        state(env) as env,
        Client(Settings.from_env(env, fetch_schemes="exact,upto")) as client,
        asyncio.Runner() as runner,
    ):
        signer = EthAccountSignerWithRPC(Account.from_key(env["X402_PRIVATE_KEY"]), env["X402_BASE_RPC_URL"])
        payer = x402Client().register(BASE.network, UptoEvmClientScheme(signer))
        transport = x402AsyncTransport(payer, httpx.AsyncHTTPTransport(proxy=env["https_proxy"]))
        official = httpx.AsyncClient(transport=transport, trust_env=False)

        def buy():
            result = client.fetch(BY_USAGE)
            assert result.charged and result.decision.allowed and result.payment.amount < result.payment.max_amount

        times = by_turns(buy, lambda: runner.run(official.get(BY_USAGE)).raise_for_status(), rounds=40, warm_up=4)
        runner.run(official.aclose())
    yield Line(
        "A checked purchase by usage with 50 ms on every request, beside the official client", "ms", *times, 1.25
    )
