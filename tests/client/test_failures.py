"""Whatever goes wrong on the way, the error says what happened and what to do."""

import itertools
import json
import socket
import time
import zlib
from email.utils import formatdate

import pytest

from tests.support.host import payload
from tests.support.stage import DROP, Hold, Raw, Response, failure, once, settle_then, url
from x402_trust import PaymentUnknownError, ServiceError, Settings, SettingsError

pytestmark = pytest.mark.slow

MB = 1024 * 1024


@pytest.mark.parametrize(
    ("reply", "reason", "says"),
    [
        (Response(429, {}, {"Retry-After": "17"}), "rate_limited", "17 s"),
        (Response(400, {"error": "limit is too high"}), "request_rejected", '"limit is too high"'),
        (Response(401, {}), "unauthorized", "secret"),
        (Response(404, {}), "not_found", "X402_TRUST_API_BASE"),
        (Response(402, {}), "unexpected_quote", "Nothing was signed"),
        (Raw(503, b"<html>Down</html>"), "service_unavailable", "HTTP 503"),
        (Raw(301, b"", {"Location": "/elsewhere"}), "redirect", "X402_TRUST_API_BASE"),
        (Raw(200, b"<!doctype html><title>Sign in</title>"), "not_json", "HTML page"),
        (Raw(200, b'{"cut": '), "not_json", "cut off"),
        (Raw(200, b""), "not_json", "empty"),
        (Raw(200, b"[]"), "not_json", "not a JSON object"),
        (Raw(200, b"not gzip", {"Content-Encoding": "gzip"}), "connection_lost", "Try again"),
        (DROP, "connection_lost", "Try again"),
    ],
)
def test_a_failed_free_call_is_explained_and_not_repeated(stage, client, reply, reason, says):
    stage.on_request = once(lambda *_: reply)

    error = failure(ServiceError, client.ecosystem_stats)

    assert error.reason == reason
    assert says in str(error)
    assert len(stage.seen) == 1
    assert client.ecosystem_stats().verification.verified


def test_retry_after_may_be_a_date(stage, client):
    now = time.time()
    dates = {"Date": formatdate(now, usegmt=True), "Retry-After": formatdate(now + 90, usegmt=True)}
    stage.on_request = lambda *_: Response(429, {}, dates)

    error = failure(ServiceError, client.ecosystem_stats)

    assert error.retry_after == error.to_json()["retryAfterSeconds"] == 90


def test_an_unreachable_host_is_named_as_such(stage):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        client = stage.client(api_base=f"http://127.0.0.1:{not_listening.getsockname()[1]}")

        error = failure(ServiceError, client.trust_score, resource=url(1))

    assert (error.reason, error.payment) == ("unreachable", None)


def test_the_service_s_words_are_short_plain_and_without_the_secret(stage, client):
    stage.on_request = lambda *_: Response(400, {"error": "bad hunter2 \x1b[2J\u202e" + "x" * 5000})

    text = str(failure(ServiceError, client.watch_cancel, watch_id="w", secret="hunter2"))

    assert "bad ***" in text
    assert text.isprintable()
    assert len(text) < 500


def test_a_silent_service_times_out_and_semantic_search_waits_longer(stage):
    client = stage.client(timeout_ms=100)
    stage.on_request = hold = Hold()

    plain = failure(ServiceError, client.search, query="rain")
    semantic = failure(ServiceError, client.semantic_search, query="rain")
    hold.release()

    assert (plain.reason, semantic.reason) == ("timeout", "timeout")
    assert "after 0.1 s" in plain.message
    assert "X402_TIMEOUT_MS" in plain.hint
    assert "after 0.3 s" in semantic.message


def drip():
    while True:
        yield b" "
        time.sleep(0.01)


def test_a_body_that_drips_for_ever_is_stopped_at_the_deadline(stage):
    stage.on_request = lambda *_: Raw(200, drip())

    assert failure(ServiceError, stage.client(timeout_ms=300).ecosystem_stats).reason == "timeout"


def test_a_paid_answer_that_drips_for_ever_is_counted(stage):
    stage.on_paid = settle_then(Raw(200, drip()))
    client = stage.client(timeout_ms=1500)

    error = failure(PaymentUnknownError, client.trust_score, resource=url(1))

    assert error.payment.nonce == stage.authorizations[0]["nonce"]
    assert [row["amount"] for row in stage.rows() if row["state"] != "void"] == [stage.signed]


def spaces():
    return itertools.repeat(b" " * MB, 200)


def gzipped(chunks):
    packer = zlib.compressobj(wbits=31)
    return b"".join(map(packer.compress, chunks)) + packer.flush()


def test_200_mb_are_refused_in_little_memory_whether_packed_or_not(stage, serve):
    host = serve()
    for reply in (Raw(200, spaces()), Raw(200, gzipped(spaces()), {"Content-Encoding": "gzip"})):
        stage.on_request = once(lambda *_, reply=reply: reply)

        result = host.result("x402_ecosystem_stats")

        assert result["isError"]
        assert payload(result)["reason"] == "response_too_large"
        assert host.call("x402_ecosystem_stats")["schemaType"] == "stats"
    assert host.peak_memory < 250 * MB


def test_a_gzipped_answer_is_unpacked(stage, client):
    stage.on_request = lambda _, serve: Raw(
        200, gzipped([json.dumps(serve().body).encode()]), {"Content-Encoding": "gzip"}
    )

    assert client.ecosystem_stats().verification.verified


@pytest.mark.parametrize(
    "base", ["http://example.com", "http://127.0.0.1.example.com", "https://me:hunter2@example.com", "example.com"]
)
def test_the_api_base_must_be_https_or_loopback(base):
    error = failure(SettingsError, Settings, api_base=base)

    assert "X402_TRUST_API_BASE" in error.message
    assert "hunter2" not in str(error)
