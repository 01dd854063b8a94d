"""The options that every command takes, before or after its name."""

import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from x402_trust.base import parsers
from x402_trust.base.money import dollars
from x402_trust.cli.ending import reported
from x402_trust.cli.screen import Screen
from x402_trust.cli.session import Session
from x402_trust.errors import read_argument
from x402_trust.settings import Settings
from x402_trust_api.operations import OPERATIONS

T = TypeVar("T")
Command = Callable[Concatenate[Session, ...], None]


def parsed_by(read: Callable[[str], T]) -> Callable[[str], T]:
    """Make a parser for Typer whose error does not repeat the bad value, since that could be a secret."""

    def parse(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise typer.BadParameter(f"it {error}") from None

    return parse


def _readable_cap(value: str | None) -> str | None:
    if value is not None and Settings(max_usd=value).problems:
        raise typer.BadParameter("write dollars with a point and no comma or sign, such as 0.10")
    return value


_PRICES = {name: dollars(operation.routes[0].price) for name, operation in OPERATIONS.items()}
_PANEL = "Common options"
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON for scripts.", rich_help_panel=_PANEL)]
SandboxFlag = Annotated[
    bool,
    typer.Option("--sandbox", help="Invented data and play money: no wallet, no network.", rich_help_panel=_PANEL),
]
MaxUsd = Annotated[
    str | None,
    typer.Option(
        metavar="USD",
        callback=_readable_cap,
        help="The most that the trust service may be paid, in place of X402_MAX_USD. For fetch: the most that the "
        f"seller may be paid, in place of X402_FETCH_MAX_USD; a report may cost {_PRICES['x402_trust_score']} on top.",
        rich_help_panel=_PANEL,
    ),
]
Url = Annotated[str, typer.Argument(metavar="URL", help="The endpoint's URL.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Buy again even if a recent answer is saved.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before paying.")]
IdempotencyKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="A repeat with the same idempotency key gets the same answer, free.")
]
Limit = Annotated[int | None, typer.Option(metavar="N", help="How many to show.")]
Offset = Annotated[int | None, typer.Option(metavar="N", help="How many to skip.")]
Since = Annotated[
    int | None,
    typer.Option(metavar="DATE", parser=parsed_by(parsers.start_of_period), help="The first day or moment, in UTC."),
]
Until = Annotated[
    int | None, typer.Option(metavar="DATE", parser=parsed_by(parsers.end_of_period), help="The last one.")
]


@dataclass(frozen=True)
class CommonOptions:
    as_json: bool
    sandbox: bool
    max_usd: str | None

    def updated(self, as_json: bool, sandbox: bool, max_usd: str | None) -> "CommonOptions":
        return CommonOptions(self.as_json or as_json, self.sandbox or sandbox, max_usd or self.max_usd)


class _FlagsWithoutMetavar:
    """Remove the `<bool>` that Typer's help shows beside a flag, which suggests that the flag takes a value.

    Doing it here also covers the --help flag, which Typer adds by itself.
    """

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        return parameters


class CommandGroup(_FlagsWithoutMetavar, TyperGroup):
    pass


class _Command(_FlagsWithoutMetavar, TyperCommand):
    pass


def register(app: typer.Typer, *commands: Command, panel: str | None = None) -> None:
    """Add commands to `app`. In a command's docstring, a tool's name in braces is replaced with the tool's price."""
    for command in commands:
        summary = (inspect.getdoc(command) or "").format_map(_PRICES)
        name = command.__name__.rstrip("_")
        app.command(name, cls=_Command, help=summary, rich_help_panel=panel)(_with_session(command))


def _with_session(command: Command) -> Callable[..., None]:
    """Wrap a command for Typer. The wrapper takes the common options, and builds the command's session from them."""

    def run(
        *,
        context: typer.Context,
        as_json: JsonFlag = False,
        sandbox: SandboxFlag = False,
        max_usd: MaxUsd = None,
        **arguments: Any,
    ) -> None:
        common: CommonOptions = context.obj.updated(as_json, sandbox, max_usd)
        screen = Screen(sys.stdout, as_json=common.as_json, sandbox=common.sandbox)
        session = Session(screen, common.max_usd)
        with redirect_stdout(sys.stderr), reported(session), session:
            command(session, **arguments)

    _, *own = inspect.signature(command).parameters.values()
    *shared, _ = inspect.signature(run).parameters.values()
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    return run


HourlyCap = Annotated[str | None, typer.Option(metavar="USD", help="The most in 60 minutes; `none` removes it.")]
DailyCap = Annotated[str | None, typer.Option(metavar="USD", help="The most in 24 hours; `none` removes it.")]
MonthlyCap = Annotated[str | None, typer.Option(metavar="USD", help="The most in a calendar month (UTC), or `none`.")]


def caps_given(hourly: str | None, daily: str | None, monthly: str | None) -> dict[str, Any]:
    """The caps that were given, in USDC units, by period. A cap that is to be removed is None."""
    return {
        period: None if text.strip().lower() == "none" else read_argument(f"--{period}-usd", parsers.units, text)
        for period, text in {"hourly": hourly, "daily": daily, "monthly": monthly}.items()
        if text is not None
    }
