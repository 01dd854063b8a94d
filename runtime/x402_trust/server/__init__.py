"""The MCP server, `x402-trust-mcp`."""

from x402_trust.base.installation import require_full_package
from x402_trust.server.launch import main

__all__ = ["main"]

require_full_package("The MCP server")
