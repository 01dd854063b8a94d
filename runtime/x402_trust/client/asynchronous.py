"""The client for asyncio.

It inherits a generated method for each of the service's tools, and its other methods are written here. After you change
a public method, run `make generate`, which copies its signature and its docstring to the blocking client.
"""

import asyncio
import os
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, Self, TypeVar, overload

from x402_trust.base import parsers
from x402_trust.client.engine import Engine, Work
from x402_trust.client.job_budgets import AsyncJobBudget
from x402_trust.client.streams import AsyncStream
from x402_trust.client.transport import PayingTransport
from x402_trust.core import Core
from x402_trust.errors import read_argument
from x402_trust.files import NewFile
from x402_trust.gate.check import check
from x402_trust.gate.rules import GatePolicy, default_policy
from x402_trust.methods.evm.wallet import Signer
from x402_trust.owner.spend import Spend, account
from x402_trust.planner.batch import Progress, score_many
from x402_trust.planner.scores import Scores
from x402_trust.records.calls import Result
from x402_trust.records.decision import Decision
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.fetch import describe
from x402_trust.sellers.request import Body, Files, Headers
from x402_trust.service.request import validate
from x402_trust.service.watches import Page
from x402_trust.settings import Settings
from x402_trust.store import watches
from x402_trust.store.answers import SavedAnswer
from x402_trust.store.watches import WatchRecord
from x402_trust_api import methods, models
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

SAVED_PAGE = 25

T = TypeVar("T")


