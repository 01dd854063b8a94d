"""The table of withdrawals. It is apart from the payments, so no cap counts a withdrawal and no freeze stops one."""

from dataclasses import dataclass, fields

from x402_trust.base.money import usd, usd_number
from x402_trust.payment.clocks import MAX_SKEW_SECONDS
from x402_trust.payment.ledger import Exposure
from x402_trust.records.owner import WithdrawalRecord, WithdrawalState
from x402_trust.store import audit
from x402_trust.store.database import Row, Transaction

# SQL for the withdrawals of `:wallet` that may not have expired at `:now`, and for whether there is one.
_RECENT = f"FROM withdrawals WHERE wallet = :wallet AND valid_before > CAST(:now AS BIGINT) / 1000 - {MAX_SKEW_SECONDS}"
ANY_RECENT = f"EXISTS (SELECT 1 {_RECENT})"


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """A row of the table. The migration script says what each column holds."""

    id: int = 0
    created_at: int = 0
    request_key: str
    actor: str
    wallet: str
    network: str
    pay_to: str
    amount: int
    nonce: str
    valid_before: int
    signature: str
    first_block: int
    state: WithdrawalState = "unknown"
    closed: int = 0
    tx_hash: str | None = None
    problem: str | None = None

    def record(self) -> WithdrawalRecord:
        return WithdrawalRecord(
            id=self.id,
            created_at=self.created_at,
            to=self.pay_to,
            amount_usd=usd(self.amount),
            state=self.state,
            transaction=self.tx_hash,
            by=self.actor,
            expires_at=self.valid_before * 1000,
            problem=None if self.state == "settled" else self.problem,
        )


def insert(db: Transaction, new: Withdrawal) -> Withdrawal:
    row = {name: value for name, value in vars(new).items() if name != "id"}
    withdrawal_id = db.insert("withdrawals", row | {"created_at": db.now_ms})
    terms = {"withdrawal": withdrawal_id, "to": new.pay_to, "amountUsd": usd_number(new.amount)}
    audit.record(db, new.actor, "withdrawal_signed", new.wallet, None, terms)
    return get(db, withdrawal_id)


def get(db: Transaction, withdrawal_id: int) -> Withdrawal:
    return _of(db.execute("SELECT * FROM withdrawals WHERE id = ?", (withdrawal_id,)).fetchone())


def with_key(db: Transaction, key: str) -> Withdrawal | None:
    row = db.execute("SELECT * FROM withdrawals WHERE request_key = ?", (key,)).fetchone()
    return _of(row) if row else None


def listing(db: Transaction, wallet: str | None) -> list[Withdrawal]:
    """The withdrawals of this wallet, or of every wallet, newest first."""
    query = "SELECT * FROM withdrawals WHERE wallet = coalesce(:wallet, wallet) ORDER BY id DESC"
    return list(map(_of, db.execute(query, {"wallet": wallet})))


def still_open(db: Transaction, wallet: str, network: str) -> list[Withdrawal]:
    """The withdrawals that have moved money or still may, and whose outcome no caller has been given. Newest first."""
    return [
        each for each in listing(db, wallet) if each.network == network and not each.closed and each.state != "void"
    ]


def start_sending(db: Transaction, withdrawal_id: int, seconds: float) -> bool:
    """Take the turn to submit the withdrawal. Returns False if it is resolved, or if another call has the turn."""
    cursor = db.execute(
        "UPDATE withdrawals SET sending_until = :until WHERE id = :id AND state = 'unknown' AND sending_until <= :now",
        {"id": withdrawal_id, "now": db.now_ms, "until": db.now_ms + int(seconds * 1000)},
    )
    return bool(cursor.rowcount)


def stop_sending(db: Transaction, withdrawal_id: int, problem: str | None) -> None:
    db.execute("UPDATE withdrawals SET sending_until = 0, problem = ? WHERE id = ?", (problem, withdrawal_id))


def record_proof(db: Transaction, withdrawal_id: int, state: WithdrawalState, transaction: str | None) -> None:
    values = {"id": withdrawal_id, "state": state, "now": db.now_ms, "hash": transaction}
    db.execute("UPDATE withdrawals SET state = :state, resolved_at = :now WHERE id = :id AND state = 'unknown'", values)
    db.execute("UPDATE withdrawals SET tx_hash = coalesce(:hash, tx_hash) WHERE id = :id", values)


def close(db: Transaction, withdrawal_id: int) -> None:
    db.execute("UPDATE withdrawals SET closed = 1 WHERE id = ?", (withdrawal_id,))


def promised(db: Transaction, wallet: str, network: str, exposed: Exposure) -> int:
    """The sum of the withdrawals that a balance which was read after `exposed` may not reflect."""
    cursor = db.execute(
        f"SELECT coalesce(sum(amount), 0) {_RECENT} AND network = :network"
        " AND (state = 'unknown' OR state = 'settled' AND resolved_at > :read_at)",
        {"wallet": wallet, "network": network, "now": db.now_ms, "read_at": exposed.read_at},
    )
    return int(cursor.fetchone()[0])


def _of(row: Row) -> Withdrawal:
    return Withdrawal(**{field.name: row[field.name] for field in fields(Withdrawal)})
