"""The table of payments. Each function runs inside its caller's transaction."""

import json
import os
import secrets
from sqlite3 import Connection, Row

from x402_trust.base.chains import CHAINS
from x402_trust.base.clock import now_ms
from x402_trust.base.money import usd
from x402_trust.base.records import Payment, PaymentState
from x402_trust.payment.ledger import Entry, Exposure, Search
from x402_trust.payment.order import Order
from x402_trust.payment.policy import MAX_SKEW_SECONDS, MAX_VALIDITY_SECONDS, Spent
from x402_trust.payment.wire import Authorization

_DAY_MS = 86_400_000
_MINUTE_MS = 60_000
# No authorization that was made longer ago than this can still be valid.
_LIFETIME_MS = (MAX_VALIDITY_SECONDS + MAX_SKEW_SECONDS) * 1000
_UNRESOLVED = "state IN ('reserved', 'sent', 'unknown')"
# An open or shared payment is of use while it has a saved answer, or can be sent again.
_OF_USE = "state != 'void' AND (valid_before > :now OR EXISTS (SELECT 1 FROM answers a WHERE a.id = answer_id))"
_NONCE_OF_THIS_IMPORT = secrets.token_hex(8)


def this_run() -> str:
    """Names this process, so that all its clients share its caps and a forked child has its own."""
    return f"{os.getpid()}-{_NONCE_OF_THIS_IMPORT}"


def get(db: Connection, entry_id: int) -> Entry:
    return _entry(db.execute("SELECT * FROM payments WHERE id = ?", (entry_id,)).fetchone())


