"""The yardstick: the least that an MCP server on the low-level SDK can be. Its one tool forwards a URL's body."""

import asyncio
import sys
from functools import cache

import mcp_types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


@cache
def http():
    import httpx

    return httpx.AsyncClient(trust_env=False)


async def list_tools(_context, _params):
    return mcp_types.ListToolsResult(tools=[mcp_types.Tool(name="forward", input_schema={"type": "object"})])


async def call_tool(_context, _params):
    reply = await http().get(sys.argv[1])
    return mcp_types.CallToolResult(content=[mcp_types.TextContent(type="text", text=reply.text)])


async def main():
    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


asyncio.run(main())
