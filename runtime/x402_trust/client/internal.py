"""The clients that our own server and command line use. The methods that they add to `AsyncClient` are not public."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.engine import Work
from x402_trust.client.streams import Stream
from x402_trust.core import Core
from x402_trust.files import NewFile
from x402_trust.owner.alerts.alerter import Alerter
from x402_trust.payment.outcome import Outcome
from x402_trust.records.calls import Result
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.incoming import Incoming
from x402_trust.service.request import build, validate
from x402_trust.service.saved import SavedAnswers
from x402_trust_api.operations import Operation

P = ParamSpec("P")
T = TypeVar("T")


class InternalClient(AsyncClient):
    async def do(self, job: Callable[Concatenate[Core, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run one of this package's functions whose first argument is the client's `Core`, such as `doctor.examine`."""
        return await self._run(lambda core: job(core, *args, **kwargs))

    async def call(self, operation: Operation, arguments: dict[str, object]) -> Result[Any]:
        return await self._call(operation.name, arguments)

    def tier_of(self, operation: Operation, arguments: Mapping[str, object]) -> int | None:
        return build(operation, validate(operation, arguments), self.settings.api_base).route.capacity

    async def buy(self, call: Fetch, to: NewFile | None = None) -> FetchResult:
        """Like `fetch`, but the caller builds the call, and so chooses how a person is asked for approval."""
        return await self._run(lambda core: core.buyer.fetch(call, to))

    def buy_as_a_stream(self, call: Fetch) -> Stream:
        return Stream(self, self._engine, replace(call, is_live=True))

    async def keep(self, operation: Operation, arguments: Mapping[str, object], result: Result[Any]) -> int | None:
        """Save a free answer, so that it can be read in parts."""
        valid = validate(operation, arguments)
        return await self._run(lambda core: core.service.saved.keep(core.service.request_for(operation, valid), result))

    async def keep_fetched(self, call: Fetch, result: FetchResult) -> int | None:
        return await self._run(lambda core: core.buyer.keep(call.request, result))


class ServerClient(InternalClient):
    """The MCP server's client. It needs no thread, as the server keeps one event loop and closes its client."""

    def _start(self, build: Callable[[], Core], approve: Approver | None) -> None:
        self._approve, self._core = approve, build()
        self.settings = self._core.settings
        self._alerter: Alerter | None = None
        self._before_the_wallet: Core | None = None

    def start_alerts(self) -> None:
        if self.settings._listeners:
            self._alerter = Alerter(self._core, asyncio.get_running_loop())

    @property
    def core(self) -> Core:
        return self._core

    def pick_up_a_new_wallet(self) -> None:
        """Use the wallet key file that the console has made. Calls that are under way finish without a wallet."""
        if (renewed := self.settings._with_the_new_key_file()) and renewed._key:
            self._before_the_wallet, self._core = self._core, Core(renewed)
            self.settings = self._core.settings
            if self._alerter:
                self._alerter.core = self._core

    def acting_as(self, agent: str | None) -> Self:
        """Return a copy that acts as this agent. The copy works for as long as this client is open."""
        if not agent:
            return self
        client = copy(self)
        client._core = self._core.acting_as(agent)
        return client

    async def in_job(self, name: str, limit: int | None) -> Self:
        """Return a copy whose payments count for this job, after storing the job's budget."""
        client = copy(self)
        client._core = self._core.in_job(name, limit)
        await client._core.open_jobs()
        return client

    @property
    def saved_answers(self) -> SavedAnswers:
        return self._core.service.saved

    async def open(self, call: Fetch) -> Outcome[Incoming]:
        return await self._core.buyer.open(call)

    async def drain(self) -> None:
        """Wait until every payment in progress has been saved."""
        await self._core.drain()

    async def aclose(self) -> None:
        if self._alerter:
            await self._core.drain()
            await self._alerter.aclose()
        await self._core.aclose()
        if self._before_the_wallet:
            await self._before_the_wallet.aclose()

    async def _run(self, work: Work[T]) -> T:
        return await work(self._core)