def newest_id(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM payments").fetchone()[0])


def insert(db: Connection, order: Order, terms: Authorization) -> Entry:
    row = {
        "run": this_run(),
        "created_at": now_ms(),
        "state": "reserved",
        "api_base": order.seller,
        "request_key": order.key,
        "tool": order.label,
        "subject": order.subject,
        "batch": order.batch,
        "idempotency_key": order.idempotency_key,
        "wallet": terms.payer.lower(),
        "chain_id": terms.chain.id,
        "pay_to": terms.pay_to,
        "amount": terms.amount,
        "nonce": terms.nonce,
        "valid_before": terms.valid_before,
    }
    statement = f"INSERT INTO payments ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)})"
    return get(db, db.execute(statement, row).lastrowid or 0)


def change(db: Connection, entry_id: int, only_in: tuple[PaymentState, ...] = (), /, **columns: object) -> bool:
    """Set these columns, if the entry is in one of the states `only_in`. Returns whether it was."""
    condition = f" AND state IN ({', '.join(map(repr, only_in))})" if only_in else ""
    statement = f"UPDATE payments SET {', '.join(f'{name} = :{name}' for name in columns)} WHERE id = :id{condition}"
    return bool(db.execute(statement, {**columns, "id": entry_id}).rowcount)


def standing(db: Connection, search: Search) -> Entry | None:
    order = search.order
    same_order = f"request_key = :key AND {_OF_USE}"
    queries = [f"INDEXED BY payments_open WHERE closed = 0 AND {same_order}"]
    if search.since is not None:
        queries.append(f"INDEXED BY payments_by_request WHERE id > :since AND {same_order}")
    if order.idempotency_key:
        queries = [f"{query} AND idempotency_key IS NULL" for query in queries]
        queries.insert(0, "INDEXED BY payments_by_idempotency_key WHERE idempotency_key = :own AND state != 'void'")
    values = {"key": order.key, "own": order.idempotency_key, "since": search.since, "now": search.now}
    for query in queries:
        statement = f"SELECT * FROM payments {query} AND wallet = :wallet ORDER BY id DESC LIMIT 1"
        if row := db.execute(statement, {**values, "wallet": search.wallet.lower()}).fetchone():
            return _entry(row)
    return None


def open_batches(db: Connection, seller: str, wallet: str, now: int) -> list[tuple[int | None, list[str]]]:
    """The tier and the URLs of each look-up of scores whose payment still stands."""
    rows = db.execute(
        f"SELECT batch FROM payments INDEXED BY payments_with_batch WHERE batch IS NOT NULL AND {_OF_USE}"
        " AND api_base = :seller AND wallet = :wallet",
        {"now": now, "seller": seller, "wallet": wallet.lower()},
    )
    return [tuple(json.loads(row["batch"])) for row in rows]


def to_repeat(db: Connection, wallet: str, now: int, limit: int) -> list[Entry]:
    """The signed payments whose outcome no caller has had, and that a repeat of their call would use. Newest first."""
    rows = db.execute(
        f"SELECT * FROM payments INDEXED BY payments_open WHERE closed = 0 AND state != 'reserved' AND {_OF_USE}"
        " AND wallet = :wallet ORDER BY id DESC LIMIT :limit",
        {"now": now, "wallet": wallet.lower(), "limit": limit},
    )
    return list(map(_entry, rows))


def spent(db: Connection, wallet: str, order: Order | None) -> Spent:
    run = db.execute("SELECT units, calls FROM run_totals WHERE run = ?", (this_run(),)).fetchone() or (0, 0)
    return Spent(total=run[0], calls=run[1], daily=_spent_since(db, wallet, now_ms() - _DAY_MS))


def exposure(db: Connection, wallet: str, chain_id: int, now: int) -> Exposure:
    rows = db.execute(
        "SELECT id FROM payments INDEXED BY payments_unresolved"
        f" WHERE wallet = ? AND valid_before > ? AND {_UNRESOLVED} AND chain_id = ?",
        (wallet.lower(), now - MAX_SKEW_SECONDS, chain_id),
    )
    lately = _minute_totals(db, wallet, (now * 1000 - _LIFETIME_MS) // _MINUTE_MS)
    return Exposure(frozenset(row[0] for row in rows), newest_id(db), lately)


def promised(db: Connection, terms: Authorization, exposed: Exposure) -> int:
    """The sum of the payments that a balance may not reflect."""
    ids = ",".join(map(str, exposed.unresolved))
    # By id, in two parts: joined with OR, they would make SQLite read the whole ledger.
    own = "SELECT coalesce(sum(amount), 0) FROM payments NOT INDEXED WHERE wallet = :wallet AND chain_id = :chain"
    query = f"SELECT ({own} AND state != 'void' AND id > :newest) + ({own} AND state != 'void' AND id IN ({ids}))"
    values = {"newest": exposed.newest_id, "wallet": terms.payer.lower(), "chain": terms.chain.id}
    return int(db.execute(query, values).fetchone()[0])


def last_payee(db: Connection, order: Order, terms: Authorization) -> str | None:
    row = db.execute(
        "SELECT pay_to FROM payments WHERE wallet = ? AND api_base = ? AND chain_id = ? AND state != 'void'"
        " ORDER BY created_at DESC LIMIT 1",
        (terms.payer.lower(), order.seller, terms.chain.id),
    ).fetchone()
    return row["pay_to"] if row else None


def unresolved(db: Connection, wallet: str, limit: int) -> list[Entry]:
    query = f"SELECT * FROM payments WHERE wallet = ? AND {_UNRESOLVED} ORDER BY valid_before DESC LIMIT ?"
    return list(map(_entry, db.execute(query, (wallet.lower(), limit))))


def count_unresolved(db: Connection, wallet: str) -> int:
    query = f"SELECT count(*) FROM payments INDEXED BY payments_unresolved WHERE wallet = ? AND {_UNRESOLVED}"
    return int(db.execute(query, (wallet.lower(),)).fetchone()[0])


def just_settled(db: Connection, wallet: str, chain_id: int, now: int, limit: int) -> list[Entry]:
    rows = db.execute(
        "SELECT * FROM payments WHERE wallet = ? AND created_at > ? AND valid_before > ? AND chain_id = ?"
        " AND state = 'settled' ORDER BY created_at DESC LIMIT ?",
        (wallet.lower(), now * 1000 - _LIFETIME_MS, now, chain_id, limit),
    )
    return list(map(_entry, rows))


def recent(db: Connection, wallet: str, limit: int) -> list[Entry]:
    query = "SELECT * FROM payments WHERE wallet = ? ORDER BY created_at DESC, id DESC LIMIT ?"
    return list(map(_entry, db.execute(query, (wallet.lower(), limit))))


def _spent_since(db: Connection, wallet: str, start: int) -> int:
    """Whole minutes come from their totals. There is no end: what the clock now puts in the future was signed too."""
    first_minute = start // _MINUTE_MS + 1
    edge = db.execute(
        "SELECT coalesce(sum(amount), 0) FROM payments"
        " WHERE wallet = ? AND created_at >= ? AND created_at < ? AND state != 'void'",
        (wallet.lower(), start, first_minute * _MINUTE_MS),
    )
    return int(edge.fetchone()[0]) + _minute_totals(db, wallet, first_minute)


def _minute_totals(db: Connection, wallet: str, first_minute: int) -> int:
    query = "SELECT coalesce(sum(units), 0) FROM minute_totals WHERE wallet = ? AND minute >= ?"
    return int(db.execute(query, (wallet.lower(), first_minute)).fetchone()[0])


def _entry(row: Row) -> Entry:
    chain = CHAINS[row["chain_id"]]
    terms = Authorization(chain, row["wallet"], row["pay_to"], row["amount"], row["valid_before"], row["nonce"])
    payment = Payment(
        **{name: row[name] for name in ("id", "state", "success", "error_reason", "tool", "subject", "created_at")},
        transaction=row["tx_hash"],
        network=chain.network,
        payer=terms.payer,
        pay_to=terms.pay_to,
        amount=terms.amount,
        amount_usd=usd(terms.amount),
        nonce=terms.nonce,
        valid_before=terms.valid_before,
    )
    return Entry(
        **{name: row[name] for name in ("id", "state", "idempotency_key", "answer_id", "header")},
        closed=bool(row["closed"]),
        order_key=row["request_key"],
        authorization=terms,
        payment=payment,
        attended_at=row["created_at"] if row["attended_at"] is None else row["attended_at"],
    )
