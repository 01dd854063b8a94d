"""What real hosts send and expect, tried on every tool in the table."""

import json
import subprocess

import jsonschema
import pytest

from tests.support.host import SERVER, payload
from tests.support.stage import Hold, Response, url
from x402_trust import __version__
from x402_trust.sandbox.watches import SandboxWatches

pytestmark = pytest.mark.slow

RICH = {"max_usd": "1", "max_total_usd": "50", "cache_seconds": 0}
KNOWN = {
    "watch_id": "w1",
    "secret": SandboxWatches.secret_of("w1"),
    "query": "weather",
    "network": "base",
    "since": "1",
}
KNOWN |= {"watch_since": "1", "amount": "5000", "pointer": "/results", "verdict": "avoid"}


def example(name, schema):
    if schema["type"] == "array":
        return [example(name, schema["items"])]
    usual = {"string": url(1), "integer": schema.get("minimum", 1), "number": 1.5, "boolean": False}
    return schema["enum"][0] if "enum" in schema else KNOWN.get(name, usual[schema["type"]])


def arguments_for(tool, *, optional=False):
    schema = tool["inputSchema"]
    names = [name for name in schema["properties"] if optional or name in [*schema.get("required", ()), "secret"]]
    return {
        name: example(name, schema["properties"][name])
        for name in names
        if name not in ("payment", "idempotency_key", "quote")
    }


def sent_for(stage, host, tool, arguments):
    stage.seen.clear()
    result = host.result(tool["name"], **arguments)
    assert not result["isError"], (tool["name"], result)
    return [(seen.method, seen.target, seen.json) for seen in stage.requests]


def test_unset_arguments_are_omitted_however_they_are_spelt(stage, serve):
    host = serve(**RICH)
    for tool in host.tools():
        given = arguments_for(tool)
        expected = sent_for(stage, host, tool, given)
        for unset in (None, "", "null"):
            padded = dict.fromkeys(tool["inputSchema"]["properties"], unset) | given

            assert sent_for(stage, host, tool, padded) == expected


def test_numbers_switches_and_lists_are_understood_as_text(stage, serve):
    host = serve(**RICH)
    host.call("x402_trust_bulk", resources=[url(1)])
    for tool in host.tools():
        given = arguments_for(tool, optional=True)
        as_text = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
        unwrapped = {name: v[0] if isinstance(v, list) and "_url" not in name else v for name, v in given.items()}

        expected = sent_for(stage, host, tool, given)

        assert sent_for(stage, host, tool, as_text) == sent_for(stage, host, tool, unwrapped) == expected


def test_a_misspelt_or_missing_argument_is_refused_before_paying(stage, serve):
    host = serve(**RICH)
    for tool in host.tools():
        misspelt = host.call(tool["name"], **arguments_for(tool), dayz=7)

        assert (misspelt["reason"], "'dayz'" in misspelt["error"]) == ("invalid_arguments", True)
        for name in tool["inputSchema"].get("required", ()):
            assert name in host.call(tool["name"], **arguments_for(tool) | {name: None})["error"]
    assert stage.seen == []


@pytest.mark.parametrize(
    ("settings", "reply"),
    [(RICH, None), ({"private_key": None}, None), (RICH | {"max_result_bytes": 2000}, None), (RICH, Response(500, {}))],
    ids=["answers", "quotes", "summaries", "errors"],
)
def test_every_result_fits_its_output_schema_and_its_limit(stage, serve, settings, reply):
    stage.on_request = reply and (lambda *_: reply)
    host = serve(**settings)
    for tool in host.tools():
        result = host.result(tool["name"], **arguments_for(tool))

        assert len(result["content"][0]["text"].encode()) <= settings.get("max_result_bytes", 32_000)
        if result["isError"]:
            assert reply
            assert "structuredContent" not in result
        else:
            jsonschema.validate(payload(result), tool["outputSchema"])


def test_an_unknown_tool_is_a_protocol_error(serve):
    assert serve().start("x402_nothing").result(60)["error"]["code"] == -32602


def test_starting_and_listing_touch_neither_the_network_nor_the_disk(stage, serve):
    stage.on_request = stage.on_rpc = Hold()

    assert serve(keys=f"{stage.url}/keys.json").tools()

    assert stage.seen == []
    assert not stage.state_dir.exists()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_stdout_is_only_json_rpc_and_no_secret_is_logged(stage, serve, tmp_path, encoding):
    (tmp_path / "sitecustomize.py").write_text("import logging; logging.basicConfig(level=logging.DEBUG)")
    env = {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": encoding, "PYTHONUTF8": "0", "LC_ALL": "C"}
    host = serve(env=env, base_rpc_url=f"{stage.url.replace('//', '//me:rpc-secret@')}/rpc", **RICH)

    found = host.call("x402_search", query="天気 ☂")
    watch = host.call("x402_watch_create", endpoint=url(1))["result"]
    host.call("x402_watch_events", watch_id=watch["watch_id"], secret=watch["secret"])
    host.close()

    assert found["query"] == "天気 ☂"
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in host.lines)
    assert "DEBUG" in host.stderr
    for secret in (stage.private_key, watch["secret"], "rpc-secret", stage.payments[0]["payload"]["signature"]):
        assert secret not in host.stderr


def test_a_malformed_key_turns_auto_pay_off_and_is_never_repeated(stage, serve):
    key = stage.private_key[:-1]
    host = serve(private_key=key)

    quote = host.call("x402_trust_score", resource=url(1))

    assert (quote["paid"], "X402_PRIVATE_KEY" in quote["hint"]) == (False, True)
    assert host.call("x402_ecosystem_stats")["schemaType"] == "stats"
    assert "auto-pay is off" in host.stderr
    assert key[:20] not in host.stderr + json.dumps([quote, host.call("x402_spend")]) + repr(stage.settings())


def test_a_bad_api_base_is_explained_in_every_result(serve):
    host = serve(api_base="http://example.com")

    assert host.tools()
    assert "X402_TRUST_API_BASE" in host.call("x402_ecosystem_stats")["error"]


def test_one_start_up_line_names_the_wallet_and_the_caps(stage, serve):
    (line,) = serve(max_usd="$0.10", max_daily_usd="2").stderr.splitlines()

    assert f"auto-pay is on for {stage.address}" in line
    assert "$0.10 a call, $1.00 in all, 1000 calls, $2.00 a day" in line


@pytest.mark.parametrize(
    ("option", "status", "says"), [("--version", 0, __version__), ("--help", 0, "--sandbox"), ("--port=1", 2, "--http")]
)
def test_options(option, status, says):
    done = subprocess.run([*SERVER, option], capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)

    assert (done.returncode, says in done.stdout + done.stderr) == (status, True)
