# Written by `make generate` from codegen/contract and codegen/overlay. Do not edit.
"""The service's answers. Unknown fields are kept, and an enum admits values that it does not list."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue


class ResponseModel(BaseModel):
    """The base of every model. Fields that a model does not declare are in `model_extra`."""

    model_config = ConfigDict(
        extra="allow",
        populate_by_name=True,
        defer_build=True,
        protected_namespaces=(),
        hide_input_in_errors=True,
    )

    def __repr_args__(self) -> list[tuple[str | None, object]]:
        # Nobody knows whether an undeclared field holds a secret.
        return [(name, value) for name, value in super().__repr_args__() if name not in (self.model_extra or ())]


class Alternative(ResponseModel):
    amount_usd: Annotated[float | None, Field(alias="amountUsd")] = None
    endpoint_page: Annotated[str | None, Field(alias="endpointPage")] = None
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")] = None
    network: Annotated[str | None, Field(alias="network")] = None
    recommendation: Annotated[
        Literal["avoid", "caution", "free", "not-payable", "parameterize", "proceed", "unverified"] | str | None,
        Field(alias="recommendation"),
    ] = None
    resource: Annotated[str | None, Field(alias="resource")] = None
    score: Annotated[float | None, Field(alias="score")] = None
    similarity: Annotated[float | None, Field(alias="similarity")] = None


class AlternativesSubject(ResponseModel):
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")] = None
    score: Annotated[float | None, Field(alias="score")] = None


class AmountRange(ResponseModel):
    max_units: Annotated[str, Field(alias="maxUnits")]
    max_usd: Annotated[float, Field(alias="maxUsd")]
    min_units: Annotated[str, Field(alias="minUnits")]
    min_usd: Annotated[float, Field(alias="minUsd")]


class BetterAlternative(ResponseModel):
    endpoint_page: Annotated[str | None, Field(alias="endpointPage")] = None
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")] = None
    note: Annotated[str | None, Field(alias="note")] = None
    resource: Annotated[str, Field(alias="resource")]
    score: Annotated[float | None, Field(alias="score")] = None
    similarity: Annotated[float | None, Field(alias="similarity")] = None


class Breakdown(ResponseModel):
    """The parts of the score, each from 0 to 1."""

    activity: Annotated[float, Field(alias="activity")]
    age: Annotated[float, Field(alias="age")]
    compliance: Annotated[float, Field(alias="compliance")]
    latency: Annotated[float, Field(alias="latency")]
    stability: Annotated[float, Field(alias="stability")]
    uptime: Annotated[float, Field(alias="uptime")]


class BulkTier(ResponseModel):
    max: Annotated[int, Field(alias="max")]
    price_usd: Annotated[float, Field(alias="priceUsd")]
    route: Annotated[str, Field(alias="route")]


class ChainVolume(ResponseModel):
    chain: Annotated[str, Field(alias="chain")]
    settlements: Annotated[int, Field(alias="settlements")]
    usd: Annotated[float, Field(alias="usd")]


class ConfidenceDetail(ResponseModel):
    economic: Annotated[float, Field(alias="economic")]
    observation: Annotated[float, Field(alias="observation")]
    overall: Annotated[float, Field(alias="overall")]


class Coverage(ResponseModel):
    endpoints_currently_listed: Annotated[int, Field(alias="endpointsCurrentlyListed")]
    endpoints_tracked: Annotated[int, Field(alias="endpointsTracked")]
    note: Annotated[str | None, Field(alias="note")] = None


class Flag(ResponseModel):
    """One finding. Severity `error` means avoid, whatever the grade."""

    code: Annotated[str, Field(alias="code")]
    message: Annotated[str, Field(alias="message")]
    severity: Annotated[Literal["error", "info", "warn"] | str, Field(alias="severity")]


class Freshness(ResponseModel):
    age_seconds: Annotated[int | None, Field(alias="ageSeconds")]
    live: Annotated[bool, Field(alias="live")]
    live_probe_ms: Annotated[float | None, Field(alias="liveProbeMs")] = None
    probed_at_ts: Annotated[int | None, Field(alias="probedAtTs")]


class GradeThresholds(ResponseModel):
    a: Annotated[float, Field(alias="A")]
    b: Annotated[float, Field(alias="B")]
    c: Annotated[float, Field(alias="C")]
    d: Annotated[float, Field(alias="D")]
    f: Annotated[float, Field(alias="F")]


class HistoryEvent(ResponseModel):
    ts: Annotated[int | None, Field(alias="ts")] = None
    type: Annotated[str | None, Field(alias="type")] = None


class PaidEndpoint(ResponseModel):
    endpoint: Annotated[str, Field(alias="endpoint")]
    note: Annotated[str | None, Field(alias="note")] = None
    price_usd: Annotated[float, Field(alias="priceUsd")]


class PriceRange(ResponseModel):
    max: Annotated[str, Field(alias="max")]
    min: Annotated[str, Field(alias="min")]


class Probe(ResponseModel):
    """One request to the endpoint. An excluded probe is not downtime."""

    error: Annotated[str | None, Field(alias="error")] = None
    excluded: Annotated[bool | None, Field(alias="excluded")] = None
    http_status: Annotated[int | None, Field(alias="httpStatus")] = None
    latency_ms: Annotated[float | None, Field(alias="latencyMs")] = None
    ok: Annotated[bool | None, Field(alias="ok")] = None
    status: Annotated[str | None, Field(alias="status")] = None
    ts: Annotated[int | None, Field(alias="ts")] = None


class RankedHost(ResponseModel):
    endpoints: Annotated[int, Field(alias="endpoints")]
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")]
    host: Annotated[str, Field(alias="host")]
    probes30d: Annotated[int, Field(alias="probes30d")]
    provider_name: Annotated[str | None, Field(alias="providerName")] = None
    provider_verified: Annotated[bool | None, Field(alias="providerVerified")] = None
    score: Annotated[float | None, Field(alias="score")]


class ReportStats(ResponseModel):
    """The observations behind a score. Times are epoch milliseconds."""

    avg_latency_ms: Annotated[float | None, Field(alias="avgLatencyMs")]
    delisted: Annotated[bool, Field(alias="delisted")]
    distinct_payers30d: Annotated[int, Field(alias="distinctPayers30d")]
    envelope_valid30d: Annotated[int, Field(alias="envelopeValid30d")]
    excluded30d: Annotated[int, Field(alias="excluded30d")]
    first_seen_ts: Annotated[int, Field(alias="firstSeenTs")]
    latency_vantage: Annotated[str, Field(alias="latencyVantage")]
    observed_days: Annotated[int, Field(alias="observedDays")]
    pay_to: Annotated[str | None, Field(alias="payTo")]
    pay_to_changed_days_ago: Annotated[float | None, Field(alias="payToChangedDaysAgo")] = None
    pay_to_changed_ts: Annotated[int | None, Field(alias="payToChangedTs")] = None
    pay_to_distinct30d: Annotated[list[str] | None, Field(alias="payToDistinct30d")] = None
    pay_to_last_seen_hours_ago: Annotated[int | None, Field(alias="payToLastSeenHoursAgo")] = None
    pay_to_last_seen_ts: Annotated[int | None, Field(alias="payToLastSeenTs")]
    pay_to_previous: Annotated[str | None, Field(alias="payToPrevious")] = None
    pay_to_shared_with: Annotated[int, Field(alias="payToSharedWith")]
    pay_to_stale: Annotated[bool, Field(alias="payToStale")]
    pay_to_varies: Annotated[bool | None, Field(alias="payToVaries")] = None
    price_changes30d: Annotated[int, Field(alias="priceChanges30d")]
    price_range_units30d: Annotated[PriceRange | None, Field(alias="priceRangeUnits30d")] = None
    price_varies: Annotated[bool | None, Field(alias="priceVaries")] = None
    probe_ok30d: Annotated[int, Field(alias="probeOk30d")]
    probes30d: Annotated[int, Field(alias="probes30d")]
    scored_probes30d: Annotated[int, Field(alias="scoredProbes30d")]
    settled_volume_units30d: Annotated[str, Field(alias="settledVolumeUnits30d")]
    settled_volume_usd30d: Annotated[float, Field(alias="settledVolumeUsd30d")]
    settlement_asset: Annotated[str, Field(alias="settlementAsset")]
    settlement_decimals: Annotated[int, Field(alias="settlementDecimals")]
    settlements30d: Annotated[int, Field(alias="settlements30d")]


class ScoreRange(ResponseModel):
    high: Annotated[float, Field(alias="high")]
    low: Annotated[float, Field(alias="low")]
    point: Annotated[float, Field(alias="point")]


class SearchResult(ResponseModel):
    """`service_name` and `description` are the seller's own text."""

    delisted: Annotated[bool, Field(alias="delisted")]
    description: Annotated[str | None, Field(alias="description")]
    endpoint_page: Annotated[str, Field(alias="endpointPage")]
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")]
    host: Annotated[str, Field(alias="host")]
    id: Annotated[int, Field(alias="id")]
    provider_name: Annotated[str | None, Field(alias="providerName")] = None
    provider_verified: Annotated[bool | None, Field(alias="providerVerified")] = None
    resource: Annotated[str, Field(alias="resource")]
    score: Annotated[float | None, Field(alias="score")]
    service_name: Annotated[str | None, Field(alias="serviceName")]


