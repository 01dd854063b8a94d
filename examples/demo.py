"""Drive the MCP server with a real MCP client, and then read a stream with the library.

Both run on the sandbox, so no wallet or network is used.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters

from x402_trust import AsyncClient

SERVER = StdioServerParameters(command=sys.executable, args=["-m", "x402_trust.server", "--sandbox"])
STORY = "https://stream.example.com/v1/story"


async def use_the_tools() -> None:
    async with Client(SERVER) as client:

        async def call(tool: str, **arguments: object) -> Any:
            print(f"\n> {tool}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})")
            return (await client.call_tool(tool, arguments)).structured_content

        found = await call("x402_semantic_search", query="weather forecast", limit=3)
        for match in found["matches"]:
            print(f"  {match['grade']}  {match['score']:5}  {match['resource']}")

        best = found["matches"][0]["resource"]
        scored = await call("x402_trust_score", resource=best)
        report, payment, proof = scored["result"], scored["payment"], scored["verification"]
        print(f"  verdict   {report['recommendation']} (score {report['score']}, grade {report['grade']})")
        print(f"  paid      ${payment['amountUsd']}, {payment['state']} in {payment['transaction'][:18]}...")
        print(f"  verified  {proof['verified']}, signed by {proof['keyId']}")

        bought = await call("x402_fetch", url=f"{best}?city=Oslo")
        print(f"  decision  {bought['decision']['decision']}, on the report above")
        print(f"  paid      ${bought['priceUsd']} to {bought['payment']['payTo']}")
        print(f"  goods     {bought['body']}")

        denied = await call("x402_fetch", url="https://news.example.com/v1/headlines")
        print(f"  refused   {denied['detail']}")

        refused = await call("x402_watch_create", endpoint=best)
        print(f"  refused   {refused['detail']}\n            {refused['hint']}")

        spend = await call("x402_spend")
        print(f"  spent     ${spend['spentUsd']} of play money; ${spend['room']['totalUsd']} is left under the cap")


async def read_a_stream() -> None:
    print(f"\n> client.stream({STORY!r})")
    async with AsyncClient.sandbox() as client, client.stream(STORY) as answer:
        print("  streamed  ", end="")
        async for line in answer.iter_lines():
            if line.startswith("data: "):
                print(json.loads(line.removeprefix("data: "))["text"], end="", flush=True)
        assert answer.payment is not None
        print(f"\n  paid      ${answer.payment.amount_usd}, and saved as answer {answer.result.saved_id}")


if __name__ == "__main__":
    asyncio.run(use_the_tools())
    asyncio.run(read_a_stream())
