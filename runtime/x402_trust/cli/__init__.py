"""The command line, `x402-trust`. Its modules import the client only when a command runs, so `--help` is quick."""

import sys
from collections.abc import Sequence

from x402_trust.version import __version__

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Importing Typer and the commands takes many times as long as starting Python.
    if arguments == ["--version"]:
        show_version()
    from x402_trust.cli.app import run

    run(arguments)


def show_version() -> None:
    print(f"x402-trust {__version__}")
    sys.exit(0)
