"""What stands in the way of a payment, and what to do about it at the command line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import cell
from x402_trust.errors import X402TrustError
from x402_trust.settings import SET_A_WALLET

if TYPE_CHECKING:
    from x402_trust import Obstacle

SET_A_FETCH_CAP = "Give --max-usd, or set X402_FETCH_MAX_USD, to the most that the seller may be paid, such as 0.05."


def advice(about: X402TrustError | Obstacle, *, fetching: bool) -> str:
    """Adapt a hint to the command line.

    A command has the --max-usd option. Unlike the library, it cannot take a payment that another wallet has signed.
    """
    match about.reason:
        case "no_wallet":
            return f"{SET_A_WALLET}."
        case "fetch_off":
            return SET_A_FETCH_CAP
        case "auto_pay_off" if not fetching:
            return "Raise --max-usd or X402_MAX_USD."
    variable = "X402_FETCH_MAX_USD" if fetching else "X402_MAX_USD"
    return about.hint.replace(f"raise {variable}", f"raise --max-usd or {variable}")


def listed(title: str, obstacles: Sequence[Obstacle], *, fetching: bool) -> RenderableType:
    lines = (cell(f"- {obstacle.message} {advice(obstacle, fetching=fetching)}") for obstacle in obstacles)
    return Group(cell(title, "bold"), *lines)
