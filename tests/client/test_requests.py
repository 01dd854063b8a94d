"""What each of the service's tools puts on the wire. The expected values are the npm package's, written out by hand."""

import pytest

from tests.support.stage import failure, url
from x402_trust import ArgumentError
from x402_trust.sandbox.watches import SandboxWatches
from x402_trust_api.operations import OPERATIONS

URL = "https://weather.example.com/v1/forecast"
HOOK = "https://hooks.example.com/a"
WATCH = {"watch_id": "w/1 ?#", "secret": SandboxWatches.secret_of("w/1 ?#")}
WATCH_PATH = "/v1/watch/w%2F1%20%3F%23"
SETTINGS = {"events": ["delisting"], "liveness_sensitivity_n": 2}

# tool, arguments, request line, body
REQUESTS = [
    ("x402_ecosystem_stats", {}, "GET /trust/stats", None),
    ("x402_trust_leaderboard", {}, "GET /trust/leaderboard", None),
    ("x402_trust_leaderboard", {"limit": 5, "offset": 0}, "GET /trust/leaderboard?limit=5&offset=0", None),
    ("x402_verified_providers", {"limit": 5, "offset": 10}, "GET /verified.json?limit=5&offset=10", None),
    ("x402_search", {"query": "é a&limit=1#", "limit": 3}, "GET /trust/search?q=%C3%A9+a%26limit%3D1%23&limit=3", None),
    ("x402_semantic_search", {"query": "rain", "limit": 3}, "POST /v1/semantic-search", {"query": "rain", "limit": 3}),
    ("x402_trust_preview", {}, "GET /v1/x402-trust-preview", None),
    ("x402_trust_score", {"resource": URL, "fresh": True}, "POST /v1/x402-trust", {"resource": URL}),
    ("x402_endpoint_history", {"resource": URL, "days": 7}, "POST /v1/x402-history", {"resource": URL, "days": 7}),
    (
        "x402_find_alternatives",
        {"resource": URL, "limit": 2, "minScoreDelta": 0.5},
        "POST /v1/similar",
        {"resource": URL, "limit": 2, "minScoreDelta": 0.5},
    ),
    (
        "x402_trust_bulk",
        {"resources": [f" {URL} ", URL, url(1)]},
        "POST /v1/x402-trust-bulk-10",
        {"resources": [URL, url(1)]},
    ),
    ("x402_trust_bulk", {"resources": [URL], "tier": 50}, "POST /v1/x402-trust-bulk-50", {"resources": [URL]}),
    ("x402_watch_create", {"endpoint": URL}, "POST /v1/watch-endpoint-30d", {"endpoint": URL}),
    (
        "x402_watch_create",
        {"endpoint": URL, **SETTINGS, "webhook_url": HOOK, "slack_url": [HOOK]},
        "POST /v1/watch-endpoint-30d",
        {"endpoint": URL, **SETTINGS, "delivery": {"webhook_url": HOOK, "slack_url": [HOOK]}},
    ),
    ("x402_watch_events", WATCH, f"GET {WATCH_PATH}/events", None),
    (
        "x402_watch_events",
        {**WATCH, "since": "4", "watch_since": 2},
        f"GET {WATCH_PATH}/events?since=4&watch_since=2",
        None,
    ),
    (
        "x402_watch_edit",
        {**WATCH, **SETTINGS, "webhook_url": [HOOK]},
        f"PATCH {WATCH_PATH}",
        {**SETTINGS, "delivery": {"webhook_url": [HOOK]}},
    ),
    ("x402_watch_cancel", WATCH, f"DELETE {WATCH_PATH}", None),
    ("x402_watch_renew", {"watch_id": WATCH["watch_id"]}, f"POST {WATCH_PATH}/renew", {}),
]


def test_every_tool_sends_exactly_its_request(stage, serve):
    host = serve(max_usd="0.20", max_total_usd="5")
    for tool, arguments, line, body in REQUESTS:
        stage.seen.clear()

        result = host.result(tool, **arguments)

        assert not result["isError"], result
        bearer = f"Bearer {arguments['secret']}" if "secret" in arguments else None
        sent = [(f"{s.method} {s.target}", s.json, s.headers.get("authorization")) for s in stage.requests]
        assert sent == [(line, body, bearer)] * (2 if OPERATIONS[tool].spends else 1)
    assert len({tool for tool, *_ in REQUESTS}) == 15


@pytest.mark.parametrize(("count", "tier"), [(1, 10), (10, 10), (11, 50), (51, 100), (101, 200), (201, 500)])
def test_bulk_takes_the_smallest_tier_that_fits(stage, count, tier):
    stage.client(max_usd="0.50").trust_bulk(resources=[url(n) for n in range(count)])

    assert {seen.target for seen in stage.requests} == {f"/v1/x402-trust-bulk-{tier}"}


@pytest.mark.parametrize(
    ("method", "arguments", "named"),
    [
        ("trust_score", {"resource": "not a url"}, "https://"),
        ("trust_score", {"resource": "ftp://example.com/a"}, "https://"),
        ("trust_score", {"resource": "https://example.com/a\r\nX: y"}, "invisible"),
        ("trust_score", {"resource": "https://example.com/" + "a" * 3000}, "2048"),
        ("trust_score", {"resource": "https://me:hunter2@example.com/a"}, "password"),
        ("trust_score", {"resource": "https://me:hunter2/#?@example.com/a"}, "no valid host"),
        ("endpoint_history", {"resource": URL, "days": 91}, "days"),
        ("endpoint_history", {"resource": URL, "days": True}, "days"),
        ("trust_bulk", {"resources": []}, "resources"),
        ("trust_bulk", {"resources": [URL, "nope"]}, "nope"),
        ("trust_bulk", {"resources": [url(n) for n in range(501)]}, "500"),
        ("trust_bulk", {"resources": [url(n) for n in range(11)], "tier": 10}, "do not fit"),
        ("search", {"query": "a" * 101}, "query"),
        ("watch_create", {"endpoint": URL, "events": ["no_such_event"]}, "events"),
        ("watch_cancel", {"watch_id": "..", "secret": "s"}, "not an id"),
        ("watch_cancel", {"watch_id": "a\0b", "secret": "s"}, "not an id"),
        ("watch_cancel", {"watch_id": "w", "secret": "hunter2\r\nX: y"}, "secret"),
        ("watch_events", {"watch_id": "never-made"}, "secret is needed"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(stage, client, method, arguments, named):
    error = failure(ArgumentError, getattr(client, method), **arguments)

    assert named in str(error)
    assert "hunter2" not in str(error)
    assert stage.seen == []
