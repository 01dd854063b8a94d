"""The record of every payment, and the only place where one is allowed.

    reserved --> sent --> settled
        |          '----> unknown --> settled
        '--> void            '------> void

Every state but void counts against the caps. An entry becomes void only on proof: no signature was ever committed
for it, or the chain shows it unused after its expiry. A signature is committed before it is sent, so a crash at
any point leaves a record of everything that may have left the process.

Each function is the body of one transaction.
"""

import json
import os
import secrets
from dataclasses import dataclass, field
from sqlite3 import Connection, Row

from x402_trust.base.chains import CHAINS
from x402_trust.base.clock import now_ms
from x402_trust.base.money import usd
from x402_trust.base.records import Payment, PaymentState
from x402_trust.payment import policy
from x402_trust.payment.wire import Authorization, Receipt
from x402_trust.service.request import Request
from x402_trust.settings import Limits

_DAY_MS = 86_400_000
_MINUTE_MS = 60_000
_UNRESOLVED = "state IN ('reserved', 'sent', 'unknown')"
_NONCE_OF_THIS_IMPORT = secrets.token_hex(8)


@dataclass(frozen=True)
class Entry:
    id: int
    state: PaymentState
    authorization: Authorization
    payment: Payment
    answer_id: int | None
    attended_at: int
    header: str | None = field(repr=False)


@dataclass(frozen=True)
class Funds:
    """A balance, and which of our payments it may not reflect: these, and all that were reserved after it."""

    balance: int
    unresolved: frozenset[int]
    newest_id: int


def this_run() -> str:
    """Names this process, so that all its clients share its caps and a forked child has its own."""
    return f"{os.getpid()}-{_NONCE_OF_THIS_IMPORT}"


def standing(db: Connection, request_key: str, wallet: str, now: int, newest_answer: int) -> Entry | None:
    """The payment that already stands for this request, so that no other may be signed.

    That is one whose outcome reached no caller and that is still valid, or one that has bought an answer since the
    caller looked and found `newest_answer`.
    """
    row = db.execute(
        "SELECT * FROM payments INDEXED BY payments_by_request WHERE request_key = ? AND wallet = ?"
        " ORDER BY id DESC LIMIT 1",
        (request_key, wallet.lower()),
    ).fetchone()
    if row is None or row["state"] == "void":
        return None
    still_open = not row["closed"] and row["valid_before"] > now
    newer = db.execute("SELECT 1 FROM answers WHERE id = ? AND id > ?", (row["answer_id"], newest_answer)).fetchone()
    return _entry(row) if still_open or newer else None


def open_batches(db: Connection, api_base: str, wallet: str, now: int) -> list[tuple[int | None, list[str]]]:
    """The tier and the URLs of each look-up of scores that a standing payment would buy."""
    rows = db.execute(
        "SELECT batch FROM payments INDEXED BY payments_with_batch WHERE batch IS NOT NULL AND valid_before > ?"
        " AND api_base = ? AND wallet = ? AND state != 'void'",
        (now, api_base, wallet.lower()),
    )
    return [tuple(json.loads(row["batch"])) for row in rows]


def in_flight(db: Connection, wallet: str, chain_id: int, now: int) -> tuple[frozenset[int], int]:
    """The ids of the payments that may yet take money from the wallet, and the newest entry's id."""
    rows = db.execute(
        "SELECT id FROM payments INDEXED BY payments_unresolved"
        f" WHERE wallet = ? AND valid_before > ? AND {_UNRESOLVED} AND chain_id = ?",
        (wallet.lower(), now, chain_id),
    )
    return frozenset(row[0] for row in rows), db.execute("SELECT coalesce(max(id), 0) FROM payments").fetchone()[0]


def reserve(
    db: Connection, api_base: str, request: Request, terms: Authorization, limits: Limits, funds: Funds | None
) -> Entry:
    """Check every cap and the balance, and count the amount. Raises the refusal otherwise."""
    wallet = terms.payer.lower()
    policy.check_caps(terms.amount, spent(db, wallet), limits)
    if funds:
        policy.check_balance(terms.amount, funds.balance, _promised(db, wallet, terms.chain.id, funds), terms.payer)
    batch = json.dumps([request.route.capacity, urls]) if (urls := request.scored_urls) else None
    entry_id = db.execute(
        "INSERT INTO payments (run, api_base, request_key, tool, subject, wallet, chain_id, pay_to, amount, nonce,"
        " valid_before, created_at, batch, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'reserved')",
        (
            *(this_run(), api_base, request.key, request.operation.name, request.subject, wallet, terms.chain.id),
            *(terms.pay_to, terms.amount, terms.nonce, terms.valid_before, now_ms(), batch),
        ),
    ).lastrowid
    return get(db, entry_id or 0)


def commit_header(db: Connection, entry_id: int, header: str) -> Entry | None:
    """None if the reservation is gone, and then the signature must not be sent."""
    update = "UPDATE payments SET state = 'sent', header = ? WHERE id = ? AND state = 'reserved'"
    return get(db, entry_id) if db.execute(update, (header, entry_id)).rowcount else None


def attend(db: Connection, entry_id: int) -> None:
    db.execute("UPDATE payments SET attended_at = ? WHERE id = ?", (now_ms(), entry_id))


