"""The examination of an installation."""

import typer
from rich.table import Column, Table

from x402_trust.base.text import plain
from x402_trust.cli.exits import Exit
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, coloured, lines
from x402_trust.errors import SettingsError


def doctor(session: Session) -> None:
    """Check the set-up without paying, and say how to fix it."""
    from x402_trust.owner.doctor import examine, failed, next_step

    screen = session.screen
    with screen.waiting():
        try:
            findings = session.do(examine)
        except SettingsError as error:
            findings = [failed("settings", error)]
    healthy = all(finding.status != "fail" for finding in findings)
    if screen.as_json:
        checks = [finding._asdict() for finding in findings]
        screen.json(screen.marked({"ok": healthy, "checks": checks, "next": next_step(findings)}))
    else:
        grid = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for check, status, detail, fix in findings:
            advice = cell(f"Fix: {fix}", "bold") if fix else None
            grid.add_row(coloured(status), cell(check), lines(cell(detail), advice))
        screen.show(grid)
        # Written as one line, so that a command in it can be copied.
        screen.write(f"\nNext: {plain(next_step(findings))}\n")
    if not healthy:
        raise typer.Exit(Exit.FAILED)
