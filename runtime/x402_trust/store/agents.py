"""The agents that may spend. A token is shown once, and only its hash is stored."""

from collections.abc import Mapping, Sequence
from typing import Any

from x402_trust.caps.cap import AgentRules, Periods
from x402_trust.errors import ArgumentError
from x402_trust.store import audit, tokens
from x402_trust.store.database import Transaction

TOKEN_PREFIX = "x402a_"
# The columns from which `rules_of` makes an agent's rules.
RULES = ("name", *Periods._fields, "sellers", "expires_at")
_SELECT = f"SELECT {', '.join(RULES)} FROM agents"


def add(db: Transaction, name: str, rules: AgentRules, by: str) -> str:
    """Add an agent, and return its token."""
    if db.execute("SELECT 1 FROM agents WHERE name = ?", (name,)).fetchone():
        hint = "`agents set` changes its caps, and `agents rotate` gives it a new token."
        raise ArgumentError("agent_exists", f"There is an agent named {name} already.", hint)
    token, row = tokens.new(TOKEN_PREFIX), _columns(rules)
    db.execute(
        "INSERT INTO agents (name, hourly, daily, monthly, sellers, expires_at, token_sha256, created_at)"
        " VALUES (:name, :hourly, :daily, :monthly, :sellers, :expires_at, :token, :now)",
        {**row, "name": name, "token": tokens.digest(token), "now": db.now_ms},
    )
    audit.record(db, by, "agent_added", name, None, rules.to_json())
    return token


def change(db: Transaction, name: str, changes: Mapping[str, Any], by: str) -> None:
    """`changes` has new values for some fields of `AgentRules` and of its caps. The token and the approvals stay."""
    before = get(db, name)
    caps = before.caps._replace(**{period: changes[period] for period in Periods._fields if period in changes})
    after = AgentRules(caps, changes.get("sellers", before.sellers), changes.get("expires_at", before.expires_at))
    db.execute(
        "UPDATE agents SET hourly = :hourly, daily = :daily, monthly = :monthly, sellers = :sellers,"
        " expires_at = :expires_at WHERE name = :name",
        {**_columns(after), "name": name},
    )
    audit.record(db, by, "agent_changed", name, before.to_json(), after.to_json())


def rotate(db: Transaction, name: str, grace_seconds: int, by: str) -> str:
    """Return a new token. The one before it works for `grace_seconds` more, and any older one stops at once."""
    get(db, name)
    token, until = tokens.new(TOKEN_PREFIX), db.now_ms + grace_seconds * 1000
    db.execute(
        "UPDATE agents SET old_token_sha256 = token_sha256, old_token_until = ?, token_sha256 = ? WHERE name = ?",
        (until if grace_seconds else 0, tokens.digest(token), name),
    )
    audit.record(db, by, "agent_token_rotated", name, None, {"oldTokenEndsAt": until})
    return token


def remove(db: Transaction, name: str, by: str) -> None:
    audit.record(db, by, "agent_removed", name, get(db, name).to_json(), None)
    db.execute("DELETE FROM agents WHERE name = ?", (name,))
    db.execute("UPDATE approvals SET expires_at = 0 WHERE agent = ?", (name,))


def named_by(db: Transaction, token: str) -> str | None:
    """The agent whose token this is. An expired agent's token names nobody."""
    row = db.execute(
        "SELECT name FROM agents WHERE (token_sha256 = :token OR old_token_sha256 = :token AND old_token_until > :now)"
        " AND (expires_at IS NULL OR expires_at > :now)",
        {"token": tokens.digest(token), "now": db.now_ms},
    ).fetchone()
    return row["name"] if row else None


def get(db: Transaction, name: str) -> AgentRules:
    row = db.execute(f"{_SELECT} WHERE name = ?", (name,)).fetchone()
    if (rules := row and rules_of(list(row))) is None:
        raise ArgumentError("unknown_agent", f"There is no agent named {name}.", "Check it against the list.")
    return rules


def listing(db: Transaction) -> dict[str, AgentRules]:
    return {row["name"]: rules for row in db.execute(f"{_SELECT} ORDER BY name") if (rules := rules_of(list(row)))}


def rules_of(values: Sequence[Any]) -> AgentRules | None:
    name, hourly, daily, monthly, sellers, expires_at = values
    return AgentRules(Periods(hourly, daily, monthly), tuple((sellers or "").split()), expires_at) if name else None


def _columns(rules: AgentRules) -> dict[str, object]:
    if rules.caps == Periods():
        hint = "Give it an hourly, a daily or a monthly cap. Nothing changed."
        raise ArgumentError("invalid_arguments", "An agent needs at least one cap.", hint)
    return {**rules.caps._asdict(), "sellers": " ".join(rules.sellers), "expires_at": rules.expires_at}
