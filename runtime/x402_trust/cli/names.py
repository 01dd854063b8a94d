"""What the command line calls the tools and their arguments."""

COMMANDS = {
    "x402_ecosystem_stats": "stats",
    "x402_trust_leaderboard": "leaderboard",
    "x402_verified_providers": "providers",
    "x402_search": "search",
    "x402_semantic_search": "find",
    "x402_trust_preview": "preview",
    "x402_trust_score": "score",
    "x402_endpoint_history": "history",
    "x402_find_alternatives": "alternatives",
    "x402_trust_bulk": "bulk",
    "x402_score_many": "bulk",
    "x402_check": "check",
    "x402_fetch": "fetch",
    "x402_spend": "spend",
    "x402_saved": "saved",
    **{f"x402_watch_{verb}": f"watch {verb}" for verb in ("create", "list", "events", "edit", "renew", "cancel")},
}
OPTIONS = {
    **{name: f"--{name.replace('_', '-')}" for name in ("days", "limit", "offset", "secret", "idempotency_key")},
    **dict.fromkeys(("resource", "resources", "endpoint", "url"), "URL"),
    "events": "--event",
    "liveness_sensitivity_n": "--sensitivity",
    "minScoreDelta": "--min-lead",
    "webhook_url": "--webhook",
    "slack_url": "--slack",
}
