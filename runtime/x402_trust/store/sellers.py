"""Each seller's totals and daily prices. Triggers keep them, so reading them never looks at single payments."""

from decimal import Decimal

from x402_trust.base.money import usd
from x402_trust.records.owner import SellerRecord
from x402_trust.store.database import Transaction

_PRICE_DAYS = 30
_IN_VIEW = "agent = :agent AND wallet = coalesce(:wallet, wallet)"
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in ("units", "purchases", "delivered", "timed", "total_ms"))
_PAGE = (
    f"SELECT host, {_SUMS}, max(last_at) AS last_at FROM seller_totals WHERE {_IN_VIEW} AND purchases > 0"
    " GROUP BY host ORDER BY sum(units) DESC, host LIMIT :limit OFFSET :offset"
)
_LAST_PRICE = (
    f"SELECT last_units FROM seller_totals WHERE {_IN_VIEW} AND host = page.host AND last_at = page.last_at LIMIT 1"
)


def listing(db: Transaction, wallet: str | None, agent: str | None, offset: int, limit: int) -> list[SellerRecord]:
    """If `wallet` is None, every wallet is included. If `agent` is None, every agent and the owner are included."""
    view: dict[str, object] = {"wallet": wallet, "agent": agent or ""}
    query = f"SELECT *, ({_LAST_PRICE}) AS last_units FROM ({_PAGE}) page ORDER BY units DESC, host"
    return [
        SellerRecord(
            host=row["host"],
            spent_usd=usd(int(row["units"])),
            purchases=int(row["purchases"]),
            delivered=int(row["delivered"]),
            failed=int(row["purchases"] - row["delivered"]),
            latency_ms=round(row["total_ms"] / row["timed"]) if row["timed"] else None,
            last_price_usd=usd(row["last_units"]),
            last_at=row["last_at"],
            prices=_prices(db, view | {"host": row["host"]}),
        )
        for row in list(db.execute(query, view | {"offset": offset, "limit": limit}))
    ]


def _prices(db: Transaction, values: dict[str, object]) -> list[tuple[int, Decimal]]:
    rows = db.execute(
        f"SELECT starts_at, sum(units) AS units, sum(purchases) AS purchases FROM seller_days WHERE {_IN_VIEW}"
        f" AND host = :host AND purchases > 0 GROUP BY starts_at ORDER BY starts_at DESC LIMIT {_PRICE_DAYS}",
        values,
    )
    return sorted((day, usd(round(units / purchases))) for day, units, purchases in rows)
