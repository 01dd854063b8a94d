"""Room under the caps that is kept for a purchase while its report is being bought.

A hold only decides who gets the room. The caps themselves never depend on it, so one may expire or be lost.
"""

from x402_trust.caps.cap import Hold, Spender
from x402_trust.payment.ledger import Cost
from x402_trust.payment.order import Order
from x402_trust.store.database import Transaction

# This is long enough to buy a report, and short enough that a killed process does not keep the room for long.
_LIFETIME_MS = 90_000

# SQL for whether any hold is in force at `:now`.
ANY = "EXISTS (SELECT 1 FROM holds WHERE expires_at > :now)"


def add(db: Transaction, spender: Spender, order: Order, price: Cost, first: Cost) -> None:
    """A repeat of a call takes the place of that call's hold."""
    own = (spender.wallet, order.identity)
    db.execute("DELETE FROM holds WHERE expires_at <= ? OR wallet = ? AND purchase = ?", (db.now_ms, *own))
    room = (price.amount + first.amount, max(price.amount, first.amount), 2, *price, first.network)
    db.execute(
        "INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *own,
            spender.process,
            spender.agent,
            spender.host,
            spender.job,
            spender.process_job,
            *room,
            db.now_ms + _LIFETIME_MS,
        ),
    )


def draw(db: Transaction, wallet: str, purchase: Order, amount: int) -> None:
    """The purchase's report has been reserved for this amount, so only the rest is still held."""
    db.execute(
        "UPDATE holds SET units = units - :amount, host_units = host_units - :amount, calls = 1"
        " WHERE wallet = :wallet AND purchase = :purchase AND calls = 2",
        {"amount": amount, "wallet": wallet, "purchase": purchase.identity},
    )


def remove(db: Transaction, wallet: str, order: Order) -> None:
    db.execute("DELETE FROM holds WHERE wallet = ? AND purchase = ?", (wallet, order.identity))


def in_force(db: Transaction) -> dict[tuple[str, str], Hold]:
    """By wallet and by the identity of the order."""
    return {
        (row["wallet"], row["purchase"]): Hold(
            Spender(row["run"], row["wallet"], row["agent"], row["host"], row["job"], row["process_job"]),
            max(0, row["units"]),
            max(0, row["host_units"]),
            row["calls"],
            row["price"],
            row["network"],
            row["report_network"],
        )
        for row in db.execute("SELECT * FROM holds WHERE expires_at > ?", (db.now_ms,))
    }