class SemanticMatch(ResponseModel):
    """`description` is the seller's own text."""

    amount_usd: Annotated[float | None, Field(alias="amountUsd")] = None
    description: Annotated[str | None, Field(alias="description")]
    endpoint_page: Annotated[str, Field(alias="endpointPage")]
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")]
    id: Annotated[int, Field(alias="id")]
    price_ceiling: Annotated[bool | None, Field(alias="priceCeiling")] = None
    provider_name: Annotated[str | None, Field(alias="providerName")] = None
    provider_verified: Annotated[bool | None, Field(alias="providerVerified")] = None
    resource: Annotated[str, Field(alias="resource")]
    score: Annotated[float | None, Field(alias="score")]
    similarity: Annotated[float, Field(alias="similarity")]


class Signature(ResponseModel):
    """The service's Ed25519 signature over the rest of the answer."""

    alg: Annotated[str, Field(alias="alg")]
    canon: Annotated[str, Field(alias="canon")]
    digest: Annotated[str, Field(alias="digest")]
    hash: Annotated[str, Field(alias="hash")]
    key_id: Annotated[str, Field(alias="keyId")]
    public_keys: Annotated[str | None, Field(alias="publicKeys")] = None
    value: Annotated[str, Field(alias="value")]


class Subscores(ResponseModel):
    economic_confidence: Annotated[float, Field(alias="economicConfidence")]
    economic_reputation_score: Annotated[float, Field(alias="economicReputationScore")]
    spec_compliance_score: Annotated[float, Field(alias="specComplianceScore")]
    technical_reliability_score: Annotated[float, Field(alias="technicalReliabilityScore")]


