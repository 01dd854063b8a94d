"""Matching the chain's transfers with the ledger's payments and withdrawals, for `reconcile`."""

from collections.abc import Sequence
from typing import NamedTuple

from x402_trust.store import payments, withdrawals
from x402_trust.store.database import Transaction


class Match(NamedTuple):
    """A payment or a withdrawal of ours, as the ledger has it."""

    is_withdrawal: bool
    id: int
    nonce: str
    pay_to: str
    amount: int
    state: str
    tx_hash: str | None


def wallets_with_withdrawals(db: Transaction) -> list[str]:
    return [row["wallet"] for row in db.execute("SELECT DISTINCT wallet FROM withdrawals ORDER BY wallet")]


def first_entry_at(db: Transaction, wallet: str) -> int:
    """When the wallet first paid or withdrew, in epoch milliseconds. If it never has, that is now."""
    firsts = (
        db.execute(f"SELECT min(created_at) FROM {table} WHERE wallet = ?", (wallet,)).fetchone()[0]
        for table in ("payments", "withdrawals")
    )
    return min((int(first) for first in firsts if first is not None), default=db.now_ms)


def with_nonces(db: Transaction, wallet: str, network: str, nonces: Sequence[str]) -> dict[str, Match]:
    """The payments and withdrawals that have these nonces, by nonce. Give at most a few hundred at a time."""
    columns = ", ".join(Match._fields[1:])
    among = f"WHERE wallet = ? AND network = ? AND nonce IN ({', '.join('?' * len(nonces))})"
    return {
        row["nonce"]: Match(is_withdrawal, *row)
        for is_withdrawal, table in ((False, "payments INDEXED BY payments_by_nonce"), (True, "withdrawals"))
        for row in db.execute(f"SELECT {columns} FROM {table} {among}", (wallet, network, *nonces))
    }


def record_transactions(db: Transaction, found: Sequence[tuple[Match, str]]) -> None:
    """The chain shows each of these in that transaction. So it is settled, whatever a seller said."""
    for match, transaction in found:
        if match.is_withdrawal:
            withdrawals.record_proof(db, match.id, "settled", transaction)
        else:
            payments.change(db, match.id, ("sent", "unknown"), state="settled", settled_amount=match.amount)
            payments.change(db, match.id, tx_hash=transaction)
