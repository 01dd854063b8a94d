"""The table of payments. Each function runs inside its caller's transaction."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from x402_trust.base.money import usd
from x402_trust.payment.clocks import MAX_SKEW_SECONDS
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry, Exposure, Search, SearchResult
from x402_trust.payment.method import MAX_VALIDITY_SECONDS, Authorization
from x402_trust.payment.order import Order
from x402_trust.records.calls import Payment, PaymentState
from x402_trust.store import usage
from x402_trust.store.database import COUNTED, UNRESOLVED, Row, Transaction, of_agent

# A payment that was signed longer ago than this has expired.
_LIFETIME_MS = (MAX_VALIDITY_SECONDS + MAX_SKEW_SECONDS) * 1000
_UNRESOLVED_OF = (
    f"FROM payments INDEXED BY payments_unresolved WHERE wallet = :wallet AND {UNRESOLVED} AND {of_agent()}"
)
_WITHOUT_GOODS = (
    "FROM payments INDEXED BY payments_without_goods WHERE state = 'settled' AND answer_id IS NULL"
    f" AND wallet = :wallet AND created_at >= :since AND {of_agent()}"
)
# A crash of the database can undo a reservation and give its id to another payment. So we identify a reservation by
# its id and its nonce together. For the same reason, "newer than" is measured from the newest signed payment, because
# signed payments are always on disk.
SAME = "id = :id AND nonce = :nonce"
_NEWEST = (
    "SELECT coalesce((SELECT id FROM payments WHERE state NOT IN ('reserved', 'void') ORDER BY id DESC LIMIT 1), 0)"
    " AS newest"
)
LAST_PAYEE = (
    "SELECT pay_to FROM payments WHERE api_base = :seller AND wallet = :wallet AND state != 'void'"
    " ORDER BY id DESC LIMIT 1"
)
_ANSWERED = "EXISTS (SELECT 1 FROM answers a WHERE a.id = answer_id)"
# A repeat can use a payment that can still be sent again, or that has a saved answer. A part of an answer counts too,
# because a stream can break off long after its payment has expired, and its repeat must not pay again unwarned.
# A whole answer is kept even if the seller never redeemed the payment, as after a charge of zero.
REUSABLE = (
    f"({_ANSWERED} OR state != 'void' AND"
    " (valid_before > :now OR EXISTS (SELECT 1 FROM answers a WHERE a.id = coalesce(answer_id, partial_id))))"
)
# A slow seller may answer after the payment has expired. So a payment also counts while a call still waits for it.
STANDS = f"({REUSABLE} OR state != 'void' AND coalesce(attended_at, created_at) > :alive)"
# An idempotency key keeps its answer, even if the seller never redeemed the payment.
_WITH_KEY = f"INDEXED BY payments_by_idempotency_key WHERE idempotency_key = :own AND (state != 'void' OR {_ANSWERED})"


def get(db: Transaction, entry_id: int) -> Entry:
    return entry_of(db.execute("SELECT * FROM payments WHERE id = ?", (entry_id,)).fetchone())


def find(db: Transaction, payment: Payment) -> Entry | None:
    """Returns None for another wallet's payment, and for a payment that is missing after a backup was restored."""
    row = db.execute(f"SELECT * FROM payments WHERE {SAME}", naming(payment)).fetchone()
    return entry_of(row) if row else None


def newest_id(db: Transaction) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM payments").fetchone()[0])


def newest_signed_id(db: Transaction) -> int:
    return int(db.execute(_NEWEST).fetchone()[0])


