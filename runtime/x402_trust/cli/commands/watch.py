"""Watches. Their secrets are stored when they are made, so that nobody has to see or type one."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from x402_trust.cli.options import IdempotencyKey, Url, Yes
from x402_trust.cli.session import Session
from x402_trust.cli.views import watches as views
from x402_trust.cli.views.cells import facts, number
from x402_trust.errors import ArgumentError, ServiceError, SettingsError
from x402_trust_api.operations import OPERATIONS

if TYPE_CHECKING:
    from x402_trust import WatchRecord

_EVENTS = next(p.schema["items"]["enum"] for p in OPERATIONS["x402_watch_create"].parameters if p.name == "events")

WatchId = Annotated[str, typer.Argument(metavar="ID", help="As `watch list` shows it.")]
Secret = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="For a watch made elsewhere; - reads it from stdin. It is then stored."),
]
Events = Annotated[
    list[str] | None, typer.Option("--event", metavar="TYPE", help=f"Repeat for more: {', '.join(_EVENTS)}.")
]
Sensitivity = Annotated[int | None, typer.Option(metavar="N", help="Failed probes before liveness_down.")]
Webhooks = Annotated[list[str] | None, typer.Option("--webhook", metavar="URL", help="Push events here. Repeatable.")]
Slack = Annotated[list[str] | None, typer.Option("--slack", metavar="URL", help="Push events to Slack. Repeatable.")]
Cursor = Annotated[str | None, typer.Option(metavar="CURSOR", help="A cursor from an earlier --json answer.")]


def create(
    session: Session,
    url: Url,
    event: Events = None,
    sensitivity: Sensitivity = None,
    webhook: Webhooks = None,
    slack: Slack = None,
    show_secret: Annotated[bool, typer.Option("--show-secret", help="Print the secret, which signs webhooks.")] = False,
    idempotency_key: IdempotencyKey = None,
    yes: Yes = False,
) -> None:
    """Watch an endpoint for 30 days. {x402_watch_create}

    If it has a live watch already, a terminal is asked first.
    """
    if session.screen.interactive and not yes and (live := _live_watch(session, url)):
        left = "" if live.days_left is None else f", with {number(live.days_left)} days left"
        session.screen.note(f"Watch {live.watch_id} already follows this endpoint{left}. `watch renew` extends it.", "")
        session.confirm("Pay for a second watch?")
    choices = _choices(event, sensitivity, webhook, slack)
    result = session.ask(lambda client: client.watch_create(endpoint=url, idempotency_key=idempotency_key, **choices))
    session.present(result, views.watch, spends=True)
    if session.screen.as_json:
        return
    stored = any(record.watch_id == result.data.watch_id for record in _stored(session))
    if show_secret or not stored:
        session.screen.show(facts(("Secret", result.data.secret)))
    if not stored:
        session.screen.warn("The secret could not be stored, and the service gives it only once. Keep it.")
    session.screen.note(
        f"To read its events: x402-trust {'--sandbox ' * session.sandbox}watch events {result.data.watch_id}"
    )


def list_(session: Session) -> None:
    """List the watches stored here."""
    records, screen = session.client.watch_list(), session.screen
    if screen.as_json:
        screen.json(screen.marked({"watches": [record.to_json() for record in records]}))
    else:
        screen.show(views.listing(records))
    if session.sandbox:
        screen.note("The sandbox forgets its watches after each command, but the other watch commands take any id.")


def events(
    session: Session,
    watch_id: WatchId,
    new: Annotated[bool, typer.Option("--new", help="Only those not read yet.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print unread events as they come.")] = False,
    interval: Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Between polls.")] = 60,
    since: Cursor = None,
    watch_since: Cursor = None,
    secret: Secret = None,
) -> None:
    """Read what a watch has seen."""
    if follow and (since or watch_since):
        raise ArgumentError("invalid_arguments", "--follow keeps its own cursors.", "Omit --since and --watch-since.")
    secret = _secret(session, watch_id, secret)
    if follow:
        _follow(session, watch_id, secret, interval)
    session.answer(
        lambda client: client.watch_events(
            watch_id=watch_id, secret=secret, since=since, watch_since=watch_since, new_only=new
        ),
        views.events,
    )


def edit(
    session: Session,
    watch_id: WatchId,
    event: Events = None,
    sensitivity: Sensitivity = None,
    webhook: Webhooks = None,
    slack: Slack = None,
    secret: Secret = None,
) -> None:
    """Change a watch.

    A list that is given replaces the old one, and what is omitted stays. --webhook "" or --slack "" empties one.
    """
    choices = _choices(event, sensitivity, webhook, slack)
    if all(value is None for value in choices.values()):
        raise ArgumentError(
            "invalid_arguments", "There is nothing to change.", "Give --event, --sensitivity, --webhook or --slack."
        )
    secret = _secret(session, watch_id, secret)
    session.answer(lambda client: client.watch_edit(watch_id=watch_id, secret=secret, **choices), views.watch)


def renew(session: Session, watch_id: WatchId, idempotency_key: IdempotencyKey = None) -> None:
    """Add 30 days to a watch. {x402_watch_renew}"""
    session.answer(
        lambda client: client.watch_renew(watch_id=watch_id, idempotency_key=idempotency_key),
        views.renewal,
        spends=True,
    )


def cancel(session: Session, watch_id: WatchId, secret: Secret = None) -> None:
    """Stop a watch early. Its events stay readable until it expires."""
    secret = _secret(session, watch_id, secret)
    session.answer(
        lambda client: client.watch_cancel(watch_id=watch_id, secret=secret),
        lambda data: views.watch(data.model_copy(update={"watch_id": watch_id, "status": data.status or "cancelled"})),
    )


def _follow(session: Session, watch_id: str, secret: str | None, interval: int) -> None:
    screen = session.screen
    screen.json_lines = True
    screen.note(f"Polling every {interval} s. Ctrl-C stops.")
    if session.settings.verify == "warn":
        screen.warn("X402_TRUST_VERIFY is warn, so events with a bad signature are shown too.")
    while True:
        pause = interval
        try:
            for event in session.client.new_events(watch_id=watch_id, secret=secret):
                if screen.as_json:
                    screen.json(screen.marked(event.model_dump(by_alias=True, exclude_unset=True)))
                else:
                    screen.show(views.event(event))
        except ServiceError as error:
            if error.status and 300 <= error.status < 500 and error.status not in (408, 429):
                raise
            pause = max(interval, min(error.retry_after or 0, 3600))
            screen.warn(f"{error.message} Trying again in {pause} s.")
        time.sleep(pause)


def _choices(
    event: list[str] | None, sensitivity: int | None, webhook: list[str] | None, slack: list[str] | None
) -> dict[str, Any]:
    return {
        "events": [name.strip() for names in event for name in names.split(",")] if event else None,
        "liveness_sensitivity_n": sensitivity,
        "webhook_url": list(filter(None, webhook)) if webhook else None,
        "slack_url": list(filter(None, slack)) if slack else None,
    }


def _secret(session: Session, watch_id: str, given: str | None) -> str | None:
    if given == "-":
        return sys.stdin.readline().strip()
    if given is None and session.sandbox:
        from x402_trust.sandbox.watches import Watches

        return Watches.secret_of(watch_id.strip())
    return given


def _live_watch(session: Session, url: str) -> "WatchRecord | None":
    from x402_trust.verification.subject import endpoint_of

    wanted = endpoint_of(url.strip())
    live = (record for record in _stored(session) if record.status == "active")
    return next((record for record in live if wanted and endpoint_of(record.endpoint) == wanted), None)


def _stored(session: Session) -> "list[WatchRecord]":
    try:
        return session.client.watch_list()
    except SettingsError:
        return []
