"""What a wallet's owner has stored for every process to obey: a freeze, and a daily budget."""

from x402_trust.errors import ArgumentError
from x402_trust.store.database import UNRESOLVED, Transaction

# Stands for the wallet in a shell that has no key. What is stored under it holds for every wallet.
EVERY_WALLET = "*"

# SQL for whether `:wallet` is frozen, and for its budget. Its own budget comes before one for every wallet.
FROZEN = f"EXISTS (SELECT 1 FROM freezes WHERE wallet IN (:wallet, '{EVERY_WALLET}'))"
BUDGET = (
    "coalesce((SELECT daily FROM budgets WHERE wallet = :wallet),"
    f" (SELECT daily FROM budgets WHERE wallet = '{EVERY_WALLET}'))"
)

_ITS_ROWS = f"(wallet = :wallet OR :wallet = '{EVERY_WALLET}')"


def freeze(db: Transaction, wallet: str) -> None:
    """It voids the reservations too. So a signature is either committed before this is, or never."""
    db.execute(
        "UPDATE payments INDEXED BY payments_unresolved SET state = 'void', closed = 1"
        f" WHERE {UNRESOLVED} AND state = 'reserved' AND {_ITS_ROWS}",
        {"wallet": wallet},
    )
    db.execute("INSERT INTO freezes VALUES (?, ?) ON CONFLICT DO NOTHING", (wallet, db.now_ms))


def unfreeze(db: Transaction, wallet: str) -> bool:
    """Returns whether it was frozen."""
    was = bool(db.execute(f"DELETE FROM freezes WHERE {_ITS_ROWS}", {"wallet": wallet}).rowcount)
    if of_wallet(db, wallet)[0]:
        raise _for_every_wallet("freeze")
    return was


def set_budget(db: Transaction, wallet: str, daily: int | None) -> None:
    had_one = db.execute(f"DELETE FROM budgets WHERE {_ITS_ROWS}", {"wallet": wallet}).rowcount
    if daily is not None:
        db.execute("INSERT INTO budgets VALUES (?, ?)", (wallet, daily))
    elif not had_one and of_wallet(db, wallet)[1] is not None:
        raise _for_every_wallet("budget")


def budgets(db: Transaction) -> dict[str, int]:
    """Every stored budget, by its wallet or under `EVERY_WALLET`."""
    return {row["wallet"]: row["daily"] for row in db.execute("SELECT wallet, daily FROM budgets ORDER BY wallet")}


def wallets(db: Transaction) -> list[str]:
    """The wallets that have a freeze or a budget of their own."""
    rows = db.execute("SELECT wallet FROM budgets UNION SELECT wallet FROM freezes ORDER BY wallet")
    return [row["wallet"] for row in rows if row["wallet"] != EVERY_WALLET]


def is_frozen(db: Transaction, wallet: str) -> bool:
    """A client without a wallet can still pass on or guard another's payments, so any freeze binds it."""
    return of_wallet(db, wallet)[0] if wallet else db.execute("SELECT 1 FROM freezes LIMIT 1").fetchone() is not None


def of_wallet(db: Transaction, wallet: str) -> tuple[bool, int | None]:
    """Whether it is frozen, and its budget."""
    frozen, budget = db.execute(f"SELECT {FROZEN}, {BUDGET}", {"wallet": wallet}).fetchone()
    return bool(frozen), budget


def _for_every_wallet(what: str) -> ArgumentError:
    return ArgumentError(
        "set_for_every_wallet",
        f"The {what} was set without a key, so it covers every wallet, and this command names only one.",
        "Nothing changed. To lift it for all, run this again with X402_PRIVATE_KEY and X402_PRIVATE_KEY_FILE unset.",
    )
