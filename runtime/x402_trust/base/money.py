"""Money is always a whole number of USDC units. Dollars are used only where people read or type an amount."""

from decimal import Decimal

UNITS_PER_USD = 1_000_000


def usd(units: int) -> Decimal:
    return Decimal(units) / UNITS_PER_USD


def units_of(amount: Decimal | float) -> int:
    """The reverse of `usd`, also for an amount that has passed through JSON."""
    return round(Decimal(str(amount)) * UNITS_PER_USD)


def dollars(units: int) -> str:
    """Format an amount, as in `$0.005` or `$1.00`. It has at least two decimals, and is never rounded."""
    whole, fraction = divmod(units, UNITS_PER_USD)
    return f"${whole}.{f'{fraction:06d}'.rstrip('0').ljust(2, '0')}"


def usd_number(units: int | None) -> float | None:
    """An amount that may be missing, as JSON shows it."""
    return None if units is None else float(usd(units))
