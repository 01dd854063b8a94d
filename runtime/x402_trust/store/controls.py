"""What a wallet's owner has stored for every process to obey: a freeze, and a daily budget."""

from x402_trust.store.database import Transaction

# For an owner whose shell does not have the key, and who cannot wait to find it.
EVERY_WALLET = "*"

_ITS_ROWS = f"(wallet = :wallet OR :wallet = '{EVERY_WALLET}')"


def freeze(db: Transaction, wallet: str) -> None:
    db.execute("INSERT INTO freezes VALUES (?, ?) ON CONFLICT DO NOTHING", (wallet.lower(), db.now_ms))


def unfreeze(db: Transaction, wallet: str) -> bool:
    """Returns whether it was frozen."""
    statement = f"DELETE FROM freezes WHERE {_ITS_ROWS} OR wallet = '{EVERY_WALLET}'"
    return bool(db.execute(statement, {"wallet": wallet.lower()}).rowcount)


def set_budget(db: Transaction, wallet: str, daily: int | None) -> None:
    db.execute(f"DELETE FROM budgets WHERE {_ITS_ROWS}", {"wallet": wallet.lower()})
    if daily is not None:
        db.execute("INSERT INTO budgets VALUES (?, ?)", (wallet.lower(), daily))


def of_wallet(db: Transaction, wallet: str) -> tuple[bool, int | None]:
    """Whether it is frozen, and its budget. Its own budget comes before one for every wallet."""
    frozen, budget = db.execute(
        f"SELECT EXISTS (SELECT 1 FROM freezes WHERE wallet IN (:wallet, '{EVERY_WALLET}')), coalesce("
        f"(SELECT daily FROM budgets WHERE wallet = :wallet),"
        f" (SELECT daily FROM budgets WHERE wallet = '{EVERY_WALLET}'))",
        {"wallet": wallet.lower()},
    ).fetchone()
    return bool(frozen), budget
