"""The client for asyncio. The service's tools are generated methods; our own are written here."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, Self, TypeVar, overload

from x402_trust.client.engine import Engine, Work
from x402_trust.client.transport import PayingTransport
from x402_trust.core import Core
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
from x402_trust.sellers.request import Body, Headers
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
    """The client for asyncio. It may be used on any event loop, inherited over a fork, and left unclosed.

    Without `settings` it reads the environment. A `signer` takes the place of the private key, under the same caps.
    `approve` is asked about a purchase that needs a person, and answers "once", "always" or "no".
    """

    def __init__(
        self, settings: Settings | None = None, *, signer: Signer | None = None, approve: Approver | None = None
    ) -> None:
        self._start(partial(Core, settings or Settings.from_env(), signer), approve)

    @classmethod
    def sandbox(cls, settings: Settings | None = None, *, approve: Approver | None = None) -> Self:
        """A client of an invented service inside this process, with play money. Of `settings`, the caps apply."""
        client = cls.__new__(cls)
        client._start(partial(Core.in_sandbox, settings or Settings.from_env(api_base=Settings.api_base)), approve)
        return client

    def _start(self, build: Callable[[], Core], approve: Approver | None) -> None:
        self._approve = approve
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
        """Should this endpoint be paid on these terms? `amount` is in base units, as a 402 gives it.

        `quote` stands in for the four terms: the 402's PAYMENT-REQUIRED header, or its JSON as text or a mapping.
        A look-up that fails or is not paid for gives a decision other than allow, not an error.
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
    ) -> FetchResult:
        """Request a URL and, if it answers 402, check the seller and pay once. It needs X402_FETCH_MAX_USD.

        A mapping or a list as `body` is sent as JSON. `max_usd` can only lower the cap, and a dry run pays nothing.
        """
        switches = {"dry_run": dry_run, "unchecked": unchecked, "idempotency_key": idempotency_key}
        call = replace(describe(url, method, headers, body, max_usd, **switches), policy=policy, approver=self._approve)
        return await self._run(lambda core: core.sellers.fetch(call))

    def transport(self, *, policy: GatePolicy | None = None) -> PayingTransport:
        """`fetch` as the transport of an `httpx.Client` or `httpx.AsyncClient`. A refusal has the status 402."""
        return PayingTransport(self, self._engine, policy, self._approve)

    async def score_many(
        self,
        *,
        resources: Sequence[str],
        bulk_only: bool | None = None,
        dry_run: bool | None = None,
        fresh: bool | None = None,
        progress: Progress | None = None,
    ) -> Scores:
        """Score up to 5,000 URLs for the least money. `progress(done, total)` counts URLs.

        A single look-up probes an unknown URL and publishes it; `bulk_only` avoids that.
        """
        arguments = {"resources": resources, "bulk_only": bulk_only, "dry_run": dry_run, "fresh": fresh}
        return await self._run(lambda core: score_many(core.service, arguments, progress))

    async def spend(self) -> Spend:
        """The wallet, what it has spent and the room under each cap, after asking the chain about open payments."""
        return await self._run(account)

    @overload
    async def saved(self, *, id: int) -> Result[Any]: ...
    @overload
    async def saved(self, *, offset: int | None = None, limit: int | None = None) -> list[SavedAnswer]: ...
    async def saved(
        self, *, id: int | None = None, offset: int | None = None, limit: int | None = None
    ) -> Result[Any] | list[SavedAnswer]:
        """One saved answer, whole and verified again; or without `id`, the list of them, newest first."""
        validate(LOCAL_TOOLS["x402_saved"], {"id": id, "offset": offset, "limit": limit})
        if id is not None:
            return await self._run(lambda core: core.service.saved.open(id))
        return await self._run(lambda core: core.service.saved.listing(offset or 0, limit or SAVED_PAGE))

    async def watch_list(self) -> list[WatchRecord]:
        """The watches stored here, newest first, without their secrets."""
        return await self._run(lambda core: core.service.watches.listing())

    async def new_events(self, *, watch_id: str, secret: str | None = None) -> AsyncIterator[models.WatchEvent]:
        """The events of a watch that have not been read yet. If you stop early, the last page comes again."""
        arguments = validate(OPERATIONS[watches.EVENTS], {"watch_id": watch_id, "secret": secret})
        while True:
            page = await self._run(lambda core: core.service.watches.unread_page(arguments))
            for event in page.events:
                yield event
            if not await self._run(partial(_mark_read, page)):
                return

    async def aclose(self) -> None:
        """Payments in flight finish and are saved first."""
        if closing := self._engine.close():
            await asyncio.wrap_future(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _mark_read(page: Page, core: Core) -> bool:
    return await core.service.watches.mark_read(page)
