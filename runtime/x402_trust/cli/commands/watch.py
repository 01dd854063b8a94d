"""The `watch` commands. A watch's secret is stored when the watch is made, so nobody has to see it or type it."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from x402_trust.cli import files
from x402_trust.cli.commands import watch_events
from x402_trust.cli.commands.watch_many import create_many, planned_for, show_price
from x402_trust.cli.options import IdempotencyKey, Yes
from x402_trust.cli.session import Session
from x402_trust.cli.sheets.sources import Column, Sheet, SkipInvalid, invalid_arguments, is_url, read
from x402_trust.cli.views import watches as views
from x402_trust.cli.views.cells import facts, number
from x402_trust.errors import ArgumentError, SettingsError
from x402_trust_api.operations import OPERATIONS

if TYPE_CHECKING:
    from x402_trust import WatchRecord

_EVENTS = next(p.schema["items"]["enum"] for p in OPERATIONS["x402_watch_create"].parameters if p.name == "events")
_LIST_ENDINGS = (".xlsx", ".csv", ".tsv", ".txt")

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
    sources: Annotated[
        list[str], typer.Argument(metavar="URL|FILE", help="One URL, or a list as `bulk` takes it; - is stdin.")
    ],
    event: Events = None,
    sensitivity: Sensitivity = None,
    webhook: Webhooks = None,
    slack: Slack = None,
    show_secret: Annotated[bool, typer.Option("--show-secret", help="Print the secret, which signs webhooks.")] = False,
    idempotency_key: IdempotencyKey = None,
    sheet: Sheet = None,
    column: Column = None,
    skip_invalid: SkipInvalid = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the price.")] = False,
    yes: Yes = False,
) -> None:
    """Watch endpoints for 30 days, each at {x402_watch_create}

    With a list, the price is shown first, endpoints that have a live watch are skipped, and --max-usd caps the total.

    With one URL that already has a live watch, the command asks for confirmation if it runs in a terminal.
    """
    choices, url = _choices(event, sensitivity, webhook, slack), sources[0]
    if len(sources) > 1 or _names_a_list(url):
        if idempotency_key is not None:
            raise invalid_arguments(
                "--idempotency-key is for one URL.", "Omit it: a repeat skips what is already watched."
            )
        urls = read(session.screen, sources, sheet, column, skip_invalid=skip_invalid).urls
        planned = planned_for(urls, choices, session.client.watch_list())
        if dry_run:
            show_price(session, planned)
        else:
            create_many(session, planned, choices, yes=yes, show_secret=show_secret)
    elif dry_run:
        # A single URL is bought even if it already has a watch, so the existing watches are not passed in.
        show_price(session, planned_for([url.strip()], choices, []))
    else:
        _create_one(session, url, choices, idempotency_key, yes=yes, show_secret=show_secret)


def _names_a_list(source: str) -> bool:
    """Whether the argument names a file or stdin. Anything else is treated as a URL, and fails as a bad URL."""
    if is_url(source):
        return False
    return source == files.STANDARD_STREAM or source.lower().endswith(_LIST_ENDINGS) or os.path.lexists(source)


def _create_one(
    session: Session, url: str, choices: dict[str, Any], idempotency_key: str | None, *, yes: bool, show_secret: bool
) -> None:
    if session.screen.interactive and not yes and (live := _live_watch(session, url)):
        left = "" if live.days_left is None else f", with {number(live.days_left)} days left"
        session.screen.note(f"Watch {live.watch_id} already follows this endpoint{left}. `watch renew` extends it.", "")
        session.confirm("Pay for a second watch?")
    result = session.call(lambda client: client.watch_create(endpoint=url, idempotency_key=idempotency_key, **choices))
    session.present(result, views.watch, spends=True)
    if session.screen.as_json:
        return
    stored = any(record.watch_id == result.data.watch_id for record in _stored(session))
    if show_secret or not stored:
        session.screen.show(facts(("Secret", result.data.secret)))
    if not stored:
        session.screen.warn(views.KEEP_THE_SECRET)
    session.screen.note(
        f"To read its events: x402-trust {'--sandbox ' * session.sandbox}watch events {result.data.watch_id}"
    )


def list_(
    session: Session,
    expiring: Annotated[
        bool, typer.Option("--expiring", help=f"Only the live ones with at most {views.SOON_DAYS} days left.")
    ] = False,
) -> None:
    """List the watches stored here, and which expire soon."""
    records, screen = session.client.watch_list(), session.screen
    records = list(filter(views.expires_soon, records)) if expiring else records
    if screen.as_json:
        screen.json(screen.marked({"watches": [record.to_json() for record in records]}))
    else:
        screen.show(views.listing(records, "No watch expires soon." if expiring else "No watches are stored here."))
    if session.sandbox:
        screen.note("The sandbox forgets its watches after each command, but the other watch commands take any id.")


def events(
    session: Session,
    watch_id: Annotated[str | None, typer.Argument(metavar="ID", help="As `watch list` shows it.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Of all the stored watches that have not expired.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Only those not read yet.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print unread events as they come.")] = False,
    interval: Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Between polls.")] = 60,
    since: Cursor = None,
    watch_since: Cursor = None,
    secret: Secret = None,
) -> None:
    """Read what a watch has seen, or all of them."""
    if every == (watch_id is not None):
        raise invalid_arguments("Give either a watch's ID or --all.", "`x402-trust watch list` shows the IDs.")
    if watch_id is None:
        if since or watch_since or secret:
            raise invalid_arguments(
                "--since, --watch-since and --secret belong to one watch.", "Omit them, or give its ID."
            )
        if follow:
            watch_events.follow_all(session, interval)
        else:
            watch_events.read_all(session, new=new)
        return
    if follow and (since or watch_since):
        raise ArgumentError("invalid_arguments", "--follow keeps its own cursors.", "Omit --since and --watch-since.")
    secret = _secret(session, watch_id, secret)
    if follow:
        watch_events.follow(session, watch_id, secret, interval)
    session.call_and_present(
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
    session.call_and_present(lambda client: client.watch_edit(watch_id=watch_id, secret=secret, **choices), views.watch)


def renew(session: Session, watch_id: WatchId, idempotency_key: IdempotencyKey = None) -> None:
    """Add 30 days to a watch. {x402_watch_renew}"""
    session.call_and_present(
        lambda client: client.watch_renew(watch_id=watch_id, idempotency_key=idempotency_key),
        views.renewal,
        spends=True,
    )


def cancel(session: Session, watch_id: WatchId, secret: Secret = None) -> None:
    """Stop a watch early. Its events stay readable until it expires."""
    secret = _secret(session, watch_id, secret)
    session.call_and_present(
        lambda client: client.watch_cancel(watch_id=watch_id, secret=secret),
        lambda data: views.watch(data.model_copy(update={"watch_id": watch_id, "status": data.status or "cancelled"})),
    )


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
        from x402_trust.sandbox.watches import SandboxWatches

        return SandboxWatches.secret_of(watch_id.strip())
    return given


def _live_watch(session: Session, url: str) -> "WatchRecord | None":
    from x402_trust.planner.watches import live_watches
    from x402_trust.verification.subject import endpoint_of

    return live_watches(_stored(session)).get(endpoint_of(url.strip()) or "")


def _stored(session: Session) -> "list[WatchRecord]":
    try:
        return session.client.watch_list()
    except SettingsError:
        return []