def insert(db: Transaction, wallet: str, order: Order, terms: Authorization, decision_id: int | None) -> Entry:
    row = {
        "run": usage.this_process(),
        "created_at": db.now_ms,
        "state": "reserved",
        "api_base": order.seller,
        "request_key": order.digest,
        "tool": order.label,
        "subject": order.subject,
        "for_host": order.needed_for.host if order.needed_for else None,
        "idempotency_key": order.idempotency_key,
        "route_key": order.route,
        "claim": order.claim,
        "claimed_at": db.now_ms if order.claim else None,
        **{name: getattr(order, name) for name in ("host", "agent", "approval_id")},
        **order.jobs.keys,
        "decision_id": decision_id,
        "trial": 1 if order.trial else None,
        "wallet": wallet,
        "payer": None if terms.payer == wallet else terms.payer,
        "method": terms.method,
        "network": terms.network,
        "pay_to": terms.pay_to,
        "amount": terms.amount,
        "by_usage": 1 if terms.by_usage else None,
        "extra": terms.extra,
        "nonce": terms.reference,
        "valid_before": terms.expires_at,
    }
    return entry_of(defaultdict(lambda: None, row, id=db.insert("payments", row)))


def change(db: Transaction, entry_id: int, only_in: tuple[PaymentState, ...] = (), /, **columns: object) -> bool:
    """Set these columns, if the entry is in one of the states `only_in`. Returns whether it was."""
    condition = f" AND state IN ({', '.join(map(repr, only_in))})" if only_in else ""
    statement = f"UPDATE payments SET {', '.join(f'{name} = :{name}' for name in columns)} WHERE id = :id{condition}"
    return bool(db.execute(statement, {**columns, "id": entry_id}).rowcount)


def free_the_host(db: Transaction, wallet: str, order: Order) -> None:
    """The reports on this order's endpoint have now led to a purchase, so they no longer count against its host."""
    db.execute(
        "UPDATE payments SET for_host = NULL WHERE for_host = ? AND subject = ? AND wallet = ?",
        (order.host, order.subject, wallet),
    )


def heartbeat(db: Transaction, payment: Payment) -> None:
    db.execute(f"UPDATE payments SET attended_at = :now WHERE {SAME}", naming(payment) | {"now": db.now_ms})


def release(db: Transaction, payment: Payment) -> None:
    db.execute(f"UPDATE payments SET state = 'void', closed = 1 WHERE {SAME} AND state = 'reserved'", naming(payment))


def add_signature(db: Transaction, payment: Payment, signature: str, header: str) -> bool:
    """Returns False if the payment is no longer reserved. It is safe to run again if the database's reply was lost."""
    cursor = db.execute(
        "UPDATE payments SET state = 'sent', signature = :signature, header = :header"
        f" WHERE {SAME} AND (state = 'reserved' OR state = 'sent' AND signature = :signature)",
        naming(payment) | {"signature": signature, "header": header},
    )
    return bool(cursor.rowcount)


def naming(payment: Payment) -> dict[str, object]:
    """The values for `SAME`."""
    return {"id": payment.id, "nonce": payment.nonce}


def find_reusable(db: Transaction, search: Search) -> SearchResult:
    order = search.order
    same_order = f"request_key = :key AND {STANDS}" + (" AND claim = :claim" if order.claim else "")
    queries = [f"INDEXED BY payments_open WHERE closed = 0 AND {same_order}"]
    if search.seen is not None:
        queries.append(f"WHERE id = :seen AND {same_order}")
    if search.since is not None:
        # `since` is the newest payment that is not void, so a void one after it may be an old one.
        queries.append(f"INDEXED BY payments_by_request WHERE id > :since AND state != 'void' AND {same_order}")
    if order.idempotency_key:
        queries = [f"{query} AND idempotency_key IS NULL" for query in queries]
        queries.insert(0, _WITH_KEY)
    values: dict[str, object] = {"key": order.digest, "own": order.idempotency_key, "claim": order.claim}
    values |= {"seen": search.seen, "since": search.since, **moments(db, search.now)}
    newest = (
        f"SELECT {n} AS n, id FROM (SELECT id FROM payments {query} AND wallet = :wallet ORDER BY id DESC LIMIT 1) p"
        for n, query in enumerate(queries)
    )
    first = f"{' UNION ALL '.join(newest)} ORDER BY n LIMIT 1"
    statement = (
        f"SELECT *, ({LAST_PAYEE}) AS last_payee FROM ({_NEWEST}) m"
        f" LEFT JOIN payments ON payments.id = (SELECT id FROM ({first}) found)"
    )
    row = db.execute(statement, {**values, "wallet": search.wallet, "seller": order.seller}).fetchone()
    return SearchResult(entry_of(row) if row["id"] else None, row["newest"], row["last_payee"])


