"""The bundle's entry point. The package is in the same directory, so the MCP host installs only its dependencies."""

from x402_trust.server import main

main()
