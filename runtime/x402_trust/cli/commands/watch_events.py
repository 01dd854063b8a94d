"""The longer forms of `watch events`: reading the events of all watches, and polling for new events."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer

from x402_trust.cli.exits import Exit
from x402_trust.cli.session import Session
from x402_trust.cli.sheets.sources import invalid_arguments
from x402_trust.cli.views import money
from x402_trust.cli.views import watches as views
from x402_trust.errors import ServiceError, SettingsError, X402TrustError

if TYPE_CHECKING:
    from x402_trust import Result, WatchRecord
    from x402_trust_api import models

_NONE_TO_READ = "No watch that can still be read is stored here."


def read_all(session: Session, *, new: bool) -> None:
    """Show the events of every watch. If one watch cannot be read, the others are still shown."""
    from x402_trust.client.shapes import answer_json
    from x402_trust.service.decoding import failed

    screen, errors = session.screen, []
    answers: list[tuple[WatchRecord, Result[models.WatchEvents]]] = []
    records = _readable(session)
    try:
        for record in records:
            try:
                with screen.waiting():
                    answers.append((record, session.client.watch_events(watch_id=record.watch_id, new_only=new)))
            except X402TrustError as error:
                screen.warn(f"Watch {record.watch_id} was not read. {error}")
                errors.append(_watch_fields(record) | error.to_json())
                if not _concerns_one_watch(error):
                    break
    finally:
        # Events that were fetched are now marked as read, so they must be shown even after Ctrl-C.
        screen.warn(*dict.fromkeys(warning for _, result in answers for warning in result.warnings))
        unread = records[len(answers) + len(errors) :]
        if unread:
            screen.warn(f"That leaves {len(unread):,} more unread.")
        document = {
            "watches": [
                _watch_fields(record) | {"result": answer_json(result, spends=False)} for record, result in answers
            ],
            "failed": errors,
            "notTried": list(map(_watch_fields, unread)),
        }
        unproven = any(failed(result.verification) for _, result in answers)
        happened = views.all_events([(record, result.data) for record, result in answers])
        session.report(document, money.UNVERIFIED if unproven else "", happened if records else _NONE_TO_READ)
    if errors:
        raise typer.Exit(Exit.INCOMPLETE)


def follow(session: Session, watch_id: str, secret: str | None, interval: int) -> None:
    _poll(session, interval, lambda: _print_new(session, watch_id, secret))


def follow_all(session: Session, interval: int) -> None:
    """Poll every watch. The list is read again for each poll, so that watches made in the meantime are included."""
    given_up: set[str] = set()

    def read_each() -> None:
        for record in _readable(session):
            try:
                if record.watch_id not in given_up:
                    _print_new(session, record.watch_id, None, record)
            except X402TrustError as error:
                if not _concerns_one_watch(error):
                    raise
                session.screen.warn(f"Watch {record.watch_id} was not read. {error}")
                given_up.update([record.watch_id] if _is_final(error) else [])

    if not _readable(session):
        raise invalid_arguments(_NONE_TO_READ, "Make one with `x402-trust watch create`.")
    _poll(session, interval, read_each)


def _poll(session: Session, interval: int, read: Callable[[], None]) -> None:
    screen = session.screen
    screen.json_lines = True
    screen.note(f"Polling every {interval} s. Ctrl-C stops.")
    if session.settings.verify == "warn":
        screen.warn("X402_TRUST_VERIFY is warn, so events with a bad signature are shown too.")
    while True:
        pause = interval
        try:
            read()
        except ServiceError as error:
            if _is_final(error):
                raise
            pause = max(interval, min(error.retry_after or 0, 3600))
            screen.warn(f"{error.message} Trying again in {pause} s.")
        time.sleep(pause)


def _print_new(session: Session, watch_id: str, secret: str | None, named: "WatchRecord | None" = None) -> None:
    screen = session.screen
    for event in session.client.new_events(watch_id=watch_id, secret=secret):
        if screen.as_json:
            watch_fields = _watch_fields(named) if named else {}
            screen.json(screen.marked(event.model_dump(by_alias=True, exclude_unset=True) | watch_fields))
        else:
            screen.show(views.event(event, named))


def _readable(session: Session) -> "list[WatchRecord]":
    """A cancelled watch can be read until it would have expired."""
    return [record for record in session.client.watch_list() if record.days_left != 0]


def _watch_fields(record: "WatchRecord") -> dict[str, Any]:
    return {"watchId": record.watch_id, "endpoint": record.endpoint}


def _is_final(error: X402TrustError) -> bool:
    return bool(error.status and 300 <= error.status < 500 and error.status not in (408, 429))


def _concerns_one_watch(error: X402TrustError) -> bool:
    """Whether the other watches can still be read after this error.

    They cannot if the service is unreachable or asks us to wait, or if our state cannot be read.
    """
    if isinstance(error, ServiceError):
        return error.status not in (None, 429) and error.retry_after is None
    return not isinstance(error, SettingsError)
