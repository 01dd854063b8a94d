"""Lets `python -m x402_trust.server` start the MCP server."""

import sys

from x402_trust.server import main

# `python -m` puts the working directory first on the path. An MCP host starts us in whichever project is open, and a
# file there must not be imported in place of the signer.
if not sys.flags.safe_path:
    del sys.path[0]
main()
