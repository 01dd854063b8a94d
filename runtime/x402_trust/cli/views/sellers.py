"""Views of what each seller was paid, and what it delivered."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from x402_trust.cli.views.cells import cell, count, moment, price, records

if TYPE_CHECKING:
    from x402_trust import ClaimRecord, SellerRecord

_PRICES_SHOWN = 4


def sellers(found: list[SellerRecord]) -> RenderableType:
    rows = (
        (
            seller.host,
            price(seller.spent_usd),
            f"{seller.delivered:,}",
            cell(f"{seller.failed:,}", "bold red" if seller.failed else ""),
            None if seller.latency_ms is None else f"{seller.latency_ms:,} ms",
            price(seller.last_price_usd),
            _price_changes(seller),
        )
        for seller in found
    )
    headings = ("Seller", ">Spent", ">Delivered", ">Failed", ">Latency", ">Last price")
    return records(headings, rows, "No seller has been paid.")


def claim(written: ClaimRecord) -> RenderableType:
    return cell(
        f"Wrote {written.file}, which asks {written.host} for {price(written.amount_usd)} back, for "
        f"{count(len(written.payments), 'payment')}. Read letter.txt in it, and send the file to the seller yourself."
    )


def _price_changes(seller: SellerRecord) -> Text | None:
    """The last few days on which the mean price differed from the day before. A steady price gets no line."""
    days = seller.prices
    changes = [(day, usd) for n, (day, usd) in enumerate(days) if n == 0 or usd != days[n - 1][1]]
    steps = (f"{price(usd)} from {moment(day).partition(' ')[0]}" for day, usd in changes[-_PRICES_SHOWN:])
    return cell(f"Mean price: {', '.join(steps)}", "dim") if len(changes) > 1 else None
