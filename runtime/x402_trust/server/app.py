"""The protocol's handlers. Listing tools needs only the table; the client is loaded by the first call."""

from __future__ import annotations

import asyncio
import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import mcp_types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from x402_trust.base.text import plain
from x402_trust.errors import SettingsError
from x402_trust.server import listing
from x402_trust.settings import Settings
from x402_trust.version import __version__

if TYPE_CHECKING:
    from x402_trust.server.calls import Calls


class App:
    """All connections share one of these, and so one client with its caps."""

    def __init__(self, settings: Settings | SettingsError, *, sandbox: bool) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._calls: Calls | None = None
        self._modules_frozen = 0
        self.server: Server[Any] = Server(
            "x402-trust",
            version=__version__,
            instructions=listing.INSTRUCTIONS + (listing.SANDBOX_INSTRUCTIONS if sandbox else ""),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def aclose(self) -> None:
        """Payments in flight finish and are saved first."""
        if self._calls:
            await self._calls.aclose()

    async def _list_tools(self, _context: object, _params: object) -> mcp_types.ListToolsResult:
        return mcp_types.ListToolsResult(tools=[listing.describe(tool) for tool in listing.TOOLS.values()])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult:
        tool = listing.TOOLS.get(params.name)
        if tool is None:
            raise MCPError(mcp_types.INVALID_PARAMS, f"Unknown tool: {plain(params.name, 80)}")
        if self._calls is None:
            await asyncio.to_thread(self._import)
        if self._calls is None:
            from x402_trust.server.calls import Calls

            self._calls = Calls(self._settings, sandbox=self._sandbox)
        result = await self._calls.run(tool, params.arguments or {}, params.meta or {}, context.session.report_progress)
        if self._modules_frozen != len(sys.modules):
            # Searching what a call has imported for garbage would stall other calls for 40 ms at each full collection.
            self._modules_frozen = len(sys.modules)
            gc.freeze()
        return result

    def _import(self) -> None:
        import_module("x402_trust.server.calls")
        if self._sandbox:
            import_module("x402_trust.sandbox.wiring")
