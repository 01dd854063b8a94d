# Written by `make generate` from codegen/contract and codegen/overlay. Do not edit.
"""The arguments of each tool, by their Python names. Validation is strict: nothing is converted or ignored."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Arguments(BaseModel):
    """The base of every argument model. Errors never repeat the input, which may be a secret."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )


class EcosystemStatsArguments(Arguments):
    """The arguments of `x402_ecosystem_stats`."""


class TrustLeaderboardArguments(Arguments):
    """The arguments of `x402_trust_leaderboard`."""

    limit: Annotated[int, Field(ge=1, le=25)] | None = None
    offset: Annotated[int, Field(ge=0)] | None = None
    brief: bool | None = None


class VerifiedProvidersArguments(Arguments):
    """The arguments of `x402_verified_providers`."""

    limit: Annotated[int, Field(ge=1, le=25)] | None = None
    offset: Annotated[int, Field(ge=0)] | None = None
    brief: bool | None = None


class SearchArguments(Arguments):
    """The arguments of `x402_search`."""

    query: Annotated[str, Field(min_length=1, max_length=100)]
    limit: Annotated[int, Field(ge=1, le=25)] | None = None
    offset: Annotated[int, Field(ge=0)] | None = None
    brief: bool | None = None


class SemanticSearchArguments(Arguments):
    """The arguments of `x402_semantic_search`."""

    query: Annotated[str, Field(min_length=2, max_length=500)]
    limit: Annotated[int, Field(ge=1, le=25)] | None = None
    brief: bool | None = None


class TrustPreviewArguments(Arguments):
    """The arguments of `x402_trust_preview`."""

    brief: bool | None = None


class TrustScoreArguments(Arguments):
    """The arguments of `x402_trust_score`."""

    resource: Annotated[str, Field(min_length=1)]
    brief: bool | None = None
    fresh: bool | None = None
    payment: str | None = Field(default=None, repr=False)


class EndpointHistoryArguments(Arguments):
    """The arguments of `x402_endpoint_history`."""

    resource: Annotated[str, Field(min_length=1)]
    days: Annotated[int, Field(ge=1, le=90)] | None = None
    fresh: bool | None = None
    payment: str | None = Field(default=None, repr=False)


class FindAlternativesArguments(Arguments):
    """The arguments of `x402_find_alternatives`."""

    resource: Annotated[str, Field(min_length=1)]
    limit: Annotated[int, Field(ge=1, le=25)] | None = None
    min_score_delta: Annotated[float, Field(ge=0)] | None = None
    brief: bool | None = None
    fresh: bool | None = None
    payment: str | None = Field(default=None, repr=False)


class TrustBulkArguments(Arguments):
    """The arguments of `x402_trust_bulk`."""

    resources: Annotated[list[str], Field(min_length=1, max_length=500)]
    tier: Literal[10, 50, 100, 200, 500] | None = None
    brief: bool | None = None
    fresh: bool | None = None
    payment: str | None = Field(default=None, repr=False)


class WatchCreateArguments(Arguments):
    """The arguments of `x402_watch_create`."""

    endpoint: Annotated[str, Field(min_length=1)]
    events: (
        list[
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
        | None
    ) = None
    liveness_sensitivity_n: Annotated[int, Field(ge=1, le=10)] | None = None
    webhook_url: Annotated[list[str], Field(max_length=5)] | str | None = Field(default=None, repr=False)
    slack_url: Annotated[list[str], Field(max_length=5)] | str | None = Field(default=None, repr=False)
    payment: str | None = Field(default=None, repr=False)
    idempotency_key: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class WatchEventsArguments(Arguments):
    """The arguments of `x402_watch_events`."""

    watch_id: Annotated[str, Field(min_length=1)]
    secret: str | None = Field(default=None, repr=False)
    since: str | int | None = None
    watch_since: str | int | None = None
    new_only: bool | None = None


class WatchEditArguments(Arguments):
    """The arguments of `x402_watch_edit`."""

    watch_id: Annotated[str, Field(min_length=1)]
    secret: str | None = Field(default=None, repr=False)
    events: (
        list[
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
        | None
    ) = None
    liveness_sensitivity_n: Annotated[int, Field(ge=1, le=10)] | None = None
    webhook_url: Annotated[list[str], Field(max_length=5)] | str | None = Field(default=None, repr=False)
    slack_url: Annotated[list[str], Field(max_length=5)] | str | None = Field(default=None, repr=False)


class WatchCancelArguments(Arguments):
    """The arguments of `x402_watch_cancel`."""

    watch_id: Annotated[str, Field(min_length=1)]
    secret: str | None = Field(default=None, repr=False)


class WatchRenewArguments(Arguments):
    """The arguments of `x402_watch_renew`."""

    watch_id: Annotated[str, Field(min_length=1)]
    payment: str | None = Field(default=None, repr=False)
    idempotency_key: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class SpendArguments(Arguments):
    """The arguments of `x402_spend`."""


class FreezeArguments(Arguments):
    """The arguments of `x402_freeze`."""


class SavedArguments(Arguments):
    """The arguments of `x402_saved`."""

    id: Annotated[int, Field(ge=1)] | None = None
    offset: Annotated[int, Field(ge=0)] | None = None
    limit: Annotated[int, Field(ge=1, le=500)] | None = None
    verdict: str | None = None
    pointer: str | None = None


class ScoreManyArguments(Arguments):
    """The arguments of `x402_score_many`."""

    resources: Annotated[list[str], Field(min_length=1, max_length=5000)]
    bulk_only: bool | None = None
    dry_run: bool | None = None
    fresh: bool | None = None


class WatchListArguments(Arguments):
    """The arguments of `x402_watch_list`."""


class CheckArguments(Arguments):
    """The arguments of `x402_check`."""

    resource: Annotated[str, Field(min_length=1)]
    pay_to: str | None = None
    amount: str | int | None = None
    network: str | None = None
    asset: str | None = None
    quote: str | None = None
    fresh: bool | None = None


class FetchArguments(Arguments):
    """The arguments of `x402_fetch`."""

    url: Annotated[str, Field(min_length=1)]
    method: str | None = None
    headers: list[str] | None = Field(default=None, repr=False)
    body: str | None = Field(default=None, repr=False)
    max_usd: Annotated[float, Field(ge=0)] | None = None
    dry_run: bool | None = None
    unchecked: bool | None = None
    idempotency_key: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    wait_seconds: Annotated[int, Field(ge=0, le=3600)] | None = None
    purpose: Annotated[str, Field(max_length=300)] | None = None
