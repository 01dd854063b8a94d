"""The list of commands, and the function that runs one."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from x402_trust.cli import show_version
from x402_trust.cli.commands import (
    agents,
    budgets,
    bulk,
    config,
    console,
    discover,
    doctor,
    fetch,
    judge,
    money_out,
    oversight,
    saved,
    sellers,
    spending,
    state,
    verify,
    wallet,
    watch,
)
from x402_trust.cli.exits import Exit
from x402_trust.cli.options import Command, CommandGroup, CommonOptions, JsonFlag, MaxUsd, SandboxFlag, register
from x402_trust.cli.shell import known_wallet_keys

# Typer's own tracebacks are turned off, because they can show local variables such as the wallet key.
app = typer.Typer(cls=CommandGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _version(wanted: bool) -> None:
    if wanted:
        show_version()


@app.callback()
def _root(
    context: typer.Context,
    as_json: JsonFlag = False,
    sandbox: SandboxFlag = False,
    max_usd: MaxUsd = None,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Check an x402 endpoint, then pay it once. Try: x402-trust --sandbox preview"""
    context.obj = CommonOptions(as_json, sandbox, max_usd)


def _group(name: str, summary: str, *commands: Command, panel: str) -> None:
    group = typer.Typer(cls=CommandGroup, no_args_is_help=True)

    @group.callback(help=summary)
    def _common(
        context: typer.Context, as_json: JsonFlag = False, sandbox: SandboxFlag = False, max_usd: MaxUsd = None
    ) -> None:
        context.obj = context.obj.updated(as_json, sandbox, max_usd)

    register(group, *commands)
    app.add_typer(group, name=name, rich_help_panel=panel)


_PAID, _OWNER, _SETUP = "Buy and judge (paid)", "Stay in control", "This installation"
register(app, fetch.fetch, judge.check, judge.score, judge.history, judge.alternatives, bulk.bulk, panel=_PAID)
register(
    app,
    *(discover.search, discover.find, discover.leaderboard, discover.providers, discover.stats, discover.preview),
    panel="Look around (free)",
)
register(
    app,
    *(oversight.approvals, oversight.approve, oversight.allow, oversight.reject, oversight.freeze, oversight.unfreeze),
    *(budgets.budget, budgets.jobs, budgets.audit),
    *(
        spending.spend,
        sellers.sellers,
        sellers.claim,
        money_out.reconcile,
        oversight.decisions,
        spending.receipt,
        verify.verify,
        saved.saved,
    ),
    panel=_OWNER,
)
register(app, console.console, panel=_OWNER)
register(app, doctor.doctor, config.config, panel=_SETUP)
_group(
    "watch",
    "Follow an endpoint's changes and outages.",
    *(watch.create, watch.list_, watch.events, watch.edit, watch.renew, watch.cancel),
    panel=_PAID,
)
_group(
    "agents",
    "Give agents caps and a token each.",
    agents.add,
    agents.set_,
    agents.rotate,
    agents.list_,
    agents.remove,
    panel=_OWNER,
)
_group(
    "wallet",
    "Make a wallet, see its balance and caps, or take money out.",
    wallet.new,
    wallet.show,
    money_out.withdraw,
    panel=_SETUP,
)
_group("operators", "Let other people into the console.", console.add, console.list_, console.remove, panel=_OWNER)
_group("state", "Back up or move the ledger and all else that is stored.", state.copy, panel=_SETUP)


def _contains_wallet_key(arguments: Sequence[str]) -> bool:
    """Typer prints an argument that it does not expect, and `search` would send the wallet key to the service."""
    return any(key in "".join("".join(arguments).split()).lower() for key in known_wallet_keys(os.environ))


def run(arguments: Sequence[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if _contains_wallet_key(arguments):
        typer.echo(
            "Error: An argument holds the wallet key. It belongs only in its file or X402_PRIVATE_KEY.", err=True
        )
        sys.exit(Exit.ARGUMENTS)
    # On Windows, Typer would expand the wildcards and variables that it sees in a URL.
    app(arguments, prog_name="x402-trust", windows_expand_args=False)
