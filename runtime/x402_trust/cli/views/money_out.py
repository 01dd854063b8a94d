"""Showing a withdrawal, and a wallet's reconciled books."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.base.chains import name_of
from x402_trust.base.money import dollars
from x402_trust.cli.views.cells import cell, count, facts, moment, price, table

if TYPE_CHECKING:
    from x402_trust.owner.withdrawals import Plan
    from x402_trust.records.owner import BookTotals, Reconciliation, WithdrawalRecord

RUN_AGAIN = "To find out or to try again, run this command with the same address and amount. The money moves only once."


def plan(planned: Plan) -> RenderableType:
    return facts(
        ("Amount", f"{dollars(planned.units)} in USDC"), ("To", cell(planned.to, "bold")), ("How", planned.route)
    )


def withdrawal(record: WithdrawalRecord) -> RenderableType:
    what = f"{price(record.amount_usd)} to {record.to}"
    if record.state == "settled":
        sent = cell(f"Sent {what}.", "bold green")
        return Group(sent, facts(("Withdrawal", record.id), ("Transaction", record.transaction)))
    if record.state == "void":
        return Group(cell(f"Not sent: {what}.", "bold red"), cell("It expired unused, and cost nothing. Try again."))
    return Group(
        cell(f"Not confirmed: {what}.", "bold yellow"),
        cell(record.problem or "Another command was sending it."),
        cell(f"The money can still move until {moment(record.expires_at, seconds=True)}. {RUN_AGAIN}"),
    )


def books(found: Reconciliation) -> RenderableType:
    parts: list[RenderableType] = [
        facts(
            ("Wallet", f"{found.address} on {name_of(found.network)}"),
            ("Period", f"{moment(found.since)} to {moment(found.until)}"),
        )
    ]
    if found.totals:
        parts.append(_totals(found.totals))
    else:
        parts += [cell("The whole period could not be read, so there is no total.", "bold red"), cell(found.problem)]
    if found.other_transfers:
        parts.append(
            cell(f"This ledger does not have {count(len(found.other_transfers), 'transfer')} out:", "bold yellow")
        )
        parts += [
            Group(
                cell(f"{moment(each.at)}  {price(each.amount_usd)} to {each.to}"), cell(f"  {each.transaction}", "dim")
            )
            for each in found.other_transfers
        ]
        parts.append(
            cell("If none of your own programs made them, someone else has the wallet key: withdraw the rest.")
        )
    elif found.totals:
        parts.append(cell("Every transfer out is in the ledger.", "green"))
    parts += [cell(sentence, "yellow") for sentence in found.left_out]
    if found.hashes_filled:
        parts.append(cell(f"Filled in the hash of {count(found.hashes_filled, 'transaction')}.", "dim"))
    return Group(*parts)


def _totals(totals: BookTotals) -> RenderableType:
    rows = {
        "  Opening balance": totals.opening_usd,
        "+ Deposits": totals.deposits_usd,
        "- Our payments": totals.payments_usd,
        "- Our withdrawals": totals.withdrawals_usd,
        "- Other transfers": totals.other_usd,
        "= Closing balance": totals.closing_usd,
    }
    return table(("", ">USDC"), ((name, f"{amount:,.6f}") for name, amount in rows.items()))
