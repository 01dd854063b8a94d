"""The paid look-ups on one endpoint."""

from dataclasses import replace
from typing import Annotated

import typer

from x402_trust.cli.exits import Exit
from x402_trust.cli.options import Fresh, Limit, Url
from x402_trust.cli.session import Session
from x402_trust.cli.views import history as history_view
from x402_trust.cli.views import listings, money, report


def check(
    session: Session,
    url: Url,
    quote: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The 402's header or JSON, in place of the terms.")
    ] = None,
    pay_to: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The payee in the 402.")] = None,
    amount: Annotated[str | None, typer.Option(metavar="UNITS", help="Its amount: 5000 is $0.005 in USDC.")] = None,
    network: Annotated[str | None, typer.Option(metavar="NAME", help="Its network, such as base.")] = None,
    asset: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Its token.")] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=100, metavar="N", help="Deny a lower score.")] = None,
    fresh: Fresh = False,
) -> None:
    """Should I pay this endpoint, on these terms? {x402_trust_score}

    Exits 0 on allow, 10 on review and 11 on deny. The service publishes a URL that is new to it.
    """
    from x402_trust import Quote
    from x402_trust.client.shapes import decision_json
    from x402_trust.gate.rules import default_policy

    policy = default_policy(session.settings)
    if min_score is not None:
        policy = replace(policy, min_score=min_score)
    decision = session.call(
        lambda client: client.check(
            resource=url,
            quote=quote,
            pay_to=pay_to,
            amount=amount,
            network=network,
            asset=asset,
            fresh=fresh,
            policy=policy,
        )
    )
    screen = session.screen
    screen.warn(*decision.warnings)
    if screen.as_json:
        screen.json(screen.marked(decision_json(decision)))
    else:
        screen.show(report.decision(decision))
    if decision.error and "quote" in decision.error:
        screen.note(money.quote(Quote.model_validate({**decision.error["quote"], "payment_required": {}})), "")
    if decision.error and decision.payment:
        screen.note(money.payment(decision.payment), "")
    if not decision.allowed:
        raise typer.Exit(Exit.DENY if decision.decision == "deny" else Exit.REVIEW)


def score(session: Session, url: Url, fresh: Fresh = False) -> None:
    """Get an endpoint's trust report. {x402_trust_score}

    The service probes and publishes a URL that is new to it.
    """
    session.call_and_present(lambda client: client.trust_score(resource=url, fresh=fresh), report.card, spends=True)


def history(
    session: Session,
    url: Url,
    days: Annotated[int | None, typer.Option(metavar="N", help="How far back to look.")] = None,
    fresh: Fresh = False,
) -> None:
    """Show an endpoint's uptime, latency and changes. {x402_endpoint_history}"""
    session.call_and_present(
        lambda client: client.endpoint_history(resource=url, days=days, fresh=fresh), history_view.history, spends=True
    )


def alternatives(
    session: Session,
    url: Url,
    limit: Limit = None,
    min_lead: Annotated[float | None, typer.Option(metavar="N", help="The least lead in score.")] = None,
    fresh: Fresh = False,
) -> None:
    """Find better endpoints for the same job. {x402_find_alternatives}"""
    session.call_and_present(
        lambda client: client.find_alternatives(resource=url, limit=limit, min_score_delta=min_lead, fresh=fresh),
        listings.alternatives,
        spends=True,
    )