def moments(db: Transaction, now: int) -> dict[str, int]:
    """The values for `STANDS`. `now` is in epoch seconds."""
    return {"now": now, "alive": db.now_ms - HEARTBEAT_TIMEOUT_SECONDS * 1000}


def has_paid_for(db: Transaction, wallet: str, route: str | None) -> bool:
    """Whether a payment was sent for this `Order.route`, and is not known to have expired unused."""
    row = db.execute(
        "SELECT 1 FROM payments INDEXED BY payments_by_route"
        " WHERE route_key = ? AND wallet = ? AND state NOT IN ('reserved', 'void') LIMIT 1",
        (route, wallet),
    )
    return row.fetchone() is not None


def key_is_taken(db: Transaction, wallet: str, idempotency_key: str) -> bool:
    query = f"SELECT 1 FROM payments {_WITH_KEY} AND wallet = :wallet"
    return db.execute(query, {"own": idempotency_key, "wallet": wallet}).fetchone() is not None


def to_repeat(db: Transaction, wallet: str, agent: str | None, limit: int) -> list[Entry]:
    """The open payments that a repeat of their call would send again, newest first."""
    rows = db.execute(
        f"SELECT * FROM payments INDEXED BY payments_open WHERE closed = 0 AND state != 'reserved' AND {REUSABLE}"
        f" AND wallet = :wallet AND {of_agent()} ORDER BY id DESC LIMIT :limit",
        {"now": db.now_ms // 1000, "wallet": wallet, "agent": agent, "limit": limit},
    )
    return list(map(entry_of, rows))


def exposure(db: Transaction, wallet: str, network: str, now: int) -> Exposure:
    recent_units = (
        f"SELECT coalesce(sum(units), 0) AS recent_units FROM usage WHERE scope = 'wallet' AND span = {usage.MINUTE}"
        " AND wallet = :wallet AND name = :wallet AND starts_at > :before"
    )
    cursor = db.execute(
        f"SELECT newest, recent_units, id FROM ({_NEWEST}) m CROSS JOIN ({recent_units}) t"
        " LEFT JOIN payments INDEXED BY payments_unresolved"
        f" ON wallet = :wallet AND valid_before > :expired AND {UNRESOLVED} AND network = :network AND id <= newest",
        {
            "wallet": wallet,
            "before": now * 1000 - _LIFETIME_MS - usage.MINUTE,
            "expired": now - MAX_SKEW_SECONDS,
            "network": network,
        },
    )
    rows = list(cursor)
    unresolved_ids = frozenset(row["id"] for row in rows if row["id"])
    return Exposure(unresolved_ids, rows[0]["newest"], int(rows[0]["recent_units"]), db.now_ms)


def promised(db: Transaction, wallet: str, network: str, exposed: Exposure) -> int:
    """The sum of the payments that the chain may not have taken from the balance yet."""
    ids = ",".join(map(str, exposed.unresolved or [0]))
    # Two queries, because one query with OR would make SQLite read the whole ledger.
    own = f"SELECT coalesce(sum({COUNTED}), 0) FROM payments NOT INDEXED WHERE wallet = :wallet AND network = :network"
    query = f"SELECT ({own} AND state != 'void' AND id > :newest) + ({own} AND state != 'void' AND id IN ({ids}))"
    values = {"newest": exposed.newest_id, "wallet": wallet, "network": network}
    return int(db.execute(query, values).fetchone()[0])


def unresolved(db: Transaction, wallet: str, agent: str | None, limit: int) -> list[Entry]:
    query = f"SELECT * {_UNRESOLVED_OF} ORDER BY valid_before DESC LIMIT :limit"
    return list(map(entry_of, db.execute(query, {"wallet": wallet, "agent": agent, "limit": limit})))


def count_unresolved(db: Transaction, wallet: str, agent: str | None) -> int:
    return int(db.execute(f"SELECT count(*) {_UNRESOLVED_OF}", {"wallet": wallet, "agent": agent}).fetchone()[0])


def just_settled(db: Transaction, wallet: str, network: str, now: int, limit: int) -> list[Entry]:
    rows = db.execute(
        "SELECT * FROM payments WHERE wallet = ? AND created_at > ? AND valid_before > ? AND network = ?"
        " AND state = 'settled' ORDER BY created_at DESC LIMIT ?",
        (wallet, now * 1000 - _LIFETIME_MS, now, network, limit),
    )
    return list(map(entry_of, rows))


def recent(db: Transaction, wallet: str, agent: str | None, limit: int) -> list[Entry]:
    query = f"SELECT * FROM payments WHERE wallet = :wallet AND {of_agent()} ORDER BY created_at DESC, id DESC"
    values = {"wallet": wallet, "agent": agent, "limit": limit}
    return list(map(entry_of, db.execute(f"{query} LIMIT :limit", values)))


def without_goods(db: Transaction, wallet: str, agent: str | None, since: int, limit: int) -> list[Entry]:
    """The payments that were charged and brought no answer, newest first."""
    values = {"wallet": wallet, "agent": agent, "since": since, "limit": limit}
    return list(map(entry_of, db.execute(f"SELECT * {_WITHOUT_GOODS} ORDER BY created_at DESC LIMIT :limit", values)))


def total_without_goods(db: Transaction, wallet: str, agent: str | None, since: int) -> tuple[int, int]:
    """The number of payments that were charged and brought no answer, and their total amount."""
    values = {"wallet": wallet, "agent": agent, "since": since}
    count, amount = db.execute(f"SELECT count(*), coalesce(sum({COUNTED}), 0) {_WITHOUT_GOODS}", values).fetchone()
    return count, int(amount)


def hosts_paid_by(db: Transaction, wallet: str, agent: str, since: int, limit: int) -> list[str]:
    """The hosts that the agent has paid since `since`, the most recent first."""
    rows = db.execute(
        "SELECT host FROM payments WHERE wallet = ? AND created_at >= ? AND agent = ? AND host IS NOT NULL"
        " GROUP BY host ORDER BY max(created_at) DESC LIMIT ?",
        (wallet, since, agent, limit),
    )
    return [row["host"] for row in rows]


def delivered(state: str, answer_id: int | None) -> bool | None:
    """Whether the payment brought an answer, or None while it is in progress. Pruning keeps the answer's id here."""
    return True if answer_id else None if state in ("reserved", "sent") else False


def entry_of(row: Row | Mapping[str, Any]) -> Entry:
    """Build an entry from a row. A network or a method that this release does not know is passed on as it is."""
    terms = Authorization(
        method=row["method"],
        network=row["network"],
        payer=row["payer"] or row["wallet"],
        pay_to=row["pay_to"],
        amount=row["amount"],
        reference=row["nonce"],
        expires_at=row["valid_before"],
        by_usage=bool(row["by_usage"]),
        extra=row["extra"],
        transaction=row["tx_hash"],
    )
    amount = terms.amount if row["settled_amount"] is None else row["settled_amount"]
    as_stored = ("id", "state", "success", "error_reason", "tool", "subject", "created_at", "agent")
    payment = Payment(
        **{name: row[name] for name in (*as_stored, "network", "pay_to", "nonce", "valid_before")},
        transaction=row["tx_hash"],
        delivered=delivered(row["state"], row["answer_id"]),
        http_status=row["answer_status"],
        payer=terms.payer,
        amount=amount,
        amount_usd=usd(amount),
        max_amount=terms.amount if terms.by_usage else None,
        max_amount_usd=usd(terms.amount) if terms.by_usage else None,
    )
    return Entry(
        **{
            name: row[name]
            for name in ("id", "wallet", "state", "idempotency_key", "answer_id", "partial_id", "header")
        },
        closed=bool(row["closed"]),
        order_digest=row["request_key"],
        seller=row["api_base"],
        terms=terms,
        payment=payment,
        heartbeat_at=row["created_at"] if row["attended_at"] is None else row["attended_at"],
    )
