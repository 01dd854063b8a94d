# The names of the Python classes. `at` lists the positions of a class: a schema's name stands for its top level, and
# /Class/field for an object inside it. All positions under one name become one class.

names:
  Signature:
    at: [/*/signature]
    doc: The service's Ed25519 signature over the rest of the answer.

  TrustReport:
    at: [x402-trust, /PreviewSample/report]
    doc: All that is known of one endpoint. The verdict is `recommendation`, not `grade`.
  Advertised:
    at: [/TrustReport/advertised]
    doc: The terms last seen in the endpoint's 402. `amount` is in base units.
  AmountRange: {at: [/Advertised/amountRange30d]}
  BetterAlternative: {at: [/TrustReport/betterAlternative]}
  Breakdown:
    at: [/TrustReport/breakdown]
    doc: The parts of the score, each from 0 to 1.
  ConfidenceDetail: {at: [/TrustReport/confidenceDetail]}
  Flag:
    at: [/TrustReport/flagsDetailed]
    doc: One finding. Severity `error` means avoid, whatever the grade.
  Freshness: {at: [/TrustReport/freshness]}
  GradeThresholds: {at: [/TrustReport/gradeThresholds]}
  ReportStats:
    at: [/TrustReport/stats]
    doc: The observations behind a score. Times are epoch milliseconds.
  PriceRange: {at: [/ReportStats/priceRangeUnits30d]}
  ScoreRange: {at: [/TrustReport/scoreRange]}
  Subscores: {at: [/TrustReport/subscores]}

  TrustPreview: {at: [x402-trust-preview], doc: Three sample reports.}
  PreviewSample: {at: [/TrustPreview/samples]}
  PaidEndpoint: {at: [/TrustPreview/paidEndpoint, /PriceList/trustScore, /PriceList/history]}

  EcosystemStats: {at: [stats], doc: Totals over every endpoint that the service knows.}
  ChainVolume: {at: [/EcosystemStats/ecosystemVolumeByChain]}
  PriceList: {at: [/EcosystemStats/paid]}
  BulkPrices: {at: [/PriceList/bulk]}
  BulkTier: {at: [/BulkPrices/endpoints]}

  Leaderboard: {at: [leaderboard], doc: "One page of hosts, best first."}
  Coverage: {at: [/Leaderboard/coverage]}
  RankedHost: {at: [/Leaderboard/top]}

  VerifiedProviders: {at: [verified], doc: One page of hosts whose operator is known.}
  VerifiedProvider:
    at: [/VerifiedProviders/providers]
    doc: The profile is the provider's own text.

  SearchResults: {at: [search], doc: One page of endpoints that match a keyword.}
  SearchResult:
    at: [/SearchResults/results]
    doc: "`service_name` and `description` are the seller's own text."
  SemanticSearchResults: {at: [semantic-search], doc: The endpoints closest in meaning to a query.}
  SemanticMatch:
    at: [/SemanticSearchResults/matches]
    doc: "`description` is the seller's own text."

  EndpointHistory: {at: [x402-history], doc: The probes and changes of one endpoint.}
  HistoryEvent: {at: [/EndpointHistory/events]}
  Probe:
    at: [/EndpointHistory/probes]
    doc: One request to the endpoint. An excluded probe is not downtime.

  Alternatives: {at: [similar], doc: Similar endpoints that score higher.}
  Alternative: {at: [/Alternatives/alternatives]}
  AlternativesSubject: {at: [/Alternatives/subject]}

  BulkScores: {at: [x402-trust-bulk], doc: One row for each URL of a batch.}
  BulkRow:
    at: [/BulkScores/results]
    includes: TrustReport
    doc: A trust report, unless `found` is false.

  Watch: {at: [watch], doc: A new watch. The service shows its secret only this once.}
  WatchView: {at: [watch-view], doc: A watch after an edit or a cancellation.}
  WatchEvents: {at: [watch-events], doc: "Changes of the endpoint (`events`) and of the watch (`watch_events`)."}
  WatchEvent: {at: [/WatchEvents/events, /WatchEvents/watch_events]}
  WatchRenewal: {at: [watch-renewal], doc: The new expiry of a watch.}

  Refusal:
    at: [refusal]
    doc: The body of an error. With the reason `settlement_uncertain`, money may have moved.

# No repr shows these fields, in any class. A webhook's URL is a credential, and `next_steps` may quote the secret.
hidden: [secret, delivery, webhook_url, webhook_urls, slack_url, slack_urls, next_steps]

# Each alias is a class name that was once public, with the class that replaces it.
aliases: {}
