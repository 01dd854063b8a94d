"""The wallet and its caps."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import cell, count, facts, network, price, table

if TYPE_CHECKING:
    from x402_trust.owner.spend import CapLevel, Spend, WalletSpend

_COLUMNS = ("Cap", ">Limit", ">Left", "Set by")
_NO_CAPS = "No cap is stored."


def wallet(account: Spend, *more: tuple[str, object]) -> RenderableType:
    if account.address is None:
        return _without_a_key(account)
    caps = account.caps
    unset = (
        ("One process", caps.total_usd, "X402_MAX_TOTAL_USD"),
        ("Calls of a process", caps.calls, "X402_MAX_CALLS"),
        ("24 hours", caps.daily_usd, "X402_MAX_DAILY_USD"),
    )
    return Group(
        facts(
            ("Wallet", account.address),
            ("Agent", account.agent),
            ("Auto-pay", "frozen" if account.frozen else "on" if account.auto_pay else "off"),
            ("Balance", _balance(account.balance_usd, account)),
            ("Last 24 hours", price(account.spent_24h_usd)),
            _without_goods(account),
            *more,
        ),
        "",
        table(
            _COLUMNS,
            [
                ("One command", price(caps.per_call_usd), price(account.room.per_call_usd), "X402_MAX_USD"),
                *map(_row, account.levels),
                *((name, "none", None, variable) for name, limit, variable in unset if limit is None),
            ],
        ),
    )


def _without_a_key(account: Spend) -> RenderableType:
    """The ledger's wallets. This shell's own caps are left out, because the programs that pay have their own."""
    if not account.wallets:
        about = facts(("Wallet", "none"), ("Agent", account.agent), ("Auto-pay", "frozen" if account.frozen else "off"))
        return Group(about, "", table(_COLUMNS, map(_row, account.levels), _NO_CAPS))
    parts: list[RenderableType] = []
    for each in account.wallets:
        parts += ["", _one_of_the_ledger(each, account)]
    if account.undelivered_count:
        parts += ["", facts(_without_goods(account))]
    return Group(*parts[1:])


def _one_of_the_ledger(each: WalletSpend, account: Spend) -> RenderableType:
    return Group(
        facts(
            ("Wallet", each.address),
            ("Agent", account.agent),
            ("Auto-pay", "frozen" if each.frozen else None),
            ("Balance", _balance(each.balance_usd, account)),
            ("Last 24 hours", price(each.spent_24h_usd)),
        ),
        "",
        table(_COLUMNS, (_row(level) for level in account.levels if level.wallet == each.address), _NO_CAPS),
    )


def _row(level: CapLevel) -> tuple[object, ...]:
    shown = str if level.unit == "calls" else price
    return level.name, shown(level.limit), cell(shown(level.left), "" if level.left else "bold red"), level.set_by


def _without_goods(account: Spend) -> tuple[str, object]:
    lost = f"{price(account.undelivered_usd)} in the last 7 days, in {count(account.undelivered_count, 'payment')}"
    return "Charged, no goods", cell(lost, "bold red") if account.undelivered_count else None


def _balance(usd: Decimal | None, account: Spend) -> str:
    return "unknown" if usd is None else f"{price(usd)} on {network(account.network)}"