class VerifiedProvider(ResponseModel):
    """The profile is the provider's own text."""

    address: Annotated[str | None, Field(alias="address")] = None
    contact_email: Annotated[str | None, Field(alias="contactEmail")] = None
    description: Annotated[str | None, Field(alias="description")] = None
    docs_url: Annotated[str | None, Field(alias="docsUrl")] = None
    endpoints: Annotated[int, Field(alias="endpoints")]
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")]
    host: Annotated[str, Field(alias="host")]
    org_name: Annotated[str | None, Field(alias="orgName")] = None
    probes30d: Annotated[int, Field(alias="probes30d")]
    provider_page: Annotated[str | None, Field(alias="providerPage")] = None
    score: Annotated[float | None, Field(alias="score")]
    support_url: Annotated[str | None, Field(alias="supportUrl")] = None


class VerifiedProviders(ResponseModel):
    """One page of hosts whose operator is known."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    generated_at: Annotated[int, Field(alias="generatedAt")]
    limit: Annotated[int, Field(alias="limit")]
    note: Annotated[str | None, Field(alias="note")] = None
    offset: Annotated[int, Field(alias="offset")]
    providers: Annotated[list[VerifiedProvider], Field(alias="providers")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    total: Annotated[int, Field(alias="total")]


class Watch(ResponseModel):
    """A new watch. The service shows its secret only this once."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    cancel_url: Annotated[str | None, Field(alias="cancel_url")] = None
    delivery: Annotated[dict[str, JsonValue] | None, Field(alias="delivery", repr=False)] = None
    edit_url: Annotated[str | None, Field(alias="edit_url")] = None
    expires_at: Annotated[int | None, Field(alias="expires_at")] = None
    liveness_sensitivity_n: Annotated[int | None, Field(alias="liveness_sensitivity_n")] = None
    next_steps: Annotated[list[JsonValue] | None, Field(alias="next_steps", repr=False)] = None
    poll_url: Annotated[str | None, Field(alias="poll_url")] = None
    probe_interval_sec: Annotated[int | None, Field(alias="probe_interval_sec")] = None
    renew_url: Annotated[str | None, Field(alias="renew_url")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    secret: Annotated[str | None, Field(alias="secret", repr=False)] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    subscribed_events: Annotated[list[str] | str | None, Field(alias="subscribed_events")] = None
    watch_id: Annotated[str | None, Field(alias="watch_id")] = None
    watched: Annotated[list[JsonValue] | dict[str, JsonValue] | None, Field(alias="watched")] = None


class WatchEvent(ResponseModel):
    id: Annotated[int | str | None, Field(alias="id")] = None
    ts: Annotated[int | None, Field(alias="ts")] = None
    type: Annotated[str | None, Field(alias="type")] = None


class WatchEvents(ResponseModel):
    """Changes of the endpoint (`events`) and of the watch (`watch_events`)."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    events: Annotated[list[WatchEvent] | None, Field(alias="events")] = None
    next_cursor: Annotated[int | str | None, Field(alias="next_cursor")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    watch_events: Annotated[list[WatchEvent] | None, Field(alias="watch_events")] = None
    watch_events_cursor: Annotated[int | str | None, Field(alias="watch_events_cursor")] = None
    watch_expires_at: Annotated[int | None, Field(alias="watch_expires_at")] = None
    watch_id: Annotated[str | None, Field(alias="watch_id")] = None


class WatchRenewal(ResponseModel):
    """The new expiry of a watch."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    expires_at: Annotated[int | None, Field(alias="expires_at")] = None
    key_unchanged: Annotated[bool | None, Field(alias="key_unchanged")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    watch_id: Annotated[str | None, Field(alias="watch_id")] = None


class WatchView(ResponseModel):
    """A watch after an edit or a cancellation."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    delivery: Annotated[dict[str, JsonValue] | None, Field(alias="delivery", repr=False)] = None
    expires_at: Annotated[int | None, Field(alias="expires_at")] = None
    liveness_sensitivity_n: Annotated[int | None, Field(alias="liveness_sensitivity_n")] = None
    probe_interval_sec: Annotated[int | None, Field(alias="probe_interval_sec")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    status: Annotated[str | None, Field(alias="status")] = None
    subscribed_events: Annotated[list[str] | str | None, Field(alias="subscribed_events")] = None
    watch_id: Annotated[str | None, Field(alias="watch_id")] = None
    watched: Annotated[list[JsonValue] | dict[str, JsonValue] | None, Field(alias="watched")] = None


class Advertised(ResponseModel):
    """The terms last seen in the endpoint's 402. `amount` is in base units."""

    amount: Annotated[str, Field(alias="amount")]
    amount_range30d: Annotated[AmountRange | None, Field(alias="amountRange30d")] = None
    amount_usd: Annotated[float, Field(alias="amountUsd")]
    asset: Annotated[str | None, Field(alias="asset")]
    decimals: Annotated[int, Field(alias="decimals")]
    network: Annotated[str | None, Field(alias="network")]
    observed_at_ts: Annotated[int | None, Field(alias="observedAtTs")]
    scheme: Annotated[str | None, Field(alias="scheme")] = None


class Alternatives(ResponseModel):
    """Similar endpoints that score higher."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    alternatives: Annotated[list[Alternative], Field(alias="alternatives")]
    count: Annotated[int | None, Field(alias="count")] = None
    generated_at: Annotated[int | None, Field(alias="generatedAt")] = None
    resource: Annotated[str | None, Field(alias="resource")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    subject: Annotated[AlternativesSubject | None, Field(alias="subject")] = None


class BulkPrices(ResponseModel):
    endpoints: Annotated[list[BulkTier], Field(alias="endpoints")]


class BulkRow(ResponseModel):
    """A trust report, unless `found` is false."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    advertised: Annotated[Advertised | None, Field(alias="advertised")] = None
    better_alternative: Annotated[BetterAlternative | None, Field(alias="betterAlternative")] = None
    breakdown: Annotated[Breakdown | None, Field(alias="breakdown")] = None
    computed_at: Annotated[int | None, Field(alias="computed_at")] = None
    confidence: Annotated[float | None, Field(alias="confidence")] = None
    confidence_detail: Annotated[ConfidenceDetail | None, Field(alias="confidenceDetail")] = None
    data_complete_since: Annotated[int | None, Field(alias="dataCompleteSince")] = None
    description: Annotated[str | None, Field(alias="description")] = None
    endpoint_id: Annotated[int | None, Field(alias="endpoint_id")] = None
    explanations: Annotated[list[str] | None, Field(alias="explanations")] = None
    flags: Annotated[list[str] | None, Field(alias="flags")] = None
    flags_detailed: Annotated[list[Flag] | None, Field(alias="flagsDetailed")] = None
    found: Annotated[bool | None, Field(alias="found")] = None
    freshness: Annotated[Freshness | None, Field(alias="freshness")] = None
    generated_at: Annotated[int | None, Field(alias="generatedAt")] = None
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")] = None
    grade_thresholds: Annotated[GradeThresholds | None, Field(alias="gradeThresholds")] = None
    probed_at: Annotated[int | None, Field(alias="probed_at")] = None
    probes_30d: Annotated[int | None, Field(alias="probes_30d")] = None
    provider_contact: Annotated[str | None, Field(alias="providerContact")] = None
    provider_name: Annotated[str | None, Field(alias="providerName")] = None
    provider_verified: Annotated[bool | None, Field(alias="providerVerified")] = None
    recommendation: Annotated[
        Literal["avoid", "caution", "free", "not-payable", "parameterize", "proceed", "unverified"] | str | None,
        Field(alias="recommendation"),
    ] = None
    recomputed: Annotated[bool | None, Field(alias="recomputed")] = None
    resource: Annotated[str | None, Field(alias="resource")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    score: Annotated[float | None, Field(alias="score")] = None
    score_range: Annotated[ScoreRange | None, Field(alias="scoreRange")] = None
    service_name: Annotated[str | None, Field(alias="serviceName")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    sources: Annotated[list[str] | None, Field(alias="sources")] = None
    stats: Annotated[ReportStats | None, Field(alias="stats")] = None
    subscores: Annotated[Subscores | None, Field(alias="subscores")] = None
    templated: Annotated[bool | None, Field(alias="templated")] = None


class BulkScores(ResponseModel):
    """One row for each URL of a batch."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    generated_at: Annotated[int | None, Field(alias="generated_at")] = None
    recompute_limit: Annotated[int | None, Field(alias="recompute_limit")] = None
    recompute_limit_hit: Annotated[bool | None, Field(alias="recompute_limit_hit")] = None
    recomputed_count: Annotated[int | None, Field(alias="recomputed_count")] = None
    recomputed_ms: Annotated[float | None, Field(alias="recomputed_ms")] = None
    requested: Annotated[int | None, Field(alias="requested")] = None
    results: Annotated[list[BulkRow], Field(alias="results")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    tier: Annotated[int | None, Field(alias="tier")] = None


class EndpointHistory(ResponseModel):
    """The probes and changes of one endpoint."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    days: Annotated[int | None, Field(alias="days")] = None
    events: Annotated[list[HistoryEvent] | None, Field(alias="events")] = None
    generated_at: Annotated[int | None, Field(alias="generatedAt")] = None
    probe_summary: Annotated[dict[str, JsonValue] | None, Field(alias="probeSummary")] = None
    probes: Annotated[list[Probe] | None, Field(alias="probes")] = None
    resource: Annotated[str | None, Field(alias="resource")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None


class Leaderboard(ResponseModel):
    """One page of hosts, best first."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    coverage: Annotated[Coverage | None, Field(alias="coverage")] = None
    data_complete_since: Annotated[int | None, Field(alias="dataCompleteSince")] = None
    generated_at: Annotated[int, Field(alias="generatedAt")]
    limit: Annotated[int, Field(alias="limit")]
    methodology: Annotated[str | None, Field(alias="methodology")] = None
    offset: Annotated[int, Field(alias="offset")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    top: Annotated[list[RankedHost], Field(alias="top")]
    total: Annotated[int, Field(alias="total")]


class PriceList(ResponseModel):
    bulk: Annotated[BulkPrices | None, Field(alias="bulk")] = None
    history: Annotated[PaidEndpoint | None, Field(alias="history")] = None
    trust_score: Annotated[PaidEndpoint | None, Field(alias="trustScore")] = None


class Refusal(ResponseModel):
    """The body of an error. With the reason `settlement_uncertain`, money may have moved."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    not_charged: Annotated[bool | None, Field(alias="notCharged")] = None
    reason: Annotated[str | None, Field(alias="reason")] = None
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    tx_hash: Annotated[str | None, Field(alias="txHash")] = None


class SearchResults(ResponseModel):
    """One page of endpoints that match a keyword."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    generated_at: Annotated[int, Field(alias="generatedAt")]
    limit: Annotated[int, Field(alias="limit")]
    note: Annotated[str | None, Field(alias="note")] = None
    offset: Annotated[int, Field(alias="offset")]
    query: Annotated[str, Field(alias="query")]
    results: Annotated[list[SearchResult], Field(alias="results")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    total: Annotated[int, Field(alias="total")]


class SemanticSearchResults(ResponseModel):
    """The endpoints closest in meaning to a query."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    count: Annotated[int, Field(alias="count")]
    generated_at: Annotated[int, Field(alias="generatedAt")]
    matches: Annotated[list[SemanticMatch], Field(alias="matches")]
    note: Annotated[str | None, Field(alias="note")] = None
    query: Annotated[str, Field(alias="query")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    signature: Annotated[Signature | None, Field(alias="signature")] = None


class TrustReport(ResponseModel):
    """All that is known of one endpoint. The verdict is `recommendation`, not `grade`."""

    schema_url: Annotated[str, Field(alias="$schema")]
    advertised: Annotated[Advertised | None, Field(alias="advertised")]
    better_alternative: Annotated[BetterAlternative | None, Field(alias="betterAlternative")] = None
    breakdown: Annotated[Breakdown, Field(alias="breakdown")]
    confidence: Annotated[float, Field(alias="confidence")]
    confidence_detail: Annotated[ConfidenceDetail, Field(alias="confidenceDetail")]
    data_complete_since: Annotated[int | None, Field(alias="dataCompleteSince")]
    description: Annotated[str | None, Field(alias="description")]
    explanations: Annotated[list[str], Field(alias="explanations")]
    flags: Annotated[list[str], Field(alias="flags")]
    flags_detailed: Annotated[list[Flag], Field(alias="flagsDetailed")]
    freshness: Annotated[Freshness, Field(alias="freshness")]
    generated_at: Annotated[int, Field(alias="generatedAt")]
    grade: Annotated[Literal["?", "A", "B", "C", "D", "F"] | str | None, Field(alias="grade")]
    grade_thresholds: Annotated[GradeThresholds, Field(alias="gradeThresholds")]
    provider_contact: Annotated[str | None, Field(alias="providerContact")] = None
    provider_name: Annotated[str | None, Field(alias="providerName")] = None
    provider_verified: Annotated[bool | None, Field(alias="providerVerified")] = None
    recommendation: Annotated[
        Literal["avoid", "caution", "free", "not-payable", "parameterize", "proceed", "unverified"] | str,
        Field(alias="recommendation"),
    ]
    resource: Annotated[str, Field(alias="resource")]
    schema_type: Annotated[str, Field(alias="schemaType")]
    schema_version: Annotated[str, Field(alias="schemaVersion")]
    score: Annotated[float | None, Field(alias="score")]
    score_range: Annotated[ScoreRange, Field(alias="scoreRange")]
    service_name: Annotated[str | None, Field(alias="serviceName")]
    signature: Annotated[Signature | None, Field(alias="signature")] = None
    sources: Annotated[list[str] | None, Field(alias="sources")] = None
    stats: Annotated[ReportStats, Field(alias="stats")]
    subscores: Annotated[Subscores, Field(alias="subscores")]
    templated: Annotated[bool, Field(alias="templated")]


class EcosystemStats(ResponseModel):
    """Totals over every endpoint that the service knows."""

    schema_url: Annotated[str | None, Field(alias="$schema")] = None
    coverage_since_ts: Annotated[int | None, Field(alias="coverageSinceTs")]
    distinct_payers30d: Annotated[int, Field(alias="distinctPayers30d")]
    distinct_receivers30d: Annotated[int, Field(alias="distinctReceivers30d")]
    ecosystem_all_time_settlements: Annotated[int, Field(alias="ecosystemAllTimeSettlements")]
    ecosystem_all_time_usd: Annotated[float, Field(alias="ecosystemAllTimeUsd")]
    ecosystem_volume_by_chain: Annotated[list[ChainVolume], Field(alias="ecosystemVolumeByChain")]
    endpoints_active: Annotated[int, Field(alias="endpointsActive")]
    endpoints_delisted: Annotated[int, Field(alias="endpointsDelisted")]
    endpoints_listed: Annotated[int, Field(alias="endpointsListed")]
    envelope_compliant_pct: Annotated[float, Field(alias="envelopeCompliantPct")]
    generated_at: Annotated[int, Field(alias="generatedAt")]
    network: Annotated[str, Field(alias="network")]
    note: Annotated[str | None, Field(alias="note")] = None
    paid: Annotated[PriceList | None, Field(alias="paid")] = None
    reachable_pct: Annotated[float, Field(alias="reachablePct")]
    schema_type: Annotated[str | None, Field(alias="schemaType")] = None
    schema_version: Annotated[str | None, Field(alias="schemaVersion")] = None
    settled_volume_usd30d: Annotated[float, Field(alias="settledVolumeUsd30d")]
    settlements30d: Annotated[int, Field(alias="settlements30d")]
    signature: Annotated[Signature | None, Field(alias="signature")] = None


class PreviewSample(ResponseModel):
    report: Annotated[TrustReport, Field(alias="report")]
    role: Annotated[Literal["best", "median", "worst"] | str, Field(alias="role")]


class TrustPreview(ResponseModel):
    """Three sample reports."""

    schema_url: Annotated[str, Field(alias="$schema")]
    mcp: Annotated[str, Field(alias="mcp")]
    note: Annotated[str, Field(alias="note")]
    paid_endpoint: Annotated[PaidEndpoint, Field(alias="paidEndpoint")]
    population_size: Annotated[int, Field(alias="populationSize")]
    preview: Annotated[bool, Field(alias="preview")]
    sampled: Annotated[int, Field(alias="sampled")]
    samples: Annotated[list[PreviewSample], Field(alias="samples")]
    schema_type: Annotated[str, Field(alias="schemaType")]
    schema_version: Annotated[str, Field(alias="schemaVersion")]
    signature: Annotated[Signature | None, Field(alias="signature")] = None
