"""The `doctor` command, which checks an installation."""

from typing import Annotated

import typer

from x402_trust.base.text import plain
from x402_trust.cli.exits import Exit
from x402_trust.cli.session import Session
from x402_trust.cli.views import doctor as views
from x402_trust.errors import SettingsError


def doctor(
    session: Session,
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Send a test to each URL in X402_NOTIFY_URL.")
    ] = False,
) -> None:
    """Check the set-up without paying, and say how to fix it."""
    from x402_trust.owner.doctor import examine, failed, is_healthy, next_step

    screen = session.screen
    with screen.waiting():
        try:
            findings = session.do(examine, test_alert=test_alert)
        except SettingsError as error:
            findings = [failed("settings", error)]
    healthy = is_healthy(findings)
    if screen.as_json:
        checks = [finding._asdict() for finding in findings]
        screen.json(screen.marked({"ok": healthy, "checks": checks, "next": next_step(findings)}))
    else:
        screen.show(views.findings(findings))
        # This line is not wrapped, so that a command in it can be copied.
        screen.write(f"\nNext: {plain(next_step(findings))}\n")
    if not healthy:
        raise typer.Exit(Exit.FAILED)
