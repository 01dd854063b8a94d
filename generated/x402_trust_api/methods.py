# Written by `make generate` from codegen/contract and codegen/overlay. Do not edit.
"""One typed method for each of the service's tools. Each client implements `_call`, which they all use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from x402_trust.records.calls import Result
from x402_trust_api import models


class SyncMethods(ABC):
    @abstractmethod
    def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        """Run a tool. The arguments have their Python names, and None stands for one that was omitted."""

    def ecosystem_stats(self) -> Result[models.EcosystemStats]:
        """Ecosystem statistics.

        Totals for all of x402: endpoints listed, share reachable, settlements and volume. Free.
        """
        return self._call("x402_ecosystem_stats", {})

    def trust_leaderboard(self, *, limit: int | None = None, offset: int | None = None) -> Result[models.Leaderboard]:
        """Leaderboard of hosts.

        The best hosts by mean trust score, a page at a time. Free.
        """
        return self._call("x402_trust_leaderboard", {"limit": limit, "offset": offset})

    def verified_providers(
        self, *, limit: int | None = None, offset: int | None = None
    ) -> Result[models.VerifiedProviders]:
        """Verified providers.

        Hosts whose operator proved its domain and email. That shows identity, not quality. Free.
        """
        return self._call("x402_verified_providers", {"limit": limit, "offset": offset})

    def search(
        self, *, query: str, limit: int | None = None, offset: int | None = None
    ) -> Result[models.SearchResults]:
        """Search by keyword.

        Find endpoints by part of a host, URL or name. Gives grades, not verdicts. Free.
        """
        return self._call("x402_search", {"query": query, "limit": limit, "offset": offset})

    def semantic_search(self, *, query: str, limit: int | None = None) -> Result[models.SemanticSearchResults]:
        """Search by meaning.

        Find endpoints by what they do, in plain words. Gives grades, not verdicts. Can be slow. Free.
        """
        return self._call("x402_semantic_search", {"query": query, "limit": limit})

    def trust_preview(self) -> Result[models.TrustPreview]:
        """Sample reports.

        Three samples of what x402_trust_score returns. Free.
        """
        return self._call("x402_trust_preview", {})

    def trust_score(
        self, *, resource: str, fresh: bool | None = None, payment: str | None = None
    ) -> Result[models.TrustReport]:
        """Trust report for one endpoint.

        Get an endpoint's trust report before paying it. The verdict is `recommendation`, not the grade; any
        flag of severity error means avoid. An unknown URL is probed and published. Costs $0.005.

        Args:
            resource: Endpoint URL
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return self._call("x402_trust_score", {"resource": resource, "fresh": fresh, "payment": payment})

    def endpoint_history(
        self, *, resource: str, days: int | None = None, fresh: bool | None = None, payment: str | None = None
    ) -> Result[models.EndpointHistory]:
        """History of one endpoint.

        See an endpoint's past probes, outages and changes of price, payee or listing. Costs $0.02.

        Args:
            resource: Endpoint URL
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return self._call(
            "x402_endpoint_history", {"resource": resource, "days": days, "fresh": fresh, "payment": payment}
        )

    def find_alternatives(
        self,
        *,
        resource: str,
        limit: int | None = None,
        min_score_delta: float | None = None,
        fresh: bool | None = None,
        payment: str | None = None,
    ) -> Result[models.Alternatives]:
        """Better alternatives.

        Find higher-scoring endpoints that do the same job. Costs $0.005.

        Args:
            resource: Endpoint URL
            min_score_delta: Minimum score gain
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return self._call(
            "x402_find_alternatives",
            {
                "resource": resource,
                "limit": limit,
                "min_score_delta": min_score_delta,
                "fresh": fresh,
                "payment": payment,
            },
        )

    def trust_bulk(
        self,
        *,
        resources: Sequence[str],
        tier: Literal[10, 50, 100, 200, 500] | None = None,
        fresh: bool | None = None,
        payment: str | None = None,
    ) -> Result[models.BulkScores]:
        """Trust reports in one batch.

        Get reports for many URLs in one batch; unknown ones give found:false. Costs $0.045 to $0.50 by
        tier. x402_score_many is often cheaper.

        Args:
            tier: One of 10, 50, 100, 200, 500. Default: the smallest that fits
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return self._call("x402_trust_bulk", {"resources": resources, "tier": tier, "fresh": fresh, "payment": payment})

    def watch_create(
        self,
        *,
        endpoint: str,
        events: Sequence[
            Literal[
                "payto_change",
                "price_change",
                "asset_network_change",
                "spec_regression",
                "delisting",
                "liveness_down",
                "liveness_recovered",
                "liveness_flapping",
                "latency_regression",
            ]
        ]
        | None = None,
        liveness_sensitivity_n: int | None = None,
        webhook_url: Sequence[str] | str | None = None,
        slack_url: Sequence[str] | str | None = None,
        payment: str | None = None,
        idempotency_key: str | None = None,
    ) -> Result[models.Watch]:
        """Watch an endpoint.

        Watch an endpoint for 30 days for changes and outages (default: all events). Poll with
        x402_watch_events, or give https URLs to push to. Returns watch_id and a secret. Costs $0.20.

        Args:
            endpoint: Endpoint URL
            liveness_sensitivity_n: Failed probes before liveness_down
            payment: PAYMENT-SIGNATURE from your own wallet
            idempotency_key: The same value never pays twice
        """
        return self._call(
            "x402_watch_create",
            {
                "endpoint": endpoint,
                "events": events,
                "liveness_sensitivity_n": liveness_sensitivity_n,
                "webhook_url": webhook_url,
                "slack_url": slack_url,
                "payment": payment,
                "idempotency_key": idempotency_key,
            },
        )

    def watch_events(
        self,
        *,
        watch_id: str,
        secret: str | None = None,
        since: str | int | None = None,
        watch_since: str | int | None = None,
        new_only: bool | None = None,
    ) -> Result[models.WatchEvents]:
        """Events of a watch.

        Read what a watch has seen, and mark it as read. Free.

        Args:
            secret: Omit if stored
            since: An earlier next_cursor
            watch_since: An earlier watch_events_cursor
            new_only: Only events not read yet
        """
        return self._call(
            "x402_watch_events",
            {"watch_id": watch_id, "secret": secret, "since": since, "watch_since": watch_since, "new_only": new_only},
        )

    def watch_edit(
        self,
        *,
        watch_id: str,
        secret: str | None = None,
        events: Sequence[
            Literal[
                "payto_change",
                "price_change",
                "asset_network_change",
                "spec_regression",
                "delisting",
                "liveness_down",
                "liveness_recovered",
                "liveness_flapping",
                "latency_regression",
            ]
        ]
        | None = None,
        liveness_sensitivity_n: int | None = None,
        webhook_url: Sequence[str] | str | None = None,
        slack_url: Sequence[str] | str | None = None,
    ) -> Result[models.WatchView]:
        """Edit a watch.

        Change a watch. A list replaces the old one, and [] removes URLs; omit what should stay. Free.

        Args:
            secret: Omit if stored
            liveness_sensitivity_n: Failed probes before liveness_down
        """
        return self._call(
            "x402_watch_edit",
            {
                "watch_id": watch_id,
                "secret": secret,
                "events": events,
                "liveness_sensitivity_n": liveness_sensitivity_n,
                "webhook_url": webhook_url,
                "slack_url": slack_url,
            },
        )

    def watch_cancel(self, *, watch_id: str, secret: str | None = None) -> Result[models.WatchView]:
        """Cancel a watch.

        Stop a watch early. Its events stay readable until it expires. Free.

        Args:
            secret: Omit if stored
        """
        return self._call("x402_watch_cancel", {"watch_id": watch_id, "secret": secret})

    def watch_renew(
        self, *, watch_id: str, payment: str | None = None, idempotency_key: str | None = None
    ) -> Result[models.WatchRenewal]:
        """Renew a watch.

        Add 30 days to a watch. Costs $0.20.

        Args:
            payment: PAYMENT-SIGNATURE from your own wallet
            idempotency_key: The same value never pays twice
        """
        return self._call(
            "x402_watch_renew", {"watch_id": watch_id, "payment": payment, "idempotency_key": idempotency_key}
        )


class AsyncMethods(ABC):
    @abstractmethod
    async def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        """Run a tool. The arguments have their Python names, and None stands for one that was omitted."""

    async def ecosystem_stats(self) -> Result[models.EcosystemStats]:
        """Ecosystem statistics.

        Totals for all of x402: endpoints listed, share reachable, settlements and volume. Free.
        """
        return await self._call("x402_ecosystem_stats", {})

    async def trust_leaderboard(
        self, *, limit: int | None = None, offset: int | None = None
    ) -> Result[models.Leaderboard]:
        """Leaderboard of hosts.

        The best hosts by mean trust score, a page at a time. Free.
        """
        return await self._call("x402_trust_leaderboard", {"limit": limit, "offset": offset})

    async def verified_providers(
        self, *, limit: int | None = None, offset: int | None = None
    ) -> Result[models.VerifiedProviders]:
        """Verified providers.

        Hosts whose operator proved its domain and email. That shows identity, not quality. Free.
        """
        return await self._call("x402_verified_providers", {"limit": limit, "offset": offset})

    async def search(
        self, *, query: str, limit: int | None = None, offset: int | None = None
    ) -> Result[models.SearchResults]:
        """Search by keyword.

        Find endpoints by part of a host, URL or name. Gives grades, not verdicts. Free.
        """
        return await self._call("x402_search", {"query": query, "limit": limit, "offset": offset})

    async def semantic_search(self, *, query: str, limit: int | None = None) -> Result[models.SemanticSearchResults]:
        """Search by meaning.

        Find endpoints by what they do, in plain words. Gives grades, not verdicts. Can be slow. Free.
        """
        return await self._call("x402_semantic_search", {"query": query, "limit": limit})

    async def trust_preview(self) -> Result[models.TrustPreview]:
        """Sample reports.

        Three samples of what x402_trust_score returns. Free.
        """
        return await self._call("x402_trust_preview", {})

    async def trust_score(
        self, *, resource: str, fresh: bool | None = None, payment: str | None = None
    ) -> Result[models.TrustReport]:
        """Trust report for one endpoint.

        Get an endpoint's trust report before paying it. The verdict is `recommendation`, not the grade; any
        flag of severity error means avoid. An unknown URL is probed and published. Costs $0.005.

        Args:
            resource: Endpoint URL
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return await self._call("x402_trust_score", {"resource": resource, "fresh": fresh, "payment": payment})

    async def endpoint_history(
        self, *, resource: str, days: int | None = None, fresh: bool | None = None, payment: str | None = None
    ) -> Result[models.EndpointHistory]:
        """History of one endpoint.

        See an endpoint's past probes, outages and changes of price, payee or listing. Costs $0.02.

        Args:
            resource: Endpoint URL
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return await self._call(
            "x402_endpoint_history", {"resource": resource, "days": days, "fresh": fresh, "payment": payment}
        )

    async def find_alternatives(
        self,
        *,
        resource: str,
        limit: int | None = None,
        min_score_delta: float | None = None,
        fresh: bool | None = None,
        payment: str | None = None,
    ) -> Result[models.Alternatives]:
        """Better alternatives.

        Find higher-scoring endpoints that do the same job. Costs $0.005.

        Args:
            resource: Endpoint URL
            min_score_delta: Minimum score gain
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return await self._call(
            "x402_find_alternatives",
            {
                "resource": resource,
                "limit": limit,
                "min_score_delta": min_score_delta,
                "fresh": fresh,
                "payment": payment,
            },
        )

    async def trust_bulk(
        self,
        *,
        resources: Sequence[str],
        tier: Literal[10, 50, 100, 200, 500] | None = None,
        fresh: bool | None = None,
        payment: str | None = None,
    ) -> Result[models.BulkScores]:
        """Trust reports in one batch.

        Get reports for many URLs in one batch; unknown ones give found:false. Costs $0.045 to $0.50 by
        tier. x402_score_many is often cheaper.

        Args:
            tier: One of 10, 50, 100, 200, 500. Default: the smallest that fits
            fresh: Skip the cache
            payment: PAYMENT-SIGNATURE from your own wallet
        """
        return await self._call(
            "x402_trust_bulk", {"resources": resources, "tier": tier, "fresh": fresh, "payment": payment}
        )

    async def watch_create(
        self,
        *,
        endpoint: str,
        events: Sequence[
            Literal[
                "payto_change",
                "price_change",
                "asset_network_change",
                "spec_regression",
                "delisting",
                "liveness_down",
                "liveness_recovered",
                "liveness_flapping",
                "latency_regression",
            ]
        ]
        | None = None,
        liveness_sensitivity_n: int | None = None,
        webhook_url: Sequence[str] | str | None = None,
        slack_url: Sequence[str] | str | None = None,
        payment: str | None = None,
        idempotency_key: str | None = None,
    ) -> Result[models.Watch]:
        """Watch an endpoint.

        Watch an endpoint for 30 days for changes and outages (default: all events). Poll with
        x402_watch_events, or give https URLs to push to. Returns watch_id and a secret. Costs $0.20.

        Args:
            endpoint: Endpoint URL
            liveness_sensitivity_n: Failed probes before liveness_down
            payment: PAYMENT-SIGNATURE from your own wallet
            idempotency_key: The same value never pays twice
        """
        return await self._call(
            "x402_watch_create",
            {
                "endpoint": endpoint,
                "events": events,
                "liveness_sensitivity_n": liveness_sensitivity_n,
                "webhook_url": webhook_url,
                "slack_url": slack_url,
                "payment": payment,
                "idempotency_key": idempotency_key,
            },
        )

    async def watch_events(
        self,
        *,
        watch_id: str,
        secret: str | None = None,
        since: str | int | None = None,
        watch_since: str | int | None = None,
        new_only: bool | None = None,
    ) -> Result[models.WatchEvents]:
        """Events of a watch.

        Read what a watch has seen, and mark it as read. Free.

        Args:
            secret: Omit if stored
            since: An earlier next_cursor
            watch_since: An earlier watch_events_cursor
            new_only: Only events not read yet
        """
        return await self._call(
            "x402_watch_events",
            {"watch_id": watch_id, "secret": secret, "since": since, "watch_since": watch_since, "new_only": new_only},
        )

    async def watch_edit(
        self,
        *,
        watch_id: str,
        secret: str | None = None,
        events: Sequence[
            Literal[
                "payto_change",
                "price_change",
                "asset_network_change",
                "spec_regression",
                "delisting",
                "liveness_down",
                "liveness_recovered",
                "liveness_flapping",
                "latency_regression",
            ]
        ]
        | None = None,
        liveness_sensitivity_n: int | None = None,
        webhook_url: Sequence[str] | str | None = None,
        slack_url: Sequence[str] | str | None = None,
    ) -> Result[models.WatchView]:
        """Edit a watch.

        Change a watch. A list replaces the old one, and [] removes URLs; omit what should stay. Free.

        Args:
            secret: Omit if stored
            liveness_sensitivity_n: Failed probes before liveness_down
        """
        return await self._call(
            "x402_watch_edit",
            {
                "watch_id": watch_id,
                "secret": secret,
                "events": events,
                "liveness_sensitivity_n": liveness_sensitivity_n,
                "webhook_url": webhook_url,
                "slack_url": slack_url,
            },
        )

    async def watch_cancel(self, *, watch_id: str, secret: str | None = None) -> Result[models.WatchView]:
        """Cancel a watch.

        Stop a watch early. Its events stay readable until it expires. Free.

        Args:
            secret: Omit if stored
        """
        return await self._call("x402_watch_cancel", {"watch_id": watch_id, "secret": secret})

    async def watch_renew(
        self, *, watch_id: str, payment: str | None = None, idempotency_key: str | None = None
    ) -> Result[models.WatchRenewal]:
        """Renew a watch.

        Add 30 days to a watch. Costs $0.20.

        Args:
            payment: PAYMENT-SIGNATURE from your own wallet
            idempotency_key: The same value never pays twice
        """
        return await self._call(
            "x402_watch_renew", {"watch_id": watch_id, "payment": payment, "idempotency_key": idempotency_key}
        )
