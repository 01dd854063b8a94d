"""The library's messages name tools and their arguments. People at a terminal know commands and options."""

import re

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
    "x402_spend": "spend",
    "x402_saved": "saved",
    **{f"x402_watch_{verb}": f"watch {verb}" for verb in ("create", "list", "events", "edit", "renew", "cancel")},
}
_TOOL = re.compile(rf"\b({'|'.join(COMMANDS)})\b")
_PHRASES = {
    ", or pay the quote with another wallet and call again with `payment`": "",
    "raise X402_MAX_USD to": "raise --max-usd or X402_MAX_USD to",
    "Raise X402_MAX_USD": "Raise --max-usd or X402_MAX_USD",
    ": secret ": ": --secret ",
    ": liveness_sensitivity_n": ": --sensitivity",
    ": minScoreDelta": ": --min-lead",
    ": webhook_url": ": --webhook",
    ": slack_url": ": --slack",
}


def reworded(message: str) -> str:
    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    return _TOOL.sub(lambda tool: f"`x402-trust {COMMANDS[tool[0]]}`", message)
