# Our own schemas, for the answers whose schema the service does not publish. docs/regenerating.md describes the
# notation. corrections.yaml adds the fields that any answer may have, such as `signature`.

x402-trust:
  provenance: observed
  version: 2.0.0
  inlined_at: x402-trust-preview#/properties/samples/items/properties/report

stats:
  provenance: observed
  version: 1.0.0
  fields:
    generatedAt: integer
    network: string
    endpointsListed: integer
    endpointsActive: integer
    endpointsDelisted: integer
    reachablePct: number
    envelopeCompliantPct: number
    settlements30d: integer
    settledVolumeUsd30d: number
    distinctReceivers30d: integer
    distinctPayers30d: integer
    coverageSinceTs: integer | null
    ecosystemAllTimeUsd: number
    ecosystemAllTimeSettlements: integer
    ecosystemVolumeByChain:
      - chain: string
        usd: number
        settlements: integer
    paid?:
      trustScore?: &offer
        endpoint: string
        priceUsd: number
        note?: string
      history?: *offer
      bulk?:
        endpoints:
          - route: string
            max: integer
            priceUsd: number
    note?: string

leaderboard:
  provenance: observed
  version: 2.0.0
  fields:
    <<: &page
      generatedAt: integer
      total: integer
      limit: integer
      offset: integer
    dataCompleteSince?: integer | null
    methodology?: string
    coverage?:
      endpointsTracked: integer
      endpointsCurrentlyListed: integer
      note?: string
    top:
      - <<: &host
          host: string
          score: number | null
          grade: grade | null
          endpoints: integer
          probes30d: integer
        providerVerified?: boolean
        providerName?: string | null

verified:
  provenance: observed
  version: 1.0.0
  fields:
    <<: *page
    providers:
      - <<: *host
        orgName?: string | null
        supportUrl?: string | null
        docsUrl?: string | null
        address?: string | null
        description?: string | null
        contactEmail?: string | null
        providerPage?: string
    note?: string

search:
  provenance: observed
  version: 1.0.0
  fields:
    <<: *page
    query: string
    results:
      - <<: &listing
          id: integer
          resource: string
          score: number | null
          grade: grade | null
          description: string | null
          providerVerified?: boolean
          providerName?: string | null
          endpointPage: string
        host: string
        serviceName: string | null
        delisted: boolean
    note?: string

semantic-search:
  provenance: observed
  version: 1.0.0
  fields:
    query: string
    generatedAt: integer
    count: integer
    matches:
      - <<: *listing
        similarity: number
        amountUsd?: number | null
        priceCeiling?: boolean
    note?: string

# We have seen answers of these two types, but no tool returns them.
report: {provenance: observed}
facilitators: {provenance: observed}

# We have never captured an answer of the types below, so their schemas require almost no field.

x402-history:
  provenance: documented
  fields:
    resource?: string
    days?: integer
    generatedAt?: integer
    events?:
      - ts?: integer
        type?: string
    probes?:
      - ts?: integer
        ok?: boolean
        latencyMs?: number | null
        status?: string | null
        httpStatus?: integer | null
        error?: string | null
        excluded?: boolean
    probeSummary?: object

similar:
  provenance: documented
  name_is_guessed: true
  fields:
    resource?: string
    generatedAt?: integer
    subject?:
      score?: number | null
      grade?: grade | null
    count?: integer
    alternatives:
      - resource?: string
        score?: number | null
        grade?: grade | null
        recommendation?: recommendation | null
        similarity?: number
        amountUsd?: number | null
        network?: string | null
        endpointPage?: string

x402-trust-bulk:
  provenance: documented
  name_is_guessed: true
  fields:
    generated_at?: integer
    tier?: integer
    requested?: integer
    recomputed_count?: integer
    recomputed_ms?: number
    recompute_limit_hit?: boolean
    recompute_limit?: integer
    # models.yaml also gives each row all the fields of a report.
    results:
      - found?: boolean
        endpoint_id?: integer | null
        probes_30d?: integer | null
        probed_at?: integer | null
        computed_at?: integer | null
        recomputed?: boolean

watch:
  provenance: documented
  fields:
    <<: &watch
      watch_id?: string
      expires_at?: integer
      watched?: object | array
      probe_interval_sec?: integer
      subscribed_events?: string[] | string
      liveness_sensitivity_n?: integer
      delivery?: object
    secret?: string
    poll_url?: string
    renew_url?: string
    edit_url?: string
    cancel_url?: string
    next_steps?: array

watch-view:
  provenance: documented
  fields:
    <<: *watch
    status?: string

watch-events:
  provenance: documented
  name_is_guessed: true
  fields:
    watch_id?: string
    events?: &events
      - id?: integer | string
        ts?: integer
        type?: string
    next_cursor?: integer | string | null
    watch_events?: *events
    watch_events_cursor?: integer | string | null
    watch_expires_at?: integer

watch-renewal:
  provenance: documented
  name_is_guessed: true
  fields:
    watch_id?: string
    expires_at?: integer
    key_unchanged?: boolean

refusal:
  provenance: documented
  name_is_guessed: true
  fields:
    notCharged?: boolean
    reason?: string
    txHash?: string | null
