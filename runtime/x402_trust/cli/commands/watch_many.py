"""`watch create` with a list. It shows the price first, and a second run buys only the watches that are missing."""

from typing import TYPE_CHECKING, Any

import typer

from x402_trust.base.money import usd
from x402_trust.cli.exits import Exit
from x402_trust.cli.session import Session
from x402_trust.cli.views import money
from x402_trust.cli.views import watches as views
from x402_trust.cli.views.cells import cell, count, price
from x402_trust.errors import PaymentRequiredError, PaymentUnknownError, SettingsError, X402TrustError, with_facts
from x402_trust.records.calls import counted
from x402_trust_api.operations import OPERATIONS

if TYPE_CHECKING:
    from x402_trust import WatchRecord
    from x402_trust.core import Core
    from x402_trust.planner.watches import WatchPlan, WatchResult


def planned_for(urls: list[str], choices: dict[str, Any], existing: "list[WatchRecord]") -> "WatchPlan":
    from x402_trust.planner.watches import plan_watches
    from x402_trust.service.request import validate

    validate(OPERATIONS["x402_watch_create"], {"endpoint": urls[0], **choices})
    return plan_watches(urls, existing)


def show_price(session: Session, planned: "WatchPlan") -> None:
    session.report(_document(planned, {}) | {"dryRun": True}, views.plan(planned.plan))


def create_many(
    session: Session, planned: "WatchPlan", choices: dict[str, Any], *, yes: bool, show_secret: bool
) -> None:
    from x402_trust.planner.caps import check_can_finish

    screen = session.screen
    screen.tell(views.plan(planned.plan))
    cap = session.settings._limits.per_call
    if planned.to_buy:
        check_can_finish(planned.plan, session.settings, session.call(lambda client: client.spend()))
        if screen.interactive and not yes:
            session.confirm(f"Pay {price(planned.plan.price_usd)}?", planned.plan)
            cap = planned.plan.price
    outcomes = session.do(_buy, session, planned.to_buy, choices, cap, show_secret)
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, X402TrustError)]
    made, document = len(outcomes) - len(errors), _document(planned, outcomes)
    session.report(
        document, cell(f"{count(made, 'endpoint')} newly watched. Paid {price(document['costUsd'])}.", "dim")
    )
    if left := len(planned.to_buy) - made:
        screen.note(f"That leaves {count(left, 'endpoint')} without a watch. Another run skips those that have one.")
    if any(isinstance(error, PaymentUnknownError) for error in errors):
        raise typer.Exit(Exit.PAYMENT_UNKNOWN)
    if left:
        raise typer.Exit(Exit.INCOMPLETE)


async def _buy(
    core: "Core", session: Session, endpoints: list[str], choices: dict[str, Any], cap: int, show_secret: bool
) -> "dict[str, WatchResult]":
    """Each watch is shown as soon as it is bought, so that an interruption hides none."""
    from x402_trust.planner.watches import buy_watches

    screen, outcomes = session.screen, {}
    async for endpoint, outcome in buy_watches(core.service, endpoints, choices, cap):
        outcomes[endpoint] = outcome
        if isinstance(outcome, X402TrustError):
            if isinstance(outcome, PaymentRequiredError) and outcome.reason == "call_cap":
                message = f"The price has risen, and would take the list over {price(usd(cap))}."
                hint = "With --yes, only --max-usd limits the price."
                outcomes[endpoint] = outcome = with_facts(outcome, message=message, hint=hint)
            screen.warn(f"{endpoint}: {outcome}", *([money.payment(outcome.payment)] if outcome.payment else []))
            continue
        screen.warn(*outcome.warnings)
        stored = await _is_stored(core, outcome.data.watch_id)
        if not screen.as_json:
            screen.show(views.created(endpoint, outcome.data, with_secret=show_secret or not stored))
        if not stored:
            screen.warn(views.KEEP_THE_SECRET)
            break
    return outcomes


async def _is_stored(core: "Core", watch_id: str | None) -> bool:
    try:
        return any(record.watch_id == watch_id for record in await core.service.watches.listing())
    except SettingsError:
        return False


def _document(planned: "WatchPlan", outcomes: "dict[str, WatchResult]") -> dict[str, Any]:
    from x402_trust.client.shapes import answer_json

    created, failed, cost = [], [], 0
    for endpoint, outcome in outcomes.items():
        if isinstance(outcome, X402TrustError):
            failed.append({"endpoint": endpoint, **X402TrustError.to_json(outcome)})
            cost += counted(outcome.payment) if outcome.payment else 0
        else:
            created.append({"endpoint": endpoint, **answer_json(outcome, spends=True)})
            cost += outcome.cost
    return {
        "plan": planned.plan.to_json(),
        "created": created,
        "skipped": [{"endpoint": url, "watchId": record.watch_id} for url, record in planned.watched.items()],
        "failed": failed,
        "notTried": [url for url in planned.to_buy if url not in outcomes],
        "costUsd": float(usd(cost)),
    }
