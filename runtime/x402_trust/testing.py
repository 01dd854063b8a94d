"""Fixtures for testing a program that buys through this package. They need no wallet and no network.

Install the extra `testing`, and put `pytest_plugins = ["x402_trust.testing"]` into a `conftest.py`. Your tests can then
use the fixtures `x402_sandbox` and `x402_client`.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

import httpx

from x402_trust.base import parsers, urls
from x402_trust.base.installation import missing_extra
from x402_trust.base.money import usd
from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.blocking import Client
from x402_trust.core import Core
from x402_trust.sandbox.catalogue import Endpoint
from x402_trust.sandbox.service import SandboxService
from x402_trust.sandbox.stalls import Stall
from x402_trust.sellers.consent import Approver
from x402_trust.settings import Settings

try:
    import pytest
except ModuleNotFoundError as error:
    raise missing_extra(__name__, "testing", error) from None

__all__ = ["Paid", "Sandbox", "x402_client", "x402_sandbox"]

_Dollars = Decimal | float | str


@dataclass(frozen=True)
class Paid:
    """A payment that a seller has taken, according to the seller's own records."""

    url: str
    pay_to: str
    amount_usd: Decimal


class Sandbox:
    """An invented trust service and chain. It starts with a few invented sellers, and you can add your own."""

    def __init__(self) -> None:
        self._service = SandboxService()
        self._clients: list[AsyncClient] = []

    def add_seller(
        self,
        url: str,
        answer: Callable[[httpx.Request], httpx.Response] | object = None,
        *,
        price_usd: _Dollars = "0.01",
        verdict: str = "proceed",
        score: float = 90,
        method: str | None = None,
        needs: Sequence[str] = (),
        pay_to: str | None = None,
        job_polls: int | None = None,
        sign_in: bool = False,
        charge_usd: _Dollars | Callable[[httpx.Request], _Dollars] | None = None,
        solana: bool = False,
    ) -> str:
        """Add a seller, and return its URL. A `{name}` in the path matches any one segment.

        `answer` is the JSON that the seller delivers, or a function that answers a paid request. `verdict` and `score`
        go into the seller's trust report. `needs` names the fields that a request must have: in the body for a POST,
        and otherwise in the query. With `pay_to`, the seller asks to be paid at another address than its report shows.

        A response whose content is a generator is streamed, and an exception in the generator breaks the connection.
        With `job_polls`, a purchase gets a 202 that names a job. That many polls get another 202, and then `answer` is
        delivered. With `sign_in`, a wallet that has paid may sign in instead of paying again.

        With `charge_usd`, the seller is paid by usage: `price_usd` is its maximum, and it takes this amount, or what
        this function returns for the request. The client then needs `fetch_schemes="exact,upto"`.

        With `solana`, the seller is paid on Solana. Only a client that was made with `solana=True` can pay it.
        """
        urls.parse(url)
        endpoint = Endpoint(
            urls.without_query(url), None, None, score, verdict, parsers.units(price_usd), on_solana=solana
        )
        respond = answer if callable(answer) else lambda _: httpx.Response(200, json={} if answer is None else answer)
        stall = Stall(endpoint, respond, method and method.upper(), tuple(needs), pay_to, job_polls, sign_in)
        if (charge := charge_usd) is not None:
            stall.endpoint = replace(endpoint, scheme="upto")
            stall.charge = lambda request: parsers.units(charge(request) if callable(charge) else charge)
        self._service.market.stalls.append(stall)
        return url

    def client(self, *, approve: Approver | None = None, solana: bool = False, **settings: Any) -> Client:
        """Make a client with its own wallet and ledger. Other keywords are fields of `Settings`, such as caps.

        With `solana`, the client has a wallet on Solana too. That needs the extra `solana`.
        """
        client = Client.__new__(Client)
        client._start(self.async_client(approve=approve, solana=solana, **settings))
        return client

    def async_client(self, *, approve: Approver | None = None, solana: bool = False, **settings: Any) -> AsyncClient:
        """Make an `AsyncClient`, in the same way as `client` makes a blocking one."""
        if solana:
            # The sandbox replaces any file that is named here with one that holds a throwaway key.
            settings["solana_key_file"] = os.devnull
        client = AsyncClient.__new__(AsyncClient)
        client._start(partial(Core.in_sandbox, replace(Settings(), **settings), self._service), approve)
        self._clients.append(client)
        return client

    @property
    def paid(self) -> list[Paid]:
        """The payments that sellers have taken, oldest first. Payments for trust reports are not included."""
        return [Paid(sale.resource, sale.pay_to, usd(sale.amount)) for sale in self._service.market.sales]

    def assert_paid(self, url: str, *, times: int = 1, total_usd: _Dollars | None = None) -> None:
        """Fail unless this seller was paid exactly `times` times, and `total_usd` in all if that is given."""
        found = [paid for paid in self.paid if paid.url == urls.without_query(url)]
        total = sum(paid.amount_usd for paid in found)
        if len(found) != times or (total_usd is not None and total != usd(parsers.units(total_usd))):
            raise AssertionError(f"{url} was paid {len(found)} times, ${total} in all. All payments: {self.paid}")

    def assert_nothing_paid(self) -> None:
        if self.paid:
            raise AssertionError(f"Sellers were paid: {self.paid}")

    def close(self) -> None:
        for client in self._clients:
            if closing := client._engine.close():
                closing.result()


@pytest.fixture
def x402_sandbox() -> Iterator[Sandbox]:
    """A new sandbox for each test. Its clients are closed when the test ends."""
    sandbox = Sandbox()
    yield sandbox
    sandbox.close()


@pytest.fixture
def x402_client(x402_sandbox: Sandbox) -> Client:
    """A client of `x402_sandbox`, with the default caps."""
    return x402_sandbox.client()
