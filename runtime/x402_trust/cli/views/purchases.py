"""Views of approvals, of the gate's decisions on purchases, and of a freeze."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from x402_trust.base.chains import CHAINS
from x402_trust.base.money import dollars
from x402_trust.cli.views.cells import aside, cell, coloured, count, facts, lines, moment, network, price, records
from x402_trust.cli.views.money import cost
from x402_trust.methods.addresses import spelling

if TYPE_CHECKING:
    from x402_trust import Approval, Payment

_USDC = {spelling(chain.usdc) for chain in CHAINS.values()}


def approvals(found: list[Approval]) -> RenderableType:
    parts: list[RenderableType] = []
    for approval in found:
        parts += [*(_allowance(approval) if approval.overrules_gate else _question(approval)), ""]
    return Group(*parts[:-1]) if parts else cell("Nothing waits for an answer, and no approval is in force.")


def _question(approval: Approval) -> list[RenderableType]:
    any_payee = cell("or any other that this seller names, as its payee varies", "yellow")
    status = "waits for an answer" if approval.status == "pending" else f"approved {approval.status}"
    return [
        cell(f"{approval.id}  {status}, until {moment(approval.expires_at)}", "bold"),
        cell(f"{approval.method} {approval.endpoint}"),
        facts(
            ("Price", f"{'up to ' * approval.by_usage}{price(approval.amount_usd)} on {network(approval.network)}"),
            ("Payee", lines(cell(approval.pay_to), any_payee if approval.payee_varies else None)),
            *_request(approval),
            ("Agent", approval.agent),
            *(("Why", message) for message in approval.reasons.values()),
            ("The agent says", approval.purpose and f'"{approval.purpose}" (its own words, not checked)'),
        ),
    ]


def _allowance(approval: Approval) -> list[RenderableType]:
    return [
        cell(f"{approval.id}  allowed by the owner, until {moment(approval.expires_at)}", "bold"),
        cell(approval.endpoint),
        facts(
            ("Price", f"up to {price(approval.amount_usd)} for each purchase"),
            ("Payee", approval.pay_to),
            ("Covers", "any number of requests, by any agent"),
            ("Gate", cell("overruled: no report is read, and a denial does not count", "yellow")),
        ),
    ]


def _request(approval: Approval) -> list[tuple[str, str | None]]:
    """Only the names of a request's fields are stored, and never their values."""
    if approval.status == "always":
        return [("Covers", "any query and body, up to this price")]
    covers = "this one request" if approval.status == "once" else "this one request, unless you add --always"
    return [
        ("Query fields", ", ".join(approval.query_fields) or None),
        ("Body fields", ", ".join(approval.body_fields) or None),
        ("Covers", covers),
    ]


def decisions(found: list[dict[str, Any]]) -> RenderableType:
    rows = (
        (
            moment(decided["createdAt"]),
            decided["agent"],
            _asked(decided.get("offer") or {}),
            coloured(decided.get("decision")),
            _result(decided),
            " ".join(filter(None, (decided["method"], decided["endpoint"]))),
            aside(", ".join(why["code"] for why in decided.get("reasons", ()))),
            aside(decided["approvedBy"] and f"Answered by: {decided['approvedBy']}"),
        )
        for decided in found
    )
    return records(("When", "Agent", ">Price", "Gate", "Result"), rows, "No decisions are on record.")


def _asked(offer: dict[str, Any]) -> str | None:
    """Format an offer's price. The seller wrote the offer, so dollars are shown only if the asset is a known USDC."""
    amount = str(offer.get("amount"))
    if not re.fullmatch(r"[0-9]{1,20}", amount):
        return None
    up_to = "up to " if offer.get("scheme") == "upto" else ""
    return f"{up_to}{dollars(int(amount))}" if spelling(str(offer.get("asset"))) in _USDC else "other token"


def _result(decided: dict[str, Any]) -> str:
    if decided["refusal"]:
        return str(decided["refusal"])
    return "approved" if decided["approvedBy"] else "passed" if decided["method"] else "only checked"


def frozen(outstanding: list[Payment], place: str, agent: str | None) -> RenderableType:
    whose, option = (f" for {agent}", f" --agent {agent}") if agent else ("", "")
    head = cell(
        f"Frozen: no process that uses {place} signs anything{whose} until `x402-trust unfreeze{option}`.", "bold"
    )
    if not outstanding:
        return lines(head, cell("No authorization is out."))
    rows = (
        (
            sent.id,
            cost(sent),
            moment(1000 * (sent.valid_before or 0), seconds=True),
            sent.subject,
            aside(sent.nonce),
        )
        for sent in outstanding
    )
    warning = cell(f"Already out, and redeemable until they expire: {count(len(outstanding), 'authorization')}.")
    return Group(head, warning, records((">Id", ">Amount", "Until"), rows))
