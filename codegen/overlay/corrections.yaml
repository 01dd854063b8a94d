# The places where the service's schemas differ from its real answers. docs/regenerating.md describes the format.

# Any answer may have these fields. If a schema lacks one, its model gets it as an optional field.
envelope:
  $schema: string
  schemaVersion: string
  schemaType: string
  signature: &signature
    alg: string
    canon: string
    hash: string
    keyId: string
    digest: string
    value: string
    publicKeys?: string

corrections:
  - reason: The preview has been signed since before October 2026, and its schema is older than that.
    change: add
    at: [/TrustPreview/signature]
    type: *signature

  - reason: Every captured report with advertised terms has it, so far always null.
    change: add
    at: [/Advertised/scheme]
    type: string | null

  - reason: llms.txt lists this verdict, and the schema is older.
    change: values
    at: [/TrustReport/recommendation]
    values: [free]

  - reason: Seen in a paid report on a verified provider.
    change: add
    at: [/TrustReport/providerVerified]
    type: boolean

  - reason: Seen in a paid report on a verified provider, who need not give a name.
    change: add
    at: [/TrustReport/providerName, /TrustReport/providerContact]
    type: string | null

  - reason: Seen in a paid report.
    change: add
    at: [/TrustReport/sources]
    type: string[]

  - reason: Seen in a paid report whose verdict was avoid.
    change: add
    at: [/TrustReport/betterAlternative]
    type:
      resource: string
      grade?: grade | null
      score?: number | null
      similarity?: number
      endpointPage?: string
      note?: string

  - reason: An endpoint that has not been scored has neither.
    change: nullable
    at: [/TrustReport/score, /TrustReport/grade]

  - reason: The service declares times, counts and decimals as number. They are whole in every capture.
    change: integer
    at:
      - /TrustPreview/populationSize
      - /TrustPreview/sampled
      - /TrustReport/generatedAt
      - /TrustReport/dataCompleteSince
      - /Freshness/probedAtTs
      - /Freshness/ageSeconds
      - /Advertised/decimals
      - /Advertised/observedAtTs
      - /ReportStats/firstSeenTs
      - /ReportStats/observedDays
      - /ReportStats/probes30d
      - /ReportStats/probeOk30d
      - /ReportStats/excluded30d
      - /ReportStats/scoredProbes30d
      - /ReportStats/envelopeValid30d
      - /ReportStats/priceChanges30d
      - /ReportStats/payToLastSeenTs
      - /ReportStats/payToLastSeenHoursAgo
      - /ReportStats/payToChangedTs
      - /ReportStats/payToSharedWith
      - /ReportStats/settlements30d
      - /ReportStats/distinctPayers30d
      - /ReportStats/settlementDecimals
