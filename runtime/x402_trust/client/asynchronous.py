"""The client for asyncio. The service's tools are generated methods; our own five are written here."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self, overload

from x402_trust.base.records import Result
from x402_trust.client.spend import Spend, account
from x402_trust.errors import SettingsError
from x402_trust.gate.check import Decision, check
from x402_trust.gate.rules import GatePolicy
from x402_trust.payment.wallet import Signer
from x402_trust.planner.batch import Progress, score_many
from x402_trust.planner.scores import Scores
from x402_trust.service.pipeline import Pipeline
from x402_trust.service.request import validate
from x402_trust.settings import Settings
from x402_trust.store import answers, watches
from x402_trust.store.answers import SavedAnswer
from x402_trust.store.watches import WatchRecord
from x402_trust_api import methods, models
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

SAVED_PAGE = 25

# Generated code cannot import the runtime, yet frameworks that wrap methods as tools evaluate their annotations.
vars(methods).update(Result=Result, models=models, Sequence=Sequence)


class AsyncClient(methods.AsyncMethods):
    """The client for asyncio. Use it on one event loop, and close it so that payments in flight are saved.

    Without `settings` it reads the environment. A `signer` takes the place of the private key, under the same caps.
    """

    def __init__(self, settings: Settings | None = None, *, signer: Signer | None = None) -> None:
        self._start(Pipeline(settings or Settings.from_env(), signer))

    @classmethod
    def sandbox(cls, settings: Settings | None = None) -> Self:
        """A client of an invented service inside this process, with play money. Of `settings`, the caps apply."""
        from x402_trust.sandbox.wiring import SandboxPipeline

        client = cls.__new__(cls)
        client._start(SandboxPipeline(settings or Settings.from_env(api_base=Settings.api_base)))
        return client

    def _start(self, pipeline: Pipeline) -> None:
        self._open_pipeline: Pipeline | None = pipeline
        self.settings = pipeline.settings

    @property
    def _pipeline(self) -> Pipeline:
        if self._open_pipeline is None:
            raise closed_error()
        return self._open_pipeline

    async def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        return await self._pipeline.call(tool, arguments)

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
        return await check(self._pipeline, {"resource": resource, "fresh": fresh, **terms}, policy or GatePolicy())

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
        return await score_many(self._pipeline, arguments, progress)

    async def spend(self) -> Spend:
        """The wallet, what it has spent and the room under each cap, after asking the chain about open payments."""
        pipeline = self._pipeline
        return await account(self.settings, pipeline.payer, pipeline.database, pipeline.rpc, sandbox=pipeline.sandbox)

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
            return await self._pipeline.archive.open(id)
        return await self._pipeline.database.read(
            answers.listing, self.settings.api_base, offset or 0, limit or SAVED_PAGE
        )

    async def watch_list(self) -> list[WatchRecord]:
        """The watches stored here, newest first, without their secrets."""
        return await self._pipeline.database.read(watches.listing, self.settings.api_base)

    async def new_events(self, *, watch_id: str, secret: str | None = None) -> AsyncIterator[models.WatchEvent]:
        """The events of a watch that have not been read yet. If you stop early, the last page comes again."""
        arguments = validate(OPERATIONS[watches.EVENTS], {"watch_id": watch_id, "secret": secret})
        async with aclosing(self._pipeline.watching.new_events(arguments)) as events:
            async for event in events:
                yield event

    async def aclose(self) -> None:
        pipeline, self._open_pipeline = self._open_pipeline, None
        if pipeline:
            await pipeline.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def closed_error() -> SettingsError:
    return SettingsError("client_closed", "The client is closed.", "Make a new one.")
