"""The MCP Inspector's command line, given the same entry as a host would be."""

import json

import pytest

from tests.interop.programs import run
from tests.support.host import payload
from tests.support.stage import url
from x402_trust.server.listing import TOOLS

pytestmark = pytest.mark.interop


@pytest.fixture(params=["legacy", "modern"])
def inspect(request, entry, tmp_path):
    config = tmp_path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"ours": entry(fetch_max_usd="0.05")}}))
    options = ["--cli", "--config", config, "--server", "ours", "--protocol-era", request.param, "--stored-auth-only"]

    def call(method, *arguments):
        done = run("mcp-inspector", *options, "--method", method, *arguments, home=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout), done.stderr

    return call


def test_it_lists_every_tool_and_finds_the_schemas_portable(inspect):
    listing, remarks = inspect("tools/list", "--strict")

    assert [tool["name"] for tool in listing["tools"]] == list(TOOLS)
    # Warnings leave the exit code at 0. Only the two start-up notices are expected.
    notices = ("x402-trust-mcp ", "[mcp-inspector] ")
    assert [line for line in remarks.splitlines() if line and not line.startswith(notices)] == []


def test_it_buys_a_verified_answer(stage, inspect):
    arguments = ("--tool-arg", f"resource={url(1)}", "days=7")

    result, _ = inspect("tools/call", "--tool-name", "x402_endpoint_history", *arguments)

    answer, (authorization,) = payload(result), stage.authorizations
    assert (answer["paid"], answer["verification"]["verified"]) == (True, True)
    assert answer["payment"]["nonce"] == authorization["nonce"]
    assert stage.requests[-1].json == {"resource": url(1), "days": 7}