def release(db: Connection, entry_id: int) -> None:
    """Void a reservation that has no signature. After this, none can be committed for it."""
    db.execute("UPDATE payments SET state = 'void', closed = 1 WHERE id = ? AND state = 'reserved'", (entry_id,))


def record_outcome(db: Connection, entry_id: int, receipt: Receipt) -> Entry:
    """What came of sending. A later refusal of the same authorization takes nothing back from an earlier receipt."""
    db.execute(
        "UPDATE payments SET"
        " state = CASE WHEN state NOT IN ('sent', 'unknown') THEN state WHEN ? THEN 'settled' ELSE 'unknown' END,"
        " error_reason = CASE WHEN success OR ? THEN NULL ELSE coalesce(?, error_reason) END,"
        " tx_hash = CASE WHEN success THEN coalesce(tx_hash, ?) ELSE coalesce(?, tx_hash) END,"
        " success = CASE WHEN success THEN 1 ELSE coalesce(?, success) END WHERE id = ?",
        (
            *(receipt.success, receipt.success, receipt.error_reason),
            *(receipt.transaction, receipt.transaction, receipt.success, entry_id),
        ),
    )
    return get(db, entry_id)


def record_proof(db: Connection, entry_id: int, *, used: bool) -> None:
    """What the chain has shown: the authorization was used, or it has expired unused."""
    db.execute(
        "UPDATE payments SET state = ? WHERE id = ? AND state IN ('sent', 'unknown')",
        ("settled" if used else "void", entry_id),
    )


def attach_answer(db: Connection, entry_id: int, answer_id: int | None) -> None:
    db.execute("UPDATE payments SET answer_id = ? WHERE id = ?", (answer_id, entry_id))


def close(db: Connection, entry_id: int) -> None:
    db.execute("UPDATE payments SET closed = 1, header = NULL, batch = NULL WHERE id = ?", (entry_id,))


def get(db: Connection, entry_id: int) -> Entry:
    return _entry(db.execute("SELECT * FROM payments WHERE id = ?", (entry_id,)).fetchone())


def spent(db: Connection, wallet: str) -> policy.Spent:
    run = db.execute("SELECT units, calls FROM run_totals WHERE run = ?", (this_run(),)).fetchone() or (0, 0)
    start = now_ms() - _DAY_MS
    first_minute = start // _MINUTE_MS + 1
    # No upper bound: what the clock now puts in the future was signed all the same.
    daily = db.execute(
        "SELECT (SELECT coalesce(sum(units), 0) FROM minute_totals WHERE wallet = :wallet AND minute >= :minute)"
        " + (SELECT coalesce(sum(amount), 0) FROM payments"
        "    WHERE wallet = :wallet AND created_at >= :start AND created_at < :edge AND state != 'void')",
        {"wallet": wallet.lower(), "minute": first_minute, "start": start, "edge": first_minute * _MINUTE_MS},
    ).fetchone()[0]
    return policy.Spent(total=run[0], calls=run[1], daily=daily)


def last_payee(db: Connection, api_base: str, wallet: str, chain_id: int) -> str | None:
    row = db.execute(
        "SELECT pay_to FROM payments WHERE wallet = ? AND api_base = ? AND chain_id = ? AND state != 'void'"
        " ORDER BY created_at DESC LIMIT 1",
        (wallet.lower(), api_base, chain_id),
    ).fetchone()
    return row["pay_to"] if row else None


def unresolved(db: Connection, wallet: str, limit: int) -> list[Entry]:
    """Newest first: those are the ones that hold room under a cap."""
    query = f"SELECT * FROM payments WHERE wallet = ? AND {_UNRESOLVED} ORDER BY valid_before DESC LIMIT ?"
    return [_entry(row) for row in db.execute(query, (wallet.lower(), limit))]


def count_unresolved(db: Connection, wallet: str) -> int:
    query = f"SELECT count(*) FROM payments INDEXED BY payments_unresolved WHERE wallet = ? AND {_UNRESOLVED}"
    count: int = db.execute(query, (wallet.lower(),)).fetchone()[0]
    return count


def recent(db: Connection, wallet: str, limit: int) -> list[Entry]:
    query = "SELECT * FROM payments WHERE wallet = ? ORDER BY created_at DESC, id DESC LIMIT ?"
    return [_entry(row) for row in db.execute(query, (wallet.lower(), limit))]


def _promised(db: Connection, wallet: str, chain_id: int, funds: Funds) -> int:
    ids = ",".join(map(str, funds.unresolved))
    # By id, in two parts: joined with OR, they would make SQLite read the whole ledger.
    own = "SELECT coalesce(sum(amount), 0) FROM payments NOT INDEXED WHERE wallet = :wallet AND chain_id = :chain"
    query = f"SELECT ({own} AND state != 'void' AND id > :newest) + ({own} AND state != 'void' AND id IN ({ids}))"
    promised: int = db.execute(query, {"newest": funds.newest_id, "wallet": wallet, "chain": chain_id}).fetchone()[0]
    return promised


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
    attended_at = row["attended_at"] or row["created_at"]
    return Entry(row["id"], row["state"], terms, payment, row["answer_id"], attended_at, row["header"])
