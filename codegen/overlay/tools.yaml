# The tools, with the words that a model or a person reads. docs/regenerating.md describes the format.

# Several tools have these arguments. A tool refers to one by its YAML anchor, as in `limit: *limit`.
shared:
  resource: &resource {type: string, required: true, kind: resource, description: Endpoint URL}
  limit: &limit {type: integer, min: 1, max: 25}
  offset: &offset {type: integer, min: 0}
  brief: &brief {type: boolean, location: server, description: Essentials only}
  watch_id: &watch_id {type: string, required: true, wire: id}
  secret: &secret {type: string, location: bearer, description: Omit if stored}
  events: &events
    type: strings
    values:
      - payto_change
      - price_change
      - asset_network_change
      - spec_regression
      - delisting
      - liveness_down
      - liveness_recovered
      - liveness_flapping
      - latency_regression
  sensitivity: &sensitivity {type: integer, min: 1, max: 10, description: Failed probes before liveness_down}
  webhook_url: &webhook_url {type: strings, also: string, max: 5, kind: webhook, wire: delivery.webhook_url}
  slack_url: &slack_url {type: strings, also: string, max: 5, kind: webhook, wire: delivery.slack_url}

# The generator adds these arguments. Every paid tool of the service gets `payment`. A paid look-up also gets `fresh`,
# and any other paid tool gets `idempotency_key`.
payment: {type: string, location: client, hidden: true, description: PAYMENT-SIGNATURE from your own wallet}
fresh: &fresh {type: boolean, location: client, description: Skip the cache}
idempotency_key: &idempotency_key
  {type: string, location: client, min: 1, max: 200, description: The same value never pays twice}

