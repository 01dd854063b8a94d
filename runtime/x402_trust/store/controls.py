"""The controls that a wallet's owner stores for every process to obey: freezes, and a budget."""

from collections.abc import Mapping
from typing import NamedTuple

from x402_trust.caps import check
from x402_trust.caps.cap import Periods
from x402_trust.errors import ArgumentError, PaymentRequiredError
from x402_trust.store import agents, audit
from x402_trust.store.database import UNRESOLVED, Transaction

# This replaces the wallet's address when a command runs without a wallet key. A freeze or a budget that is stored under
# it applies to every wallet.
EVERY_WALLET = "*"

# SQL for whether `:wallet` is frozen, and for each of its caps. A wallet's own cap overrides the one for every wallet.
FROZEN = f"EXISTS (SELECT 1 FROM freezes WHERE wallet IN (:wallet, '{EVERY_WALLET}'))"
BUDGET = [f"coalesce(own.{period}, every.{period})" for period in Periods._fields]
# One row, from which `BUDGET` is selected.
WITH_BUDGETS = (
    "(SELECT 1) AS one LEFT JOIN budgets AS own ON own.wallet = :wallet"
    f" LEFT JOIN budgets AS every ON every.wallet = '{EVERY_WALLET}'"
)

_ITS_ROWS = f"(wallet = :wallet OR :wallet = '{EVERY_WALLET}')"
_VOID_RESERVATIONS = (
    "UPDATE payments INDEXED BY payments_unresolved SET state = 'void', closed = 1"
    f" WHERE {UNRESOLVED} AND state = 'reserved'"
)


class PastFreeze(NamedTuple):
    audit_id: int
    # The agent's name, or the wallet as the audit names it.
    subject: str
    is_an_agent: bool
    at: int


def freeze(db: Transaction, wallet: str, by: str) -> None:
    """Freeze the wallet and void its reservations. A signature is therefore committed before the freeze, or never."""
    db.execute(f"{_VOID_RESERVATIONS} AND {_ITS_ROWS}", {"wallet": wallet})
    if db.execute("INSERT INTO freezes VALUES (?, ?) ON CONFLICT DO NOTHING", (wallet, db.now_ms)).rowcount:
        audit.record(db, by, "frozen", _named(wallet), {"frozen": False}, {"frozen": True})


def unfreeze(db: Transaction, wallet: str, by: str) -> bool:
    """Lift the freeze, and return whether the wallet was frozen."""
    lifted = [row["wallet"] for row in db.execute(f"SELECT wallet FROM freezes WHERE {_ITS_ROWS}", {"wallet": wallet})]
    db.execute(f"DELETE FROM freezes WHERE {_ITS_ROWS}", {"wallet": wallet})
    if refusal_if_frozen(db, wallet, None):
        raise _for_every_wallet("freeze")
    for each in lifted:
        audit.record(db, by, "unfrozen", _named(each), {"frozen": True}, {"frozen": False})
    return bool(lifted)


def set_agent_frozen(db: Transaction, name: str, frozen: bool, by: str) -> bool:
    """Freeze one agent in every wallet, as `freeze` does a wallet, or lift that. Returns whether it was frozen."""
    agents.get(db, name)
    was = name in frozen_agents(db)
    db.execute("UPDATE agents SET frozen = ? WHERE name = ?", (int(frozen), name))
    if frozen:
        db.execute(f"{_VOID_RESERVATIONS} AND agent = ?", (name,))
    audit.record(db, by, "agent_frozen" if frozen else "agent_unfrozen", name, {"frozen": was}, {"frozen": frozen})
    return was


def frozen_agents(db: Transaction) -> list[str]:
    return [row["name"] for row in db.execute("SELECT name FROM agents WHERE frozen = 1 ORDER BY name")]


def set_budget(db: Transaction, wallet: str, caps: Mapping[str, int | None], by: str) -> None:
    """Change the caps that are named. A change for every wallet also removes those caps from each single wallet."""
    stored = budgets(db)
    for each in {*stored, wallet} if wallet == EVERY_WALLET else [wallet]:
        before = stored.get(each, Periods())
        after = before._replace(**(caps if each == wallet else dict.fromkeys(caps)))
        db.execute("DELETE FROM budgets WHERE wallet = ?", (each,))
        if after != Periods():
            db.execute("INSERT INTO budgets (wallet, hourly, daily, monthly) VALUES (?, ?, ?, ?)", (each, *after))
        audit.record(db, by, "budget_changed", _named(each), before.to_json(), after.to_json())
    removed, left = [period for period, cap in caps.items() if cap is None], budget_of(db, wallet)
    if budgets(db) == stored and any(getattr(left, period) is not None for period in removed):
        raise _for_every_wallet("budget")


def budgets(db: Transaction) -> dict[str, Periods]:
    """Every stored budget, by the wallet's address or under `EVERY_WALLET`."""
    rows = db.execute("SELECT wallet, hourly, daily, monthly FROM budgets ORDER BY wallet")
    return {wallet: Periods(*caps) for wallet, *caps in rows}


def wallets(db: Transaction) -> list[str]:
    """The wallets that have a freeze or a budget of their own."""
    rows = db.execute("SELECT wallet FROM budgets UNION SELECT wallet FROM freezes ORDER BY wallet")
    return [row["wallet"] for row in rows if row["wallet"] != EVERY_WALLET]


def refusal_if_frozen(db: Transaction, wallet: str, agent: str | None) -> PaymentRequiredError | None:
    """The refusal by a freeze of this wallet or of this agent, or None if neither is frozen.

    Any wallet's freeze applies to a client without a wallet, as it can still pass on or check other wallets' payments.
    """
    statement = (
        f"SELECT {FROZEN if wallet else 'EXISTS (SELECT 1 FROM freezes)'} AS of_the_wallet,"
        " (SELECT frozen FROM agents WHERE name = :agent) AS of_the_agent"
    )
    of_the_wallet, of_the_agent = db.execute(statement, {"wallet": wallet, "agent": agent}).fetchone()
    return check.frozen() if of_the_wallet else check.frozen(agent) if of_the_agent else None


def freezes_since(db: Transaction, wallet: str, since: int) -> list[PastFreeze]:
    """Each freeze of an agent, and each that covered this wallet. If `wallet` is empty, any wallet counts."""
    rows = db.execute(
        "SELECT id, subject, action = 'agent_frozen', created_at FROM audit"
        " WHERE action IN ('frozen', 'agent_frozen') AND created_at >= ? ORDER BY created_at",
        (since,),
    )
    found = (PastFreeze(*row) for row in rows)
    return [each for each in found if each.is_an_agent or not wallet or each.subject in (wallet, _named(EVERY_WALLET))]


def budget_of(db: Transaction, wallet: str) -> Periods:
    return Periods(*db.execute(f"SELECT {', '.join(BUDGET)} FROM {WITH_BUDGETS}", {"wallet": wallet}).fetchone())


def _named(wallet: str) -> str:
    return "every wallet" if wallet == EVERY_WALLET else wallet


def _for_every_wallet(what: str) -> ArgumentError:
    return ArgumentError(
        "set_for_every_wallet",
        f"The {what} was set without a key, so it covers every wallet, and this command names only one.",
        "Nothing changed. To lift it for all, run this again with X402_PRIVATE_KEY, X402_PRIVATE_KEY_FILE and "
        "X402_SIGNER unset.",
    )
