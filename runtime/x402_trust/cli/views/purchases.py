"""Purchases from sellers: what they need, the decisions on them, and a person's say."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from x402_trust.cli.views import money
from x402_trust.cli.views.cells import aside, cell, coloured, count, facts, lines, moment, network, price, table

if TYPE_CHECKING:
    from x402_trust import Approval, DeclaredInput, FetchResult, Payment


def dry_run(result: FetchResult) -> RenderableType:
    assert result.quote is not None
    decision = result.decision
    verdict = "no report is saved, and a dry run buys none"
    return Group(
        cell(money.quote(result.quote)),
        facts(("Decision", cell(verdict) if decision is None else coloured(decision.decision))),
        *(cell(reason.message, "dim") for reason in (() if decision is None else decision.reasons)),
        declared(result.input),
    )


def declared(needs: DeclaredInput | None) -> RenderableType:
    if needs is None or not (needs.method or needs.query or needs.body):
        return cell("The seller declares no input.", "dim")
    rows = (
        (place, field.name, "yes" if field.required else "no", aside(field.type, field.description))
        for place, fields in (("query", needs.query), ("body", needs.body))
        for field in fields
    )
    return Group(
        cell("The seller declares, in its own words:", "dim"),
        facts(("Method", needs.method), ("Example", needs.example)),
        table(("In", "Field", "Required", "About"), rows, "No fields."),
    )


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
