"""What a model or a host adds to a call without meaning it changes nothing."""

import json

import pytest

from tests.support.host import Host
from tests.support.stage import Stage, url
from x402_trust.sandbox.watches import SandboxWatches

WATCH = {"watch_id": "w1", "secret": SandboxWatches.secret_of("w1")}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("filler")) as stage:
        yield stage


@pytest.fixture(scope="module")
def host(stage):
    with Host(stage.env(max_usd="1", max_total_usd="50", cache_seconds=0)) as host:
        yield host


@pytest.fixture
def sent(stage, host):
    def call(tool, **arguments):
        result = host.result(tool, **arguments)
        assert not result["isError"], result
        return stage.requests[-1].target, stage.requests[-1].json

    return call


@pytest.mark.slow
@pytest.mark.parametrize("events", [[], "[]", ["null"]])
def test_beside_empty_events_every_empty_list_is_filler(sent, events):
    _, body = sent("x402_watch_edit", **WATCH, liveness_sensitivity_n=4, events=events, webhook_url=[], slack_url="[]")

    assert body == {"liveness_sensitivity_n": 4}


def test_a_watch_made_with_empty_lists_has_all_events(sent):
    assert sent("x402_watch_create", endpoint=url(1), events=[], webhook_url=[])[1] == {"endpoint": url(1)}


def test_an_empty_list_alone_clears_and_the_result_says_so(stage, host):
    result = host.result("x402_watch_edit", **WATCH, webhook_url=[])

    assert stage.requests[-1].json == {"delivery": {"webhook_url": []}}
    assert "cleared webhook_url." in json.loads(result["content"][1]["text"])["warnings"][0]


@pytest.mark.parametrize("filler", [["null"], [""], [None], '["null"]', {}], ids=json.dumps)
def test_a_list_of_nothing_is_omitted_and_clears_nothing(sent, filler):
    assert sent("x402_watch_edit", **WATCH, events=["delisting"], webhook_url=filler)[1] == {"events": ["delisting"]}


@pytest.mark.parametrize("zero", [0, 0.0, "0"], ids=repr)
def test_zero_is_omitted_only_where_it_is_not_a_valid_value(sent, zero):
    assert sent("x402_trust_leaderboard", limit=zero, offset=zero)[0] == "/trust/leaderboard?offset=0"
    assert sent("x402_trust_bulk", resources=[url(1)], tier=zero)[0] == "/v1/x402-trust-bulk-10"
    assert sent("x402_find_alternatives", resource=url(1), limit=zero, minScoreDelta=zero)[1] == {
        "resource": url(1),
        "minScoreDelta": 0,
    }
    assert sent("x402_watch_events", **WATCH, since=zero)[0].endswith("?since=0")


def test_the_fields_that_n8n_adds_are_ignored(sent):
    added = {"toolCallId": "call_1", "sessionId": "abc", "action": "sendMessage", "chatInput": "find weather"}

    assert sent("x402_search", query="weather", **added) == ("/trust/search?q=weather", None)


@pytest.mark.parametrize(
    "wrong", [{"teir": 0}, {"action": "cancel"}, {"tier": 11}, {"tier": -1}, {"tier": False}, {"resources": ["null"]}]
)
def test_a_real_mistake_is_still_refused(host, wrong):
    assert host.call("x402_trust_bulk", **{"resources": [url(1)]} | wrong)["reason"] == "invalid_arguments"


def test_only_strings_have_enums_and_a_tier_is_still_an_integer(host, sent):
    schemas = [part for tool in host.tools() for part in tool["inputSchema"]["properties"].values()]

    assert {part["type"] for schema in schemas if "enum" in (part := schema.get("items", schema))} == {"string"}
    assert sent("x402_trust_bulk", resources=[url(1)], tier=50)[0] == "/v1/x402-trust-bulk-50"


def test_a_poll_that_marks_events_as_read_is_not_called_read_only(host):
    watch = {"watch_id": "w2", "secret": SandboxWatches.secret_of("w2")}
    (tool,) = (tool for tool in host.tools() if tool["name"] == "x402_watch_events")

    assert host.call("x402_watch_events", **watch)["events"]
    assert host.call("x402_watch_events", **watch, new_only=True)["events"] == []
    assert not tool["annotations"]["readOnlyHint"]
