"""The command line, `x402-trust`. Its modules import the client only when a command runs, so `--help` is quick."""

from x402_trust.cli.app import main

__all__ = ["main"]
