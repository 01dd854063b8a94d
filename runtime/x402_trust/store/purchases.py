"""Searches the payments, newest first. Each filter has an index, so a page costs the same in a ledger of any size."""

from dataclasses import dataclass
from typing import Literal

from x402_trust.store.database import PLANNED_EACH_TIME, UNRESOLVED, Transaction
from x402_trust.store.statements import LINE, Line

Outcome = Literal["delivered", "undelivered", "unknown", "void"]

# The condition of each outcome, and the index that holds just those payments. Most payments are delivered, so that
# outcome needs none. `outcome_of` says the same in Python.
_OUTCOMES: dict[Outcome, tuple[str, str | None]] = {
    "delivered": ("state != 'void' AND answer_id IS NOT NULL", None),
    "undelivered": ("state = 'settled' AND answer_id IS NULL", "payments_without_goods"),
    "unknown": (f"{UNRESOLVED} AND answer_id IS NULL", "payments_unresolved"),
    "void": ("state = 'void'", "payments_void"),
}


@dataclass(frozen=True)
class Search:
    """A field that is None matches every payment. The agent "" is the owner. Times are epoch milliseconds."""

    since: int
    until: int
    agent: str | None = None
    host: str | None = None
    outcome: Outcome | None = None


def outcome_of(state: str, *, is_delivered: bool | None) -> Outcome:
    if state == "void":
        return "void"
    return "delivered" if is_delivered else "undelivered" if state == "settled" else "unknown"


def page(db: Transaction, wallets: list[str], search: Search, before: int | None, limit: int) -> list[Line]:
    """The newest payments that match. With `before`, only those that come after the payment with that id."""
    conditions, index = ["wallet = :wallet AND created_at >= :since AND created_at < :until"], "payments_by_time"
    values: dict[str, object] = {**vars(search), "limit": limit, "before": before}
    # The filters that usually match fewer payments come later, so that their index is the one that is used.
    if search.agent is not None:
        conditions.append("coalesce(agent, '') = :agent")
        index = "payments_by_agent"
    if search.host:
        conditions.append("host = :host")
        index = "payments_by_host"
    if search.outcome:
        condition, own_index = _OUTCOMES[search.outcome]
        conditions.append(condition)
        index = own_index or index
    if before and (last := db.execute("SELECT created_at FROM payments WHERE id = ?", (before,)).fetchone()):
        conditions.append("(created_at < :last OR id < :before)")
        values |= {"last": last[0], "until": min(search.until, last[0] + 1)}
    query = (
        f"{PLANNED_EACH_TIME} SELECT {LINE} FROM payments INDEXED BY {index} WHERE {' AND '.join(conditions)}"
        " ORDER BY created_at DESC, id DESC LIMIT :limit"
    )
    found = [Line._make(row) for wallet in wallets for row in db.execute(query, values | {"wallet": wallet})]
    return sorted(found, key=lambda line: (line.created_at, line.id), reverse=True)[:limit]
