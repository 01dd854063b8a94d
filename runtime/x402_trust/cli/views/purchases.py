"""The decisions on purchases from sellers, and a person's say."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import aside, cell, coloured, count, facts, lines, moment, network, price, table

if TYPE_CHECKING:
    from x402_trust import Approval, Payment


def approvals(found: list[Approval]) -> RenderableType:
    parts: list[RenderableType] = []
    for approval in found:
        status = "waits for an answer" if approval.status == "pending" else f"approved {approval.status}"
        parts += [
            cell(f"{approval.id}  {status}, until {moment(approval.expires_at)}", "bold"),
            facts(
                ("Endpoint", f"{approval.method} {approval.endpoint}"),
                ("Price", f"{price(approval.amount_usd)} on {network(approval.network)}"),
                ("Payee", approval.pay_to),
                ("Agent", approval.agent),
                *(("Why", message) for message in approval.reasons.values()),
            ),
            "",
        ]
    return Group(*parts[:-1]) if parts else cell("Nothing waits for an answer, and no approval is in force.")


def decisions(found: list[dict[str, Any]]) -> RenderableType:
    def result(decided: dict[str, Any]) -> str:
        approved = decided["approvedBy"] and f"approved: {decided['approvedBy']}"
        return str(decided["refusal"] or approved or ("passed" if decided["method"] else "only checked"))

    rows = (
        (
            moment(decided["createdAt"]),
            coloured(decided.get("decision")),
            result(decided),
            lines(cell(decided["endpoint"]), aside(", ".join(why["code"] for why in decided.get("reasons", ())))),
        )
        for decided in found
    )
    return table(("When", "Gate", "Result", "Endpoint"), rows, "No decisions are on record.")


def frozen(out: list[Payment], place: str) -> RenderableType:
    head = cell(f"Frozen: no process that uses {place} signs anything until `x402-trust unfreeze`.", "bold")
    if not out:
        return lines(head, cell("No authorization is out."))
    rows = (
        (
            sent.id,
            price(sent.amount_usd),
            moment(1000 * (sent.valid_before or 0), seconds=True),
            lines(cell(sent.subject), aside(sent.nonce)),
        )
        for sent in out
    )
    warning = cell(f"Already out, and redeemable until they expire: {count(len(out), 'authorization')}.")
    return Group(head, warning, table((">Id", ">Amount", "Until", "For"), rows))
