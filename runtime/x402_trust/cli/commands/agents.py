"""The `agents` commands, for an owner whose wallet is shared by many programs."""

from typing import Annotated, Any

import typer

from x402_trust.base import parsers
from x402_trust.cli.options import DailyCap, HourlyCap, MonthlyCap, caps_given, parsed_by
from x402_trust.cli.session import Session
from x402_trust.cli.views import controls
from x402_trust.cli.views.cells import cell, moment
from x402_trust.errors import ArgumentError, read_argument
from x402_trust.owner import wording

Name = Annotated[str, typer.Argument(metavar="NAME", parser=parsed_by(parsers.agent), help="The agent's name.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", help="Buy only from this host and its subdomains. Repeatable; `any` lifts the rule."),
]
Expires = Annotated[str | None, typer.Option(metavar="WHEN", help="Such as 30d or 2027-06-30, or `never`.")]


def add(
    session: Session,
    name: Name,
    hourly_usd: HourlyCap = None,
    daily_usd: DailyCap = None,
    monthly_usd: MonthlyCap = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Add an agent with at least one cap, and print its token, once."""
    from x402_trust.caps.cap import AgentRules, Periods
    from x402_trust.owner import agents

    if not (caps := caps_given(hourly_usd, daily_usd, monthly_usd)):
        raise ArgumentError(
            "invalid_arguments", "An agent needs a cap.", "Give --daily-usd, --hourly-usd or --monthly-usd."
        )
    rules = AgentRules(Periods(**caps), **_rules_given(allow, expires))
    token, warnings = session.do(agents.add, name, rules)
    session.screen.warn(*warnings)
    _show_token(session, {"name": name, **controls.brief(rules.to_json()), "token": token, "warnings": warnings})
    session.screen.note(f"{name} may pay {wording.rules(rules, moment)}. Its token is not shown again.")


def set_(
    session: Session,
    name: Name,
    hourly_usd: HourlyCap = None,
    daily_usd: DailyCap = None,
    monthly_usd: MonthlyCap = None,
    allow: Allow = None,
    expires: Expires = None,
) -> None:
    """Change an agent's caps, sellers or expiry. It keeps its token and its approvals.

    What you do not name stays as it is. The hosts given with --allow replace the earlier ones.
    """
    from x402_trust.owner import agents

    if not (changes := caps_given(hourly_usd, daily_usd, monthly_usd) | _rules_given(allow, expires)):
        raise ArgumentError("invalid_arguments", "There is nothing to change.", "Give a cap, --allow or --expires.")
    agent = session.do(agents.change, name, changes)
    session.report(agent.record().to_json(), cell(f"{name} may pay {wording.rules(agent.rules, moment)}."))


def rotate(
    session: Session,
    name: Name,
    grace: Annotated[str, typer.Option(metavar="TIME", help="How long the old token still works; 0 ends it.")] = "1h",
) -> None:
    """Give an agent a new token, and print it, once."""
    from x402_trust.owner import agents

    seconds = read_argument("--grace", parsers.duration, grace)
    _show_token(session, {"name": name, "token": session.do(agents.rotate, name, seconds), "graceSeconds": seconds})
    old = f"works for {grace.strip()} more" if seconds else "no longer works"
    session.screen.note(f"The old token of {name} {old}. The new one is not shown again.")


def list_(session: Session) -> None:
    """List the agents, with their caps and their last 24 hours."""
    from x402_trust.base.money import usd_number
    from x402_trust.owner import agents

    session.note_if_sandbox()
    found, listed = session.do(agents.listing), []
    for agent in found:
        listed.append(entry := controls.brief(agent.record().to_json()))
        if len(agent.spent) > 1:
            # The caps apply to each wallet separately. The sum alone could suggest that a cap was exceeded.
            entry["wallets"] = [
                {"address": each, "spent24hUsd": usd_number(units)} for each, units in agent.spent.items()
            ]
    session.report({"agents": listed}, controls.agents(found))


def remove(session: Session, name: Name) -> None:
    """Remove an agent. Its next call is refused, on every server."""
    from x402_trust.owner import agents

    session.do(agents.remove, name)
    session.report({"removed": name}, cell(f"Removed {name}. Its payments stay in the ledger."))


def _rules_given(allow: list[str] | None, expires: str | None) -> dict[str, Any]:
    rules: dict[str, Any] = {"sellers": read_argument("--allow", parsers.sellers, allow)} if allow else {}
    return rules | ({} if expires is None else {"expires_at": read_argument("--expires", parsers.expiry, expires)})


def _show_token(session: Session, document: dict[str, Any]) -> None:
    session.screen.json(document) if session.screen.as_json else session.screen.write(f"{document['token']}\n")
