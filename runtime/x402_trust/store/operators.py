"""The people who may sign in to the console with a token. A token is shown once, and only its hash is stored."""

from x402_trust.errors import ArgumentError
from x402_trust.records.owner import Operator
from x402_trust.store import audit, tokens
from x402_trust.store.database import Transaction

_TOKEN_PREFIX = "x402o_"


def add(db: Transaction, name: str, role: str, by: str) -> str:
    """Add an operator, and return their token."""
    if db.execute("SELECT 1 FROM operators WHERE name = ?", (name,)).fetchone():
        hint = "To give them another role or a new token, remove them first."
        raise ArgumentError("operator_exists", f"There is an operator named {name} already.", hint)
    token = tokens.new(_TOKEN_PREFIX)
    db.execute("INSERT INTO operators VALUES (?, ?, ?, ?)", (name, role, tokens.digest(token), db.now_ms))
    audit.record(db, by, "operator_added", name, None, {"role": role})
    return token


def remove(db: Transaction, name: str, by: str) -> None:
    if not (found := _where(db, "name = ?", name)):
        raise ArgumentError("unknown_operator", f"There is no operator named {name}.", "Check it against the list.")
    db.execute("DELETE FROM operators WHERE name = ?", (name,))
    audit.record(db, by, "operator_removed", name, {"role": found[0].role}, None)


def listing(db: Transaction) -> list[Operator]:
    return _where(db, "true")


def with_token(db: Transaction, token: str) -> Operator | None:
    return next(iter(_where(db, "token_sha256 = ?", tokens.digest(token))), None)


def _where(db: Transaction, condition: str, *values: str) -> list[Operator]:
    rows = db.execute(f"SELECT * FROM operators WHERE {condition} ORDER BY name", values)
    return [Operator(name=row["name"], role=row["role"], created_at=row["created_at"]) for row in rows]
