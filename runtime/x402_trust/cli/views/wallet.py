"""The wallet and its caps."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import facts, network, price, table

if TYPE_CHECKING:
    from x402_trust import Spend


def wallet(account: Spend, *more: tuple[str, object]) -> RenderableType:
    caps, room = account.caps, account.room
    return Group(
        facts(
            ("Wallet", account.address or "none"),
            ("Agent", account.agent),
            ("Auto-pay", "frozen" if account.frozen else "on" if account.auto_pay else "off"),
            ("Balance", _balance(account)),
            ("Last 24 hours", price(account.spent_24h_usd)),
            *more,
        ),
        "",
        table(
            ("Cap", ">Limit", ">Left", "Variable"),
            [
                ("One command", price(caps.per_call_usd), price(room.per_call_usd), "X402_MAX_USD"),
                ("One process", _cap(caps.total_usd), price(room.total_usd), "X402_MAX_TOTAL_USD"),
                ("Calls of a process", caps.calls or "none", room.calls, "X402_MAX_CALLS"),
                ("24 hours", _cap(caps.daily_usd), price(room.daily_usd), "X402_MAX_DAILY_USD"),
            ],
        ),
    )


def _balance(account: Spend) -> str | None:
    if account.balance_usd is None:
        return account.address and "unknown"
    return f"{price(account.balance_usd)} on {network(account.network)}"


def _cap(usd: Decimal | None) -> str:
    return "none" if usd is None else price(usd)
