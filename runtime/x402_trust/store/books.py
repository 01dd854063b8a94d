"""Matching the chain's transfers with the ledger's payments and withdrawals, for `reconcile`."""

from collections.abc import Sequence
from typing import NamedTuple

from x402_trust.store import payments, withdrawals
from x402_trust.store.database import COUNTED, Transaction


class Match(NamedTuple):
    """A payment or a withdrawal of ours, as the ledger has it."""

    is_withdrawal: bool
    id: int
    nonce: str
    pay_to: str
    amount: int
    state: str
    tx_hash: str | None
    # The amount that the ledger counts, and whether that may be less than the `amount` that was signed.
    counted: int
    by_usage: int | None

    def allows(self, amount: int) -> bool:
        return amount <= self.amount if self.by_usage else amount == self.amount


def wallets_with_withdrawals(db: Transaction) -> list[str]:
    return [row["wallet"] for row in db.execute("SELECT DISTINCT wallet FROM withdrawals ORDER BY wallet")]


def first_entry_at(db: Transaction, wallet: str) -> int:
    """When the wallet first paid or withdrew, in epoch milliseconds. If it never has, that is now."""
    firsts = (
        db.execute(f"SELECT min(created_at) FROM {table} WHERE wallet = ?", (wallet,)).fetchone()[0]
        for table in ("payments", "withdrawals")
    )
    return min((int(first) for first in firsts if first is not None), default=db.now_ms)


def on_other_networks(db: Transaction, wallet: str, network: str, since: int, until: int) -> dict[str, tuple[int, int]]:
    """For each other network, the number of the period's payments that are not void, and what they count for."""
    rows = db.execute(
        "SELECT network, count(*) AS number, sum(coalesce(settled_amount, amount)) AS units FROM payments"
        " WHERE wallet = ? AND created_at >= ? AND created_at < ? AND network != ? AND state != 'void'"
        " GROUP BY network ORDER BY network",
        (wallet, since, until, network),
    )
    return {row["network"]: (row["number"], int(row["units"])) for row in rows}


def with_nonces(db: Transaction, wallet: str, network: str, nonces: Sequence[str]) -> dict[str, Match]:
    """The payments and withdrawals that have these nonces, by nonce. Give at most a few hundred at a time."""
    columns = ", ".join(Match._fields[1:-2])
    among = f"WHERE wallet = ? AND network = ? AND nonce IN ({', '.join('?' * len(nonces))})"
    return {
        row["nonce"]: Match(is_withdrawal, *row)
        for is_withdrawal, rest in (
            (False, f"{COUNTED}, by_usage FROM payments INDEXED BY payments_by_nonce"),
            (True, "amount AS counted, NULL FROM withdrawals"),
        )
        for row in db.execute(f"SELECT {columns}, {rest} {among}", (wallet, network, *nonces))
    }


def record_transactions(db: Transaction, found: Sequence[tuple[Match, str, int]]) -> None:
    """The chain shows each of these in that transaction, for that amount. So it is settled, whatever a seller said."""
    for match, transaction, amount in found:
        if match.is_withdrawal:
            withdrawals.record_proof(db, match.id, "settled", transaction)
        else:
            payments.change(db, match.id, ("sent", "unknown", "settled"), state="settled", settled_amount=amount)
            payments.change(db, match.id, tx_hash=transaction)
