"""The command line, `x402-trust`. Its modules import the client only when a command runs, so `--help` is quick."""

import gc
import sys
from collections.abc import Sequence

from x402_trust.version import __version__

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    is_the_program = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Importing Typer and the commands takes many times as long as starting Python.
    if arguments == ["--version"]:
        show_version()
    # Nothing that is imported here is garbage, and searching it takes a tenth of a short command's time.
    if is_the_program:
        gc.disable()
    from x402_trust.cli.app import run

    if is_the_program:
        gc.freeze()
        # A workbook is hundreds of thousands of objects, which the default threshold would search again and again.
        gc.set_threshold(50_000)
        gc.enable()
    run(arguments)


def show_version() -> None:
    print(f"x402-trust {__version__}")
    sys.exit(0)
