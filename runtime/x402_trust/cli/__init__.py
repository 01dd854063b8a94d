"""The command line, `x402-trust`. Its modules import the client only when a command runs, so `--help` is quick."""

import gc
import sys
from collections.abc import Sequence

from x402_trust.base.installation import require_full_package
from x402_trust.version import __version__

__all__ = ["main"]

require_full_package("The command line")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. Without `arguments` it is the whole program, so it may tune the garbage collector."""
    is_the_program = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Answer `--version` first, because importing Typer and the commands takes many times as long as starting Python.
    if arguments == ["--version"]:
        show_version()
    # These imports create no garbage, and the collector would spend a tenth of a short command's time looking for some.
    if is_the_program:
        gc.disable()
    from x402_trust.cli.app import run

    if is_the_program:
        gc.freeze()
        # A workbook has hundreds of thousands of objects. At its default threshold, the collector would keep
        # searching them.
        gc.set_threshold(50_000)
        gc.enable()
    run(arguments)


def show_version() -> None:
    print(f"x402-trust {__version__}")
    sys.exit(0)
