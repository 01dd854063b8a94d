"""The agents that may spend. A token is shown once, and only its hash is stored."""

import hashlib
import secrets

from x402_trust.errors import ArgumentError
from x402_trust.store.database import Transaction

TOKEN_PREFIX = "x402a_"
# SQL for the daily cap of `:agent`. It is NULL if there is no such agent.
DAILY_CAP = "(SELECT daily FROM agents WHERE name = :agent)"


def add(db: Transaction, name: str, daily: int) -> str:
    """Add an agent with this daily cap, and return its new token."""
    if db.execute("SELECT 1 FROM agents WHERE name = ?", (name,)).fetchone():
        hint = "To change its cap or its token, remove it and add it again. What it has spent and bought stays its own."
        raise ArgumentError("agent_exists", f"There is an agent named {name} already.", hint)
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    db.execute("INSERT INTO agents VALUES (?, ?, ?, ?)", (name, daily, _digest(token), db.now_ms))
    return token


def remove(db: Transaction, name: str) -> None:
    if not db.execute("DELETE FROM agents WHERE name = ?", (name,)).rowcount:
        raise ArgumentError("unknown_agent", f"There is no agent named {name}.", "Check it against the list.")
    db.execute("UPDATE approvals SET expires_at = 0 WHERE agent = ?", (name,))


def named_by(db: Transaction, token: str) -> str | None:
    row = db.execute("SELECT name FROM agents WHERE token_sha256 = ?", (_digest(token),)).fetchone()
    return row["name"] if row else None


def daily_caps(db: Transaction) -> dict[str, int]:
    return {row["name"]: row["daily"] for row in db.execute("SELECT name, daily FROM agents ORDER BY name")}


def _digest(token: str) -> str:
    """A token has 256 random bits and cannot be guessed, so it needs no slow password hash."""
    return hashlib.sha256(token.encode()).hexdigest()
