"""The wallet and its caps."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import cell, count, facts, network, price, table

if TYPE_CHECKING:
    from x402_trust.owner.spend import CapLevel, Spend, WalletSpend

_COLUMNS = ("Cap", ">Limit", ">Left", "Set by")
_NO_CAPS = "No cap is stored."


def wallet(overview: Spend, *more: tuple[str, object]) -> RenderableType:
    if overview.address is None:
        return _without_a_wallet_key(overview)
    caps = overview.caps
    unset = (
        ("One process", caps.total_usd, "X402_MAX_TOTAL_USD"),
        ("Calls of a process", caps.calls, "X402_MAX_CALLS"),
        ("24 hours", caps.daily_usd, "X402_MAX_DAILY_USD"),
    )
    return Group(
        facts(
            ("Wallet", overview.address),
            ("Agent", overview.agent),
            ("Auto-pay", "frozen" if overview.frozen else "on" if overview.auto_pay else "off"),
            _frozen_agents(overview),
            ("Balance", _balance(overview.balance_usd, overview)),
            *_other_wallets(overview),
            ("Last 24 hours", price(overview.spent_24h_usd)),
            _undelivered(overview),
            *more,
        ),
        "",
        table(
            _COLUMNS,
            [
                ("One command", price(caps.per_call_usd), price(overview.room.per_call_usd), "X402_MAX_USD"),
                *map(_row, overview.levels),
                *((name, "none", None, variable) for name, limit, variable in unset if limit is None),
            ],
        ),
    )


def _without_a_wallet_key(overview: Spend) -> RenderableType:
    """Show every wallet in the ledger. This shell's caps are left out, because the programs that pay have their own."""
    if not overview.wallets:
        about = facts(
            ("Wallet", "none"),
            ("Agent", overview.agent),
            ("Auto-pay", "frozen" if overview.frozen else "off"),
            _frozen_agents(overview),
            *_other_wallets(overview),
        )
        return Group(about, "", table(_COLUMNS, map(_row, overview.levels), _NO_CAPS))
    parts: list[RenderableType] = []
    for each in overview.wallets:
        parts += ["", _one_of_the_ledger(each, overview)]
    if overview.other_wallets:
        parts += ["", facts(*_other_wallets(overview))]
    if overview.undelivered_count:
        parts += ["", facts(_undelivered(overview))]
    return Group(*parts[1:])


def _one_of_the_ledger(each: WalletSpend, overview: Spend) -> RenderableType:
    return Group(
        facts(
            ("Wallet", each.address),
            ("Agent", overview.agent),
            ("Auto-pay", "frozen" if each.frozen else None),
            _frozen_agents(overview),
            ("Balance", _balance(each.balance_usd, overview)),
            ("Last 24 hours", price(each.spent_24h_usd)),
        ),
        "",
        table(_COLUMNS, (_row(level) for level in overview.levels if level.wallet == each.address), _NO_CAPS),
    )


def _other_wallets(overview: Spend) -> Iterator[tuple[str, object]]:
    for each in overview.other_wallets:
        yield f"Wallet on {network(each.network)}", each.address
        yield f"Balance on {network(each.network)}", "unknown" if each.balance_usd is None else price(each.balance_usd)


def _row(level: CapLevel) -> tuple[object, ...]:
    shown = str if level.unit == "calls" else price
    return level.name, shown(level.limit), cell(shown(level.left), "" if level.left else "bold red"), level.set_by


def _frozen_agents(overview: Spend) -> tuple[str, object]:
    return "Frozen agents", ", ".join(overview.frozen_agents) or None


def _undelivered(overview: Spend) -> tuple[str, object]:
    lost = f"{price(overview.undelivered_usd)} in the last 7 days, in {count(overview.undelivered_count, 'payment')}"
    return "Charged, no goods", cell(lost, "bold red") if overview.undelivered_count else None


def _balance(usd: Decimal | None, overview: Spend) -> str:
    return "unknown" if usd is None else f"{price(usd)} on {network(overview.network)}"
