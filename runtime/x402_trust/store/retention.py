"""Keeps the saved answers within their limits of age and size.

An answer that nobody has read is never deleted to make room. So that such answers cannot fill the store without end,
the owner and each agent have an equal share of it, and must read or delete some before they buy beyond that share.
"""

from x402_trust.errors import PaymentRequiredError
from x402_trust.records.calls import Payment
from x402_trust.store.database import Transaction

RETENTION_DAYS = 30

# The values of `answers.unread`. A trigger turns UNTIL_HANDED_OVER into READ when the answer's payment is closed.
READ, UNTIL_HANDED_OVER, UNTIL_READ_TO_ITS_END = 0, 1, 2

# SQL for whether any answer is unread. If none is, `refusals` has nothing to find.
ANY_UNREAD = "EXISTS (SELECT 1 FROM answers INDEXED BY answers_unread WHERE unread != 0)"

_FREE = "payment IS NULL"


def prune(db: Transaction, max_bytes: int, keep: int, agent: str | None, *, is_paid: bool) -> bool:
    """Delete old answers, but not `keep`. Returns whether pieces of deleted answers are waiting to be swept.

    The agent's own free answers go first, then other free ones, and then paid ones that have been read. A free answer
    never pushes out a paid one.
    """
    size, first, to_sweep = db.execute(
        "SELECT bytes, (SELECT min(saved_at) FROM answers), EXISTS (SELECT 1 FROM discarded_bodies) FROM answer_totals"
    ).fetchone()
    too_old = _too_old(db)
    if (first is None or first >= too_old) and size <= max_bytes:
        return bool(to_sweep)
    db.execute("DELETE FROM answers WHERE saved_at < ?", (too_old,))
    for kind in (f"{_FREE} AND coalesce(agent, '') = :agent", _FREE, *([f"unread = {READ}"] if is_paid else [])):
        statement = (
            f"DELETE FROM answers WHERE id = (SELECT id FROM answers WHERE {kind} AND id != :keep ORDER BY id LIMIT 1)"
            " AND (SELECT bytes FROM answer_totals) > :max_bytes"
        )
        while db.execute(statement, {"agent": agent or "", "keep": keep, "max_bytes": max_bytes}).rowcount:
            pass
    return db.execute("SELECT 1 FROM discarded_bodies LIMIT 1").fetchone() is not None


def refusals(db: Transaction, max_bytes: int, agent: str | None) -> list[PaymentRequiredError]:
    """The refusal to buy while this agent's share of the store is full of unread answers, or an empty list.

    Expired answers do not count. They are deleted only when another answer is saved, which a refusal would prevent.
    """
    unread, agents = db.execute(
        "SELECT coalesce(sum(size), 0), (SELECT count(*) FROM agents) FROM answers INDEXED BY answers_unread"
        " WHERE unread != 0 AND coalesce(agent, '') = ? AND saved_at >= ?",
        (agent or "", _too_old(db)),
    ).fetchone()
    if unread < (share := max_bytes // (agents + 1)):
        return []
    whose = f"The agent {agent}'s" if agent else "The owner's"
    message = f"{whose} share of the store, {share:,} bytes, is full: {int(unread):,} bytes of answers are unread."
    hint = (
        "Read the saved answers that are listed as unread. Or the owner can delete them with `x402-trust saved ID "
        "--delete`, or raise X402_TRUST_MAX_STORE_BYTES."
    )
    return [PaymentRequiredError("store_full", message, hint)]


def mark(db: Transaction, answer_id: int, unread: int) -> None:
    db.execute("UPDATE answers SET unread = ? WHERE id = ? AND payment IS NOT NULL", (unread, answer_id))


def release_parts(db: Transaction, request_key: str, payment: Payment) -> None:
    """This payment's whole answer has been saved, so nobody needs the parts of it that were cut off earlier."""
    rows = db.execute(
        "SELECT id, payment FROM answers INDEXED BY answers_unread WHERE unread != 0 AND complete = 0"
        " AND request_key = ?",
        (request_key,),
    )
    for row in list(rows):
        if Payment.model_validate_json(row["payment"]).nonce == payment.nonce:
            mark(db, row["id"], READ)


def keep_unread(db: Transaction, answer_id: int) -> None:
    """If nobody has had this answer, it stays unread even when its payment is closed."""
    statement = "UPDATE answers SET unread = ? WHERE id = ? AND unread = ?"
    db.execute(statement, (UNTIL_READ_TO_ITS_END, answer_id, UNTIL_HANDED_OVER))


def _too_old(db: Transaction) -> int:
    """An answer that was saved before this time has expired."""
    return db.now_ms - RETENTION_DAYS * 86_400_000
