"""The MCP request handlers. Listing tools needs only the generated table, so the slower client is loaded later."""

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
from x402_trust.payment.handover import Handover
from x402_trust.server import listing
from x402_trust.server.handovers import Handovers
from x402_trust.settings import Settings
from x402_trust.version import __version__

if TYPE_CHECKING:
    from x402_trust.core import Core
    from x402_trust.server.calls import ToolCalls

# The entry of an HTTP request's ASGI scope that names the agent whose token the request carries.
AGENT = "x402_trust.agent"
_PRELOAD_DELAY_SECONDS = 0.25


class App:
    """The server. All connections share one instance, so they also share one client and its caps."""

    def __init__(
        self, settings: Settings | SettingsError, *, sandbox: bool, over_http: bool, console_host: str
    ) -> None:
        self._settings = settings
        self._console_host = console_host
        self._console: asyncio.Task[None] | None = None
        self._sandbox = sandbox
        self._over_http = over_http
        self._fetches = sandbox or (isinstance(settings, Settings) and settings.fetch_max_usd is not None)
        self._calls: asyncio.Task[ToolCalls] | None = None
        self.handovers = Handovers()
        self.server: Server[Any] = Server(
            "x402-trust",
            version=__version__,
            instructions=listing.INSTRUCTIONS
            + listing.FETCH_INSTRUCTIONS * self._fetches
            + listing.SANDBOX_INSTRUCTIONS * sandbox,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources if over_http and self._fetches else None,
            on_list_resource_templates=self._list_templates if over_http and self._fetches else None,
            on_read_resource=self._read_resource if over_http and self._fetches else None,
        )
        self.server.add_notification_handler(
            "notifications/cancelled", mcp_types.CancelledNotificationParams, self._cancelled
        )
        self.server.add_notification_handler(
            "notifications/initialized", mcp_types.NotificationParams, self._initialized
        )

    def start(self) -> None:
        """Begin the work that does not wait for a call: sending alerts, and serving the console."""
        if isinstance(self._settings, Settings):
            if self._settings._listeners:
                self._loaded()
            if self._settings.console_password:
                self._console = asyncio.create_task(self._serve_the_console(self._settings))

    async def calls(self) -> ToolCalls:
        return await asyncio.shield(self._loaded())

    async def drain(self) -> None:
        if self._calls:
            await (await self._calls).drain()

    async def aclose(self) -> None:
        """Close the client, after the payments in flight have finished and been saved."""
        if self._console:
            self._console.cancel()
            await asyncio.wait([self._console])
        if self._calls:
            await (await self._calls).aclose()

    async def _serve_the_console(self, settings: Settings) -> None:
        async def core() -> Core:
            return calls.client().core

        calls = await self.calls()
        serving = await asyncio.to_thread(import_module, "x402_trust.console.serving")
        await serving.serve_beside_a_server(core, settings, self._console_host)

    def _loaded(self) -> asyncio.Task[ToolCalls]:
        async def load() -> ToolCalls:
            calls = await asyncio.to_thread(self._load)
            calls.start_alerts()
            return calls

        self._calls = self._calls or asyncio.create_task(load())
        return self._calls

    def _load_soon(self) -> None:
        """With a wallet, load the client while the MCP host is idle, so that the first paid call is quick."""
        if isinstance(self._settings, Settings) and (self._settings._key or self._settings._signer):
            asyncio.get_running_loop().call_later(_PRELOAD_DELAY_SECONDS, self._loaded)

    async def _initialized(self, _context: object, _params: object) -> None:
        self._load_soon()

    async def _cancelled(
        self, context: ServerRequestContext[Any], params: mcp_types.CancelledNotificationParams
    ) -> None:
        self.handovers.cancelled(context, params.request_id)

    async def _list_tools(self, _context: object, _params: object) -> mcp_types.ListToolsResult:
        self._load_soon()
        tools = [tool for tool in listing.TOOLS.values() if self._fetches or tool.name != listing.FETCH]
        return mcp_types.ListToolsResult(tools=list(map(listing.describe, tools)))

    async def _list_resources(self, _context: object, _params: object) -> mcp_types.ListResourcesResult:
        """The list is empty, because each result links to its own resource, and x402_saved lists what was bought."""
        return mcp_types.ListResourcesResult(resources=[])

    async def _list_templates(self, _context: object, _params: object) -> mcp_types.ListResourceTemplatesResult:
        """MCP hosts send this request to every server that has resources. Some treat an error as a broken server."""
        return mcp_types.ListResourceTemplatesResult(resource_templates=[])

    async def _read_resource(
        self, context: ServerRequestContext[Any], params: mcp_types.ReadResourceRequestParams
    ) -> mcp_types.ReadResourceResult:
        if found := await (await self.calls()).resource(_agent(context), params.uri):
            return mcp_types.ReadResourceResult(contents=[found])
        raise MCPError(mcp_types.INVALID_PARAMS, f"Unknown resource: {plain(params.uri, 80)}")

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult | mcp_types.InputRequiredResult:
        tool = listing.TOOLS.get(params.name)
        if tool is None:
            raise MCPError(mcp_types.INVALID_PARAMS, f"Unknown tool: {plain(params.name, 80)}")
        calls, handover = await self.calls(), Handover()
        with handover.collecting():
            result = await calls.run(tool, _agent(context), context, params)
        if handover:
            self.handovers.expect(context, handover)
        return result

    def _load(self) -> ToolCalls:
        from x402_trust.server.calls import ToolCalls

        calls = ToolCalls(self._settings, sandbox=self._sandbox, over_http=self._over_http)
        if isinstance(self._settings, Settings) and self._settings._signer and not self._sandbox:
            # The start-up line came before the signer was loaded, so it could not say this.
            problems = " ".join(calls.client().settings.problems)
            status = f"auto-pay is off. {problems}" if problems else "X402_SIGNER has loaded."
            print(f"x402-trust-mcp: {status}", file=sys.stderr, flush=True)
        # Exclude the imported modules from garbage collection. Scanning them would stall calls for 40 ms each time.
        gc.freeze()
        return calls


def _agent(context: ServerRequestContext[Any]) -> str | None:
    return context.request.scope[AGENT] if context.request else None
