"""The commands fetch, generate, refresh and drift. Each writes last, so a failure leaves the checkout unchanged."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from codegen import checkout
from codegen.checkout import CONTRACT, PACKAGE, Files
from codegen.contracts import Contract
from codegen.drift.changes import compare
from codegen.drift.checks import check_arguments, cross_check
from codegen.drift.report import Report, Status
from codegen.errors import BuildError, SiteError
from codegen.fetch.site import DEADLINE_SECONDS, OFFICIAL_HOST
from codegen.fetch.survey import Survey, survey
from codegen.generate.package import Plan, plan_package, render_package
from codegen.generate.tools import redundant_unlisted
from codegen.overlays import Overlay

_COMMANDS = {
    "fetch": "reduce the site to codegen/contract",
    "generate": "turn the contract and the overlay into generated/ and docs/tools.md, offline",
    "refresh": "fetch, then generate; all or nothing",
    "drift": "compare the site with the contract, and write nothing",
}


def main(argv: Sequence[str] | None = None, root: Path = checkout.ROOT) -> int:
    options = _parser().parse_args(argv)
    report = Report()
    try:
        _run(options, root, report)
    except SiteError as error:
        report = Report(Status.UNREADABLE, errors=[str(error)])
    except BuildError as error:
        report.status = Status.STOPPED
        report.errors += error.problems
    print(report.as_json() if options.format == "json" else report.as_markdown())
    return report.status.exit_code


def _parser() -> argparse.ArgumentParser:
    codes = "Exit codes: 3 drift, 4 the site could not be read, 5 the build stopped."
    parser = argparse.ArgumentParser(prog="python -m codegen", epilog=codes)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        command.add_argument("--format", choices=("markdown", "json"), default="markdown")
        if name != "generate":
            command.add_argument("--from", dest="base", metavar="URL", default=f"https://{OFFICIAL_HOST}")
            command.add_argument("--deadline", type=float, default=DEADLINE_SECONDS, help="seconds for each download")
    return parser


def _run(options: argparse.Namespace, root: Path, report: Report) -> None:
    overlay, committed = Overlay.read(root), Contract.read(root)
    if options.command == "generate":
        if not committed.manual.tools:
            raise BuildError(f"{CONTRACT} is empty; run `make fetch`")
        report.changes += cross_check(root, committed, overlay)
        _write(root, render_package(root, _plan(root, committed, overlay, report)), [PACKAGE], report)
        report.status = Status.GENERATED
        return

    found = survey(options.base, known_types(committed, overlay), options.deadline)
    if options.command == "drift":
        drift(root, committed, overlay, found, report)
        return

    _compare(root, committed, overlay, found, report)
    contract = found.contract
    _refuse_withdrawals(committed, contract)
    if options.command == "fetch":
        _write(root, contract.files(), [CONTRACT], report)
    else:
        package = render_package(root, _plan(root, contract, overlay, report))
        _write(root, contract.files() | package, [CONTRACT, PACKAGE], report)
    report.status = Status.REFRESHED if report.changes or report.written else Status.CLEAN


def known_types(committed: Contract, overlay: Overlay) -> set[str]:
    return overlay.schema_names() | committed.schemas.keys()


def drift(root: Path, committed: Contract, overlay: Overlay, found: Survey, report: Report) -> None:
    """Report how the site differs from the committed contract, and what would stop a refresh."""
    _compare(root, committed, overlay, found, report)
    try:
        _refuse_withdrawals(committed, found.contract)
        _plan(root, found.contract, overlay, report)
    except BuildError as error:
        report.errors += error.problems
    report.status = Status.DRIFT if report.changes or report.errors else Status.CLEAN


def _compare(root: Path, committed: Contract, overlay: Overlay, found: Survey, report: Report) -> None:
    found.contract.manual.keep_order_of(committed.manual)
    report.notes += found.notes
    report.changes += [*compare(committed, found.contract, overlay), *cross_check(root, found.contract, overlay)]


def _refuse_withdrawals(committed: Contract, contract: Contract) -> None:
    """Stop if the site no longer has a file that the contract has.

    Such a site is more often broken than changed on purpose, so only a person may drop a file from the contract.
    """
    gone = [f"schemas/{name}.json" for name in sorted(committed.schemas.keys() - contract.schemas.keys())]
    gone += ["keys.json"] if committed.keys and not contract.keys else []
    if gone:
        advice = "the site no longer publishes this. If that is meant, delete the file and refresh again"
        raise BuildError(*(f"{(CONTRACT / name).as_posix()}: {advice}" for name in gone))


def _plan(root: Path, contract: Contract, overlay: Overlay, report: Report) -> Plan:
    plan = plan_package(root, contract, overlay)
    report.notes += [*plan.models.notes, *redundant_unlisted(contract, overlay)]
    report.changes += check_arguments(contract, plan.tools)
    return plan


def _write(root: Path, files: Files, owned: list[Path], report: Report) -> None:
    report.written = [path.as_posix() for path in checkout.write(root, files, owned)]
