"""Money is a whole number of USDC units everywhere. Dollars exist only where people read or type them."""

from decimal import Decimal

UNITS_PER_USD = 1_000_000


def usd(units: int) -> Decimal:
    return Decimal(units) / UNITS_PER_USD


def dollars(units: int) -> str:
    """`$0.005` or `$1.00`: at least cents, and every digit that counts."""
    whole, fraction = divmod(units, UNITS_PER_USD)
    return f"${whole}.{f'{fraction:06d}'.rstrip('0').ljust(2, '0')}"
