"""The controls that a wallet's owner stores for every process to obey: a freeze, and a daily budget."""

from x402_trust.errors import ArgumentError
from x402_trust.store.database import UNRESOLVED, Transaction

# This replaces the wallet's address when a command runs without a wallet key. A freeze or a budget that is stored under
# it applies to every wallet.
EVERY_WALLET = "*"

# SQL for whether `:wallet` is frozen, and for its budget. A wallet's own budget overrides the one for every wallet.
FROZEN = f"EXISTS (SELECT 1 FROM freezes WHERE wallet IN (:wallet, '{EVERY_WALLET}'))"
BUDGET = (
    "coalesce((SELECT daily FROM budgets WHERE wallet = :wallet),"
    f" (SELECT daily FROM budgets WHERE wallet = '{EVERY_WALLET}'))"
)

_ITS_ROWS = f"(wallet = :wallet OR :wallet = '{EVERY_WALLET}')"


def freeze(db: Transaction, wallet: str) -> None:
    """Freeze the wallet and void its reservations. A signature is therefore committed before the freeze, or never."""
    db.execute(
        "UPDATE payments INDEXED BY payments_unresolved SET state = 'void', closed = 1"
        f" WHERE {UNRESOLVED} AND state = 'reserved' AND {_ITS_ROWS}",
        {"wallet": wallet},
    )
    db.execute("INSERT INTO freezes VALUES (?, ?) ON CONFLICT DO NOTHING", (wallet, db.now_ms))


def unfreeze(db: Transaction, wallet: str) -> bool:
    """Lift the freeze, and return whether the wallet was frozen."""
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
    """Every stored budget, by the wallet's address or under `EVERY_WALLET`."""
    return {row["wallet"]: row["daily"] for row in db.execute("SELECT wallet, daily FROM budgets ORDER BY wallet")}


def wallets(db: Transaction) -> list[str]:
    """The wallets that have a freeze or a budget of their own."""
    rows = db.execute("SELECT wallet FROM budgets UNION SELECT wallet FROM freezes ORDER BY wallet")
    return [row["wallet"] for row in rows if row["wallet"] != EVERY_WALLET]


def is_frozen(db: Transaction, wallet: str) -> bool:
    """Whether a freeze applies to this wallet.

    Any freeze applies to a client without a wallet, because it can still pass on or check another wallet's payments.
    """
    return of_wallet(db, wallet)[0] if wallet else db.execute("SELECT 1 FROM freezes LIMIT 1").fetchone() is not None


def of_wallet(db: Transaction, wallet: str) -> tuple[bool, int | None]:
    """Whether the wallet is frozen, and its daily budget if it has one."""
    frozen, budget = db.execute(f"SELECT {FROZEN}, {BUDGET}", {"wallet": wallet}).fetchone()
    return bool(frozen), budget


def _for_every_wallet(what: str) -> ArgumentError:
    return ArgumentError(
        "set_for_every_wallet",
        f"The {what} was set without a key, so it covers every wallet, and this command names only one.",
        "Nothing changed. To lift it for all, run this again with X402_PRIVATE_KEY and X402_PRIVATE_KEY_FILE unset.",
    )
