"""The environment variable of each setting, and reading their text. `settings.py` parses and checks the values."""

import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from x402_trust.base.environment import expand, warning_about

VARIABLES = {
    "api_base": "X402_TRUST_API_BASE",
    "private_key": "X402_PRIVATE_KEY",
    "private_key_file": "X402_PRIVATE_KEY_FILE",
    "signer": "X402_SIGNER",
    "max_usd": "X402_MAX_USD",
    "max_total_usd": "X402_MAX_TOTAL_USD",
    "max_calls": "X402_MAX_CALLS",
    "timeout_ms": "X402_TIMEOUT_MS",
    "base_rpc_url": "X402_BASE_RPC_URL",
    "solana_key_file": "X402_SOLANA_KEY_FILE",
    "solana_rpc_url": "X402_SOLANA_RPC_URL",
    "max_daily_usd": "X402_MAX_DAILY_USD",
    "allowed_chains": "X402_ALLOWED_CHAINS",
    "allowed_pay_to": "X402_ALLOWED_PAY_TO",
    "keys": "X402_TRUST_KEYS",
    "verify": "X402_TRUST_VERIFY",
    "state_dir": "X402_TRUST_STATE_DIR",
    "cache_seconds": "X402_TRUST_CACHE_SECONDS",
    "max_result_bytes": "X402_TRUST_MAX_RESULT_BYTES",
    "http_token": "X402_TRUST_HTTP_TOKEN",
    "quote_format": "X402_TRUST_QUOTE_FORMAT",
    "fetch_max_usd": "X402_FETCH_MAX_USD",
    "fetch_ask_usd": "X402_FETCH_ASK_USD",
    "fetch_host_daily_usd": "X402_FETCH_HOST_DAILY_USD",
    "fetch_trial_usd": "X402_FETCH_TRIAL_USD",
    "fetch_trusted": "X402_FETCH_TRUSTED",
    "fetch_allowed": "X402_FETCH_ALLOWED",
    "fetch_blocked": "X402_FETCH_BLOCKED",
    "fetch_max_bytes": "X402_FETCH_MAX_BYTES",
    "fetch_sign_in": "X402_FETCH_SIGN_IN",
    "fetch_schemes": "X402_FETCH_SCHEMES",
    "max_store_bytes": "X402_TRUST_MAX_STORE_BYTES",
    "gate_min_score": "X402_GATE_MIN_SCORE",
    "gate_on_review": "X402_GATE_ON_REVIEW",
    "database_url": "X402_TRUST_DATABASE_URL",
    "agent": "X402_AGENT",
    "job": "X402_JOB",
    "job_max_usd": "X402_JOB_MAX_USD",
    "notify_url": "X402_NOTIFY_URL",
    "console_password": "X402_CONSOLE_PASSWORD",
    "console_port": "X402_CONSOLE_PORT",
    "console_url": "X402_CONSOLE_URL",
}

PLACEHOLDER = re.compile(r"\$\{.*\}")
# The placeholders that an MCP host leaves unexpanded when its user has not chosen a state directory. Any other
# placeholder in that variable is treated as part of a path.
_NO_STATE_DIR = re.compile(r"\$\{((env:)?X402_TRUST_STATE_DIR|(user_config\.|input:)[^}]*|\w+:-)\}")
# A placeholder in these settings is an error. If it counted as unset, the process would use a separate ledger, or would
# escape the cap of its agent or its job.
_NEVER_UNSET = ("database_url", "agent", "job", "job_max_usd")


def read(environ: Mapping[str, str], overridden: Container[str]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that are set, by field name, and warnings about variables that are set but have no effect."""
    warnings = [
        warning
        for variable in sorted(environ)
        if environ[variable].strip() and (warning := warning_about(variable, VARIABLES.values()))
    ]
    given = {}
    for name, variable in VARIABLES.items():
        text = environ.get(variable, "").strip()
        if not text or name in overridden:
            continue
        if name == "state_dir" and not _NO_STATE_DIR.fullmatch(expand(text, environ)):
            given[name] = expand(text, environ)
            if given[name] != text and os.path.isdir(text):  # noqa: PTH112
                warnings.append(
                    f"{variable} is expanded, but {Path(text).absolute()} exists too. "
                    "Payments and watches in a state file there are not seen."
                )
        elif not PLACEHOLDER.fullmatch(text) or name in _NEVER_UNSET:
            given[name] = text
        elif name not in ("private_key", "private_key_file", "solana_key_file"):
            warnings.append(f"{variable} holds a placeholder that the host did not fill in, so it counts as unset.")
    return given, warnings
