"""The MCP server, `x402-trust-mcp`."""

from x402_trust.server.launch import main

__all__ = ["main"]
