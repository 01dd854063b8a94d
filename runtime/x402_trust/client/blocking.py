"""The blocking client, with the same names as the one for asyncio."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Self, TypeVar, overload

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.transport import PayingTransport
from x402_trust.gate.rules import GatePolicy
from x402_trust.methods.evm.wallet import Signer
from x402_trust.owner.spend import Spend
from x402_trust.planner.scores import Scores
from x402_trust.records.calls import Result
from x402_trust.records.decision import Decision
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.request import Body, Headers
from x402_trust.settings import Settings
from x402_trust.store.answers import SavedAnswer
from x402_trust.store.watches import WatchRecord
from x402_trust_api import methods, models

T = TypeVar("T")


class Client(methods.SyncMethods):
    """The blocking client: any number of threads may share it, and it may be inherited over a fork or left unclosed."""

    def __init__(
        self, settings: Settings | None = None, *, signer: Signer | None = None, approve: Approver | None = None
    ) -> None:
        self._start(AsyncClient(settings, signer=signer, approve=approve))

    @classmethod
    def sandbox(cls, settings: Settings | None = None, *, approve: Approver | None = None) -> Self:
        """A client of an invented service inside this process, with play money. Of `settings`, the caps apply."""
        client = cls.__new__(cls)
        client._start(AsyncClient.sandbox(settings, approve=approve))
        return client

    def _start(self, client: AsyncClient) -> None:
        self.settings = client.settings
        self._client = client

    def _run(self, work: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        return self._client._engine.block(lambda _: work(*args, **kwargs))

    def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        return self._run(self._client._call, tool, arguments)

    def check(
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
        return self._run(self._client.check, resource=resource, fresh=fresh, policy=policy, **terms)

    def fetch(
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
        request = {"method": method, "headers": headers, "body": body, "max_usd": max_usd}
        switches = {"dry_run": dry_run, "unchecked": unchecked, "idempotency_key": idempotency_key}
        return self._run(self._client.fetch, url, policy=policy, **request, **switches)

    def transport(self, *, policy: GatePolicy | None = None) -> PayingTransport:
        """`fetch` as the transport of an `httpx.Client` or `httpx.AsyncClient`. A refusal has the status 402."""
        return self._client.transport(policy=policy)

    def score_many(
        self,
        *,
        resources: Sequence[str],
        bulk_only: bool | None = None,
        dry_run: bool | None = None,
        fresh: bool | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Scores:
        """Score up to 5,000 URLs for the least money. `progress(done, total)` counts URLs, on the client's thread.

        A single look-up probes an unknown URL and publishes it; `bulk_only` avoids that.
        """
        switches = {"bulk_only": bulk_only, "dry_run": dry_run, "fresh": fresh}
        return self._run(self._client.score_many, resources=resources, progress=progress, **switches)

    def spend(self) -> Spend:
        """The wallet, what it has spent and the room under each cap, after asking the chain about open payments."""
        return self._run(self._client.spend)

    @overload
    def saved(self, *, id: int) -> Result[Any]: ...
    @overload
    def saved(self, *, offset: int | None = None, limit: int | None = None) -> list[SavedAnswer]: ...
    def saved(
        self, *, id: int | None = None, offset: int | None = None, limit: int | None = None
    ) -> Result[Any] | list[SavedAnswer]:
        """One saved answer, whole and verified again; or without `id`, the list of them, newest first."""
        return self._run(self._client.saved, id=id, offset=offset, limit=limit)

    def watch_list(self) -> list[WatchRecord]:
        """The watches stored here, newest first, without their secrets."""
        return self._run(self._client.watch_list)

    def new_events(self, *, watch_id: str, secret: str | None = None) -> Iterator[models.WatchEvent]:
        """The events of a watch that have not been read yet. If you stop early, the last page comes again."""
        events = self._client.new_events(watch_id=watch_id, secret=secret)

        async def take() -> models.WatchEvent | None:
            return await anext(events, None)

        while (event := self._run(take)) is not None:
            yield event

    def close(self) -> None:
        """Payments in flight finish and are saved first."""
        if closing := self._client._engine.close():
            closing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
