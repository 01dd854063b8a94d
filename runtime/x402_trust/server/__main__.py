"""Lets `python -m x402_trust.server` start the MCP server."""

from x402_trust.server import main

main()
