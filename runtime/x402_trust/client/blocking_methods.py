# Written by `make generate` from the class AsyncClient in asynchronous.py. Do not edit.
"""The blocking form of each method that `AsyncClient` defines, with the same signature and docstring."""

import os
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar, overload

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.streams import Stream, blocking
from x402_trust.client.transport import PayingTransport
from x402_trust.gate.rules import GatePolicy
from x402_trust.owner.spend import Spend
from x402_trust.planner.batch import Progress
from x402_trust.planner.scores import Scores
from x402_trust.records.calls import Result
from x402_trust.records.decision import Decision
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.request import Body, Files, Headers
from x402_trust.store.answers import SavedAnswer
from x402_trust.store.watches import WatchRecord
from x402_trust_api import methods, models

T = TypeVar("T")


class BlockingMethods(methods.SyncMethods):
    _client: AsyncClient

    @abstractmethod
    def _run(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        """Call an async function, and wait for its result."""

    @abstractmethod
    def _iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        """Yield the items of an async iterator, waiting for each one."""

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
        """Decide whether an endpoint should be paid on these terms. This may buy a trust report, and pays no seller.

        Give the terms as `pay_to`, `amount`, `network` and `asset`, with the amount in base units as a 402 gives it.
        Or give the whole `quote`: the 402's PAYMENT-REQUIRED header, or its JSON as text or as a mapping.

        If the trust report cannot be obtained, no error is raised, and the decision is not "allow".
        """
        return self._run(
            self._client.check,
            resource=resource,
            quote=quote,
            pay_to=pay_to,
            amount=amount,
            network=network,
            asset=asset,
            fresh=fresh,
            policy=policy,
        )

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
        return self._run(
            self._client.fetch,
            url,
            method=method,
            headers=headers,
            body=body,
            max_usd=max_usd,
            dry_run=dry_run,
            unchecked=unchecked,
            idempotency_key=idempotency_key,
            policy=policy,
            files=files,
            to=to,
            wait_seconds=wait_seconds,
            progress=progress,
            purpose=purpose,
        )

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
    ) -> Stream:
        """Like `fetch`, but the answer is read as it arrives. Use the result in a `with` statement.

        If you leave before the end, a paid answer is still saved whole, and the same call gets it again for nothing.
        """
        return blocking(
            self._client.stream(
                url,
                method=method,
                headers=headers,
                body=body,
                max_usd=max_usd,
                unchecked=unchecked,
                idempotency_key=idempotency_key,
                policy=policy,
                files=files,
                wait_seconds=wait_seconds,
                purpose=purpose,
            )
        )

    def transport(self, *, policy: GatePolicy | None = None, share: bool = True) -> PayingTransport:
        """Make a transport for `httpx.Client` or `httpx.AsyncClient` that sends each request through `fetch`.

        When this client refuses to pay, the response has the status 402. Identical requests that overlap share one
        payment and one answer. With `share=False` each is bought by itself, as sampling from a model needs.
        """
        return self._client.transport(policy=policy, share=share)

    def score_many(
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
        return self._run(
            self._client.score_many,
            resources=resources,
            bulk_only=bulk_only,
            dry_run=dry_run,
            fresh=fresh,
            progress=progress,
        )

    def spend(self) -> Spend:
        """Report what the wallet has spent and what is left under each cap.

        The client first asks the chain about payments whose outcome is not known yet.
        """
        return self._run(self._client.spend)

    @overload
    def saved(self, *, id: int, to: str | os.PathLike[str] | None = None) -> Result[Any]: ...

    @overload
    def saved(self, *, offset: int | None = None, limit: int | None = None) -> list[SavedAnswer]: ...

    def saved(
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
        return self._run(self._client.saved, id=id, offset=offset, limit=limit, to=to)

    def watch_list(self) -> list[WatchRecord]:
        """List the watches in this client's state, newest first and without their secrets."""
        return self._run(self._client.watch_list)

    def new_events(self, *, watch_id: str, secret: str | None = None) -> Iterator[models.WatchEvent]:
        """Yield the events of a watch that have not been read yet.

        Events are marked as read one page at a time. If you stop early, the next call repeats the unfinished page.
        """
        yield from self._iterate(self._client.new_events(watch_id=watch_id, secret=secret))