local:
  x402_spend:
    title: Wallet and spending
    description: >
      Show the wallet, its balance, spending, room under each cap, and recent or unresolved payments. Free.
    open_world: true

  x402_freeze:
    title: Stop spending
    description: Stop all your payments. Only the owner can undo it. Free.
    effect: overwrites

  x402_saved:
    title: Saved answers
    description: Read an answer already paid for, whole or in parts. Free, local.
    arguments:
      id: {type: integer, min: 1, description: Omit to list them}
      offset: *offset
      limit: {type: integer, min: 1, max: 500}
      verdict: {type: string, description: Only rows with this recommendation}
      pointer: {type: string, description: JSON Pointer to one part}

  x402_score_many:
    title: Score many endpoints for the least money
    description: >
      Score a list of URLs. Costs the cheapest mix of single look-ups ({price x402_trust_score} each) and batches
      ({price x402_trust_bulk}); X402_MAX_USD caps the whole plan. A single look-up probes an unknown URL and
      publishes it; bulk_only avoids that.
    spends: true
    open_world: true
    arguments:
      resources: {type: strings, required: true, min: 1, max: 5000}
      bulk_only: {type: boolean}
      dry_run: {type: boolean, description: Only show the plan and price}
      fresh: *fresh

  x402_watch_list:
    title: List watches
    description: List stored watches and their days left. Free, local.

  x402_check:
    title: Check a payment before making it
    description: >
      Before paying a 402, check its terms against the endpoint's trust report. Returns decision: allow, review or
      deny. Publishes an unknown URL. {cost x402_trust_score}.
    spends: true
    open_world: true
    arguments:
      resource: {<<: *resource, kind: plain}
      pay_to: {type: string}
      amount: {type: string, also: integer, description: "Base units, as in the 402"}
      network: {type: string}
      asset: {type: string}
      quote: {type: string, description: "The 402's PAYMENT-REQUIRED header or JSON, in place of the terms"}
      fresh: *fresh

  x402_fetch:
    title: Buy from any seller
    description: >
      Request a URL and, if it answers 402, check the seller and pay once. Costs the seller's price, and
      {price x402_trust_score} for a report that is then reused. Publishes an unknown URL, without its query.
    spends: true
    open_world: true
    # The tool can send any HTTP method, including DELETE.
    effect: overwrites
    arguments:
      url: {type: string, required: true}
      method: {type: string, description: "Default: GET, or POST with a body"}
      headers: {type: strings, hidden: true, description: "Each as Name: value"}
      body: {type: string, hidden: true}
      max_usd: {type: number, min: 0, description: Lowers the price cap}
      dry_run: {type: boolean, description: Show the price and the input; pay nothing}
      unchecked: {type: boolean, description: Skip the input check}
      idempotency_key: *idempotency_key
      wait_seconds: {type: integer, min: 0, max: 3600, description: Wait for a seller's job}
      purpose: {type: string, max: 300, description: "Why, in a sentence, for the owner"}

service:
  x402_ecosystem_stats:
    title: Ecosystem statistics
    description: >
      Totals for all of x402: endpoints listed, share reachable, settlements and volume. {cost}.
    route: GET /trust/stats
    answer: stats

  x402_trust_leaderboard:
    title: Leaderboard of hosts
    description: The best hosts by mean trust score, a page at a time. {cost}.
    route: GET /trust/leaderboard
    answer: leaderboard
    arguments:
      limit: *limit
      offset: *offset
      brief: *brief

  x402_verified_providers:
    title: Verified providers
    description: Hosts whose operator proved its domain and email. That shows identity, not quality. {cost}.
    route: GET /verified.json
    answer: verified
    arguments:
      limit: *limit
      offset: *offset
      brief: *brief

  x402_search:
    title: Search by keyword
    description: Find endpoints by part of a host, URL or name. Gives grades, not verdicts. {cost}.
    route: GET /trust/search
    answer: search
    subject: {argument: query, field: query, required: true}
    arguments:
      query: {type: string, required: true, max: 100, wire: q}
      limit: *limit
      offset: *offset
      brief: *brief

  x402_semantic_search:
    title: Search by meaning
    description: Find endpoints by what they do, in plain words. Gives grades, not verdicts. Can be slow. {cost}.
    route: POST /v1/semantic-search
    answer: semantic-search
    subject: {argument: query, field: query, required: true}
    # We timed one real search, and it took 21 seconds.
    timeout_factor: 3
    arguments:
      query: {type: string, required: true, min: 2, max: 500}
      limit: *limit
      brief: *brief

  x402_trust_preview:
    title: Sample reports
    description: Three samples of what x402_trust_score returns. {cost}.
    route: GET /v1/x402-trust-preview
    answer: x402-trust-preview
    arguments:
      brief: *brief

  x402_trust_score:
    title: Trust report for one endpoint
    description: >
      Get an endpoint's trust report before paying it. The verdict is `recommendation`, not the grade; any flag of
      severity error means avoid. An unknown URL is probed and published. {cost}.
    route: POST /v1/x402-trust
    answer: x402-trust
    subject: {argument: resource, field: resource, required: true}
    arguments:
      resource: *resource
      brief: *brief

  x402_endpoint_history:
    title: History of one endpoint
    description: See an endpoint's past probes, outages and changes of price, payee or listing. {cost}.
    route: POST /v1/x402-history
    answer: x402-history
    subject: {argument: resource, field: resource}
    arguments:
      resource: *resource
      days: {type: integer, min: 1, max: 90}

  x402_find_alternatives:
    title: Better alternatives
    description: Find higher-scoring endpoints that do the same job. {cost}.
    route: POST /v1/similar
    answer: similar
    marker: alternatives
    subject: {argument: resource, field: resource}
    arguments:
      resource: *resource
      limit: *limit
      minScoreDelta: {type: number, min: 0, description: Minimum score gain}
      brief: *brief

  x402_trust_bulk:
    title: Trust reports in one batch
    description: >
      Get reports for many URLs in one batch; unknown ones give found:false. {cost} by tier. x402_score_many is often
      cheaper.
    route: POST /v1/x402-trust-bulk-{tier}
    answer: x402-trust-bulk
    marker: results
    subject: {argument: resources, field: results, required: true}
    arguments:
      resources: {type: strings, required: true, kind: resource, min: 1, max: capacity}
      tier: {type: tier, description: "Default: the smallest that fits"}
      brief: *brief

  x402_watch_create:
    title: Watch an endpoint
    description: >
      Watch an endpoint for 30 days for changes and outages (default: all events). Poll with x402_watch_events, or give
      https URLs to push to. Returns watch_id and a secret. {cost}.
    route: POST /v1/watch-endpoint-30d
    answer: watch
    effect: adds
    signed: false
    arguments:
      endpoint: *resource
      events: *events
      liveness_sensitivity_n: *sensitivity
      webhook_url: *webhook_url
      slack_url: *slack_url

  x402_watch_events:
    title: Events of a watch
    description: Read what a watch has seen, and mark it as read. {cost}.
    route: GET /v1/watch/{id}/events
    answer: watch-events
    effect: polls
    signed: false
    subject: &watch {argument: watch_id, field: watch_id}
    arguments:
      watch_id: *watch_id
      secret: *secret
      since: {type: string, also: integer, description: An earlier next_cursor}
      watch_since: {type: string, also: integer, description: An earlier watch_events_cursor}
      new_only: {type: boolean, location: client, description: Only events not read yet}

  x402_watch_edit:
    title: Edit a watch
    description: Change a watch. A list replaces the old one, and [] removes URLs; omit what should stay. {cost}.
    route: PATCH /v1/watch/{id}
    answer: watch-view
    effect: overwrites
    signed: false
    subject: *watch
    arguments:
      watch_id: *watch_id
      secret: *secret
      events: *events
      liveness_sensitivity_n: *sensitivity
      webhook_url: *webhook_url
      slack_url: *slack_url

  x402_watch_cancel:
    title: Cancel a watch
    description: Stop a watch early. Its events stay readable until it expires. {cost}.
    route: DELETE /v1/watch/{id}
    answer: watch-view
    effect: overwrites
    signed: false
    subject: *watch
    arguments:
      watch_id: *watch_id
      secret: *secret

  x402_watch_renew:
    title: Renew a watch
    description: Add 30 days to a watch. {cost}.
    route: POST /v1/watch/{id}/renew
    answer: watch-renewal
    effect: adds
    signed: false
    subject: *watch
    arguments:
      watch_id: *watch_id