class AsyncClient(methods.AsyncMethods):
    """The client for asyncio. You may use it on any event loop and after a fork, and you need not close it.

    Without `settings`, the client reads its settings from the environment. A `signer` signs in place of the wallet key,
    under the same caps. The client calls `approve` when a purchase needs a person's approval. That function returns
    "once", "always" or "no".
    """

    def __init__(
        self, settings: Settings | None = None, *, signer: Signer | None = None, approve: Approver | None = None
    ) -> None:
        self._start(partial(Core, settings or Settings.from_env(), signer), approve)

    @classmethod
    def sandbox(cls, settings: Settings | None = None, *, approve: Approver | None = None) -> Self:
        """Make a client that spends play money on an invented service inside this process.

        The caps in `settings` apply. The wallet key, the state and the service's address are the sandbox's own.
        """
        client = cls.__new__(cls)
        client._start(partial(Core.in_sandbox, settings or Settings.from_env(api_base=Settings.api_base)), approve)
        return client

    def _start(self, build: Callable[[], Core], approve: Approver | None) -> None:
        self._approve = approve
        self._origin: object = None
        self._engine = Engine(build)
        self.settings = self._engine.settings
        weakref.finalize(self, self._engine.close).atexit = False

    async def _run(self, work: Work[T]) -> T:
        return await self._engine.run(work)

    async def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        return await self._run(lambda core: core.service.call(tool, arguments))

    async def check(
        self,
        *,
        resource: str,
        quote: str | bytes | Mapping[str, object] | None = None,
        pay_to: str | None = None,
        amount: str | int | None = None,
        network: str | None = None,
        asset: str | None = None,
        fresh: bool | None = None,
        policy: GatePolicy | None = None,
    ) -> Decision:
        """Decide whether an endpoint should be paid on these terms. This may buy a trust report, and pays no seller.

        Give the terms as `pay_to`, `amount`, `network` and `asset`, with the amount in base units as a 402 gives it.
        Or give the whole `quote`: the 402's PAYMENT-REQUIRED header, or its JSON as text or as a mapping.

        If the trust report cannot be obtained, no error is raised, and the decision is not "allow".
        """
        terms = {"quote": quote, "pay_to": pay_to, "amount": amount, "network": network, "asset": asset}
        arguments = {"resource": resource, "fresh": fresh, **terms}
        return await self._run(lambda core: check(core.service, arguments, policy or default_policy(self.settings)))

    async def fetch(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: Headers | None = None,
        body: Body | None = None,
        max_usd: Decimal | float | str | None = None,
        dry_run: bool | None = None,
        unchecked: bool | None = None,
        idempotency_key: str | None = None,
        policy: GatePolicy | None = None,
        files: Files | None = None,
        to: str | os.PathLike[str] | None = None,
        wait_seconds: int | None = None,
        progress: Progress | None = None,
        purpose: str | None = None,
    ) -> FetchResult:
        """Request a URL. If it answers 402, check the seller and pay once.

        Paying needs X402_FETCH_MAX_USD, the cap for one purchase. `max_usd` can lower that cap, but cannot raise it.
        A `body` that is a mapping or a list is sent as JSON. With `files`, the request is a multipart form, and `body`
        may be a mapping of its other fields. A dry run pays nothing.

        `to` is a path to which the answer is written. Use it for an answer of more than 32 MB.

        If the seller answers with a job, `wait_seconds` says how long to wait for its goods. Meanwhile,
        `progress(waited, wait_seconds)` is called before each pause.

        `purpose` is one sentence for a person who is asked to approve the purchase. The seller never sees it.
        """
        switches = {"dry_run": dry_run, "unchecked": unchecked, "idempotency_key": idempotency_key}
        request = partial(
            describe,
            url,
            method,
            headers,
            body,
            max_usd,
            files=files,
            wait_seconds=wait_seconds,
            purpose=purpose,
            **switches,
        )
        # Reading the files of an upload must not hold up the event loop.
        call = await asyncio.to_thread(request) if files else request()
        call = replace(call, policy=policy, approver=self._approve, progress=progress)
        with nullcontext() if to is None else NewFile(to) as file:
            return await self._run(lambda core: core.buyer.fetch(call, file))

    def stream(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: Headers | None = None,
        body: Body | None = None,
        max_usd: Decimal | float | str | None = None,
        unchecked: bool | None = None,
        idempotency_key: str | None = None,
        policy: GatePolicy | None = None,
        files: Files | None = None,
        wait_seconds: int | None = None,
        purpose: str | None = None,
    ) -> AsyncStream:
        """Like `fetch`, but the answer is read as it arrives. Use the result in a `with` statement.

        If you leave before the end, a paid answer is still saved whole, and the same call gets it again for nothing.
        """
        switches = {"unchecked": unchecked, "idempotency_key": idempotency_key, "wait_seconds": wait_seconds}
        call = describe(url, method, headers, body, max_usd, files=files, purpose=purpose, **switches)
        return AsyncStream(self, self._engine, replace(call, policy=policy, approver=self._approve, is_live=True))

    def transport(self, *, policy: GatePolicy | None = None, share: bool = True) -> PayingTransport:
        """Make a transport for `httpx.Client` or `httpx.AsyncClient` that sends each request through `fetch`.

        When this client refuses to pay, the response has the status 402. Identical requests that overlap share one
        payment and one answer. With `share=False` each is bought by itself, as sampling from a model needs.
        """
        return PayingTransport(self, self._engine, policy, self._approve, share=share)

    def job(self, name: str, *, max_usd: Decimal | float | str | None = None) -> AsyncJobBudget:
        """Open a job's budget, in a `with` statement. What is bought through it, reports too, stays within `max_usd`.

        The budget is kept in the ledger under this name, and can only be lowered. Without `max_usd`, the job must have
        been opened before.
        """
        return AsyncJobBudget(self._in_job(name, max_usd))

    def _in_job(self, name: str, max_usd: object) -> Self:
        limit = None if max_usd is None else read_argument("max_usd", parsers.units, max_usd)
        view = copy(self)
        view._engine = self._engine.in_job(read_argument("name", parsers.label, name), limit)
        # Keep a reference to this client, because it closes its engine when it is garbage-collected.
        view._origin = self
        return view

    async def score_many(
        self,
        *,
        resources: Sequence[str],
        bulk_only: bool | None = None,
        dry_run: bool | None = None,
        fresh: bool | None = None,
        progress: Progress | None = None,
    ) -> Scores:
        """Score up to 5,000 URLs for the least money.

        When an unknown URL is looked up by itself, the service probes it and publishes it. `bulk_only` prevents that.

        `progress(done, total)` is called with numbers of URLs. `AsyncClient` calls it on your event loop, and `Client`
        calls it on the client's own thread.
        """
        arguments = {"resources": resources, "bulk_only": bulk_only, "dry_run": dry_run, "fresh": fresh}
        return await self._run(lambda core: score_many(core.service, arguments, progress))

    async def spend(self) -> Spend:
        """Report what the wallet has spent and what is left under each cap.

        The client first asks the chain about payments whose outcome is not known yet.
        """
        return await self._run(account)

    @overload
    async def saved(self, *, id: int, to: str | os.PathLike[str] | None = None) -> Result[Any]: ...
    @overload
    async def saved(self, *, offset: int | None = None, limit: int | None = None) -> list[SavedAnswer]: ...
    async def saved(
        self,
        *,
        id: int | None = None,
        offset: int | None = None,
        limit: int | None = None,
        to: str | os.PathLike[str] | None = None,
    ) -> Result[Any] | list[SavedAnswer]:
        """Return the whole saved answer with this `id`, verified again. Without `id`, list them, newest first.

        `to` is a path to which the answer is written. A seller's answer then has no `content` in the result.
        """
        validate(LOCAL_TOOLS["x402_saved"], {"id": id, "offset": offset, "limit": limit})
        if id is not None:
            with nullcontext() if to is None else NewFile(to) as file:
                return await self._run(lambda core: core.service.saved.read(id, file))
        return await self._run(lambda core: core.service.saved.listing(offset or 0, limit or SAVED_PAGE))

    async def watch_list(self) -> list[WatchRecord]:
        """List the watches in this client's state, newest first and without their secrets."""
        return await self._run(lambda core: core.service.watches.listing())

    async def new_events(self, *, watch_id: str, secret: str | None = None) -> AsyncIterator[models.WatchEvent]:
        """Yield the events of a watch that have not been read yet.

        Events are marked as read one page at a time. If you stop early, the next call repeats the unfinished page.
        """
        arguments = validate(OPERATIONS[watches.EVENTS], {"watch_id": watch_id, "secret": secret})
        while True:
            page = await self._run(lambda core: core.service.watches.unread_page(arguments))
            for event in page.events:
                yield event
            if not await self._run(partial(_mark_read, page)):
                return

    async def aclose(self) -> None:
        """Close the client, after the payments in progress have finished and been saved."""
        if closing := self._engine.close():
            await asyncio.wrap_future(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _mark_read(page: Page, core: Core) -> bool:
    return await core.service.watches.mark_read(page)
