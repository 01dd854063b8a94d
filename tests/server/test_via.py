"""`/via` on the installed server: what reaches the seller, what reaches the caller, and what is paid."""

import gzip
import json
import secrets
import signal
import socket
import threading
from contextlib import ExitStack
from decimal import Decimal

import httpx
import pytest

from tests.support.served import Served
from tests.support.stage import DROP, GOODS, Hold, Loopback, Raw, once, wait_for, when_paid
from x402_trust.sellers.uploads import MAX_MULTIPART_BYTES

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

TOKEN = secrets.token_urlsafe()
OWNER = {"X402-Token": TOKEN}
ITEM = "/via/shop.example.com/item"
EVENTS = {"Content-Type": "text/event-stream"}
FIRST, LAST = b"data: first\n\n", b"data: last\n\n"


class Via(Served):
    def __enter__(self):
        self.url = httpx.URL(self.address.removesuffix("/mcp"))
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        return self

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()

    def buy(self, headers=None, method="GET", path=ITEM, **options):
        return self.http.request(method, path, headers=OWNER | (headers or {}), **options)

    def stream(self):
        return self.http.stream("GET", ITEM, headers=OWNER)

    def logged(self, count):
        """The log's lines, once it has this many."""

        def lines():
            found = [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]
            return len(found) >= count and found

        return wait_for(lines)


@pytest.fixture
def start(stage, tmp_path):
    """Starts the server. Keywords are settings."""

    def start(**settings):
        env = stage.env(**{"http_token": TOKEN, "fetch_max_usd": "0.05"} | settings)
        return running.enter_context(Via(env, tmp_path / "server.log"))

    with ExitStack() as running:
        yield start


@pytest.fixture
def via(start):
    return start()


@pytest.fixture
def may_finish(shop):
    """The shop streams two events, and holds the last until this is set."""
    event = threading.Event()

    def events():
        yield FIRST
        event.wait(60)
        yield LAST

    shop.answer = lambda _: httpx.Response(200, content=events(), headers=EVENTS)
    yield event
    event.set()


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_each_of_three_headers_takes_the_token_and_none_is_passed_on(stage, via):
    ways = [OWNER, {"Authorization": f"bearer {TOKEN}"}, {"X-Api-Key": TOKEN, "Api-Key": TOKEN}]

    assert [via.http.get(ITEM, headers=headers).json() for headers in ways] == [GOODS] * 3
    assert TOKEN not in repr(stage.seen) + via.log.read_text()


def test_a_cookie_a_query_or_a_wrong_token_opens_nothing(stage, via):
    ways = [{}, {"Cookie": f"X402-Token={TOKEN}; token={TOKEN}"}, {"X402-Token": "wrong"}, {"Authorization": TOKEN}]

    assert {via.http.get(ITEM, params={"token": TOKEN}, headers=headers).status_code for headers in ways} == {401}
    assert stage.seen == []


def test_a_foreign_host_or_origin_is_refused(stage, via):
    ways = [{"Host": "other.example.com"}, {"Origin": "https://other.example.com"}, {"Origin": "null"}]

    assert ([via.buy(headers).status_code for headers in ways], stage.seen) == ([421, 403, 403], [])


def test_the_seller_gets_the_request_without_what_belongs_to_the_callers_connection(stage, via):
    theirs = {"authorization": "Bearer theirs", "x-api-key": "also theirs", "x-note": "hello"}
    dropped = {"connection": "x-hop", "te": "trailers", "origin": str(via.url), "x402-max-usd": "1"}
    for name in ("x-hop", "keep-alive", "proxy-authorization", "trailer", "cookie", "referer", "x-forwarded-for"):
        dropped[name] = "private"

    answer = via.buy(theirs | dropped, "PUT", f"{ITEM}?q=a%2Fb+c&q=%C3%BC", content=iter([b"\0one", b"two"]))

    assert answer.json() == GOODS
    for seen in stage.at_sellers:
        assert (seen.method, seen.target, seen.body) == ("PUT", "/item?q=a%2Fb+c&q=%C3%BC", b"\0onetwo")
        assert theirs.items() <= seen.headers.items() and not dropped.items() & seen.headers.items()
        assert (seen.headers["host"], "transfer-encoding" in seen.headers) == ("shop.example.com", False)


def test_a_sellers_page_cannot_act_as_ours(stage, shop, via):
    dropped = ["Set-Cookie", "X402-Paid-Usd", "X402-Poll", "Refresh", "Access-Control-Allow-Origin", "Keep-Alive"]
    dropped += ["Content-Security-Policy", "Strict-Transport-Security", "Cache-Control", "X-Hop"]
    headers = dict.fromkeys(dropped, "theirs") | {"Connection": "x-hop", "X-Model": "large"}
    shop.answer = lambda _: httpx.Response(201, html="<script>1</script>", headers=headers)

    answer = via.buy()

    assert (answer.status_code, answer.text, answer.headers["x-model"]) == (201, "<script>1</script>", "large")
    assert "theirs" not in repr(answer.headers.raw)
    assert answer.headers["content-security-policy"] == "sandbox; default-src 'none'"
    assert (answer.headers["x-content-type-options"], answer.headers["cache-control"]) == ("nosniff", "no-store")
    facts = [answer.headers[f"x402-{name}"] for name in ("paid-usd", "payment-id", "charged")]
    assert facts == ["0.01", str(max(row["id"] for row in stage.rows())), "true"]


def test_a_redirect_cannot_be_followed_by_accident(stage, shop, via):
    shop.answer = lambda _: httpx.Response(303, headers={"Location": "https://files.example.com/1"})

    answer = via.buy(follow_redirects=True)

    assert (answer.status_code, answer.headers["x402-location"]) == (303, "https://files.example.com/1")
    assert ("location" in answer.headers, len(stage.sales)) == (False, 1)


def test_only_a_trusted_private_origin_is_reached(start):
    with Loopback(lambda _: Raw(200, b"free")) as trusted, Loopback(lambda _: Raw(200)) as other:
        via = start(fetch_trusted=trusted.url, fetch_blocked="shop.example.com")
        free, private = (via.buy(path=f"/via/{each.url.removeprefix('http://')}/x") for each in (trusted, other))

        assert (free.text, free.headers["x402-paid-usd"], "x402-payment-id" in free.headers) == ("free", "0", False)
        assert (refusal(private), other.seen) == ((400, "private_address"), [])
        assert refusal(via.buy()) == (400, "blocked_host")


def test_a_request_that_makes_no_sense_is_refused_before_anything_is_sent(stage, via):
    paths = ["/via/", "/via/https://shop.example.com/item", "/via/me@shop.example.com/", "/via/shop.example.com:99999/"]
    headers = [{"X402-Max-Usd": "cheap"}, {"X402-Max-Usd": "-1"}, {"X-Payment": "mine"}, {"X-Note": b"\xfc"}]

    answers = [via.buy(path=path) for path in paths] + [via.buy(each) for each in headers]

    assert ([refusal(answer) for answer in answers], stage.seen) == ([(400, "invalid_arguments")] * 8, [])


def test_a_body_over_the_limit_is_refused(stage, via):
    answer = via.buy(method="POST", content=bytes(MAX_MULTIPART_BYTES + 1))

    assert (refusal(answer), stage.seen) == ((413, "request_too_large"), [])


def test_a_caller_can_lower_the_cap_and_cannot_raise_it(stage, via):
    stage.seller("https://shop.example.com/dear", 60_000)

    lowered, raised = (
        via.buy({"X402-Max-Usd": "0.009"}),
        via.buy({"X402-Max-Usd": "1"}, path="/via/shop.example.com/dear"),
    )

    assert (refusal(lowered), refusal(raised), stage.signed) == ((402, "call_cap"), (402, "call_cap"), 0)
    assert "X402-Max-Usd" in lowered.json()["error"]["message"]
    assert "payment-required" not in lowered.headers


def test_an_idempotency_key_pays_once(stage, via):
    answers = [via.buy({"Idempotency-Key": key}) for key in ("one", "one", "two")]

    assert [(each.json(), each.headers["x402-charged"]) for each in answers] == [
        (GOODS, charged) for charged in ("true", "false", "true")
    ]
    assert via.buy({"Idempotency-Key": "one"}, path=f"{ITEM}?other=1").status_code == 400
    assert len(stage.sales) == 2


def test_a_doubtful_seller_is_paid_after_the_owners_approval(stage, via, cli):
    doubtful = "/via/rain.example.com/forecast"
    asked = via.buy(path=doubtful)
    assert (refusal(asked), stage.sales) == ((402, "approval_required"), [])

    assert cli("approve", asked.json()["approvalId"], "--yes").code == 0

    assert [via.buy(path=doubtful).status_code for _ in range(2)] == [200, 402]


def test_an_agent_buys_within_its_cap_and_each_call_has_a_line_in_the_log(stage, via, cli):
    token = cli("agents", "add", "ann", "--daily-usd", "0.015", "--json").json["token"]

    paid, refused = (via.buy({"X402-Token": token}, path=f"{ITEM}?q=private") for _ in range(2))

    assert (paid.json(), refusal(refused)) == (GOODS, (402, "agent_cap"))
    lines = [{name: line[name] for name in line.keys() - {"time", "ms"}} for line in via.logged(2)]
    call, payment_id = {"agent": "ann", "tool": "via", "host": "shop.example.com"}, int(paid.headers["x402-payment-id"])
    assert lines == [
        call | {"outcome": "ok", "decision": "allow", "payment_id": payment_id, "paid_usd": 0.01},
        call | {"outcome": "refused", "reason": "agent_cap"},
    ]
    assert token not in repr(stage.seen)


def test_an_answer_without_a_body_is_handed_over_like_any_other(stage, shop, via):
    heads = [via.buy(method="HEAD") for _ in range(2)]
    shop.answer = lambda _: httpx.Response(204)
    empty = [via.buy() for _ in range(2)]

    assert [(each.status_code, each.content) for each in heads + empty] == [(200, b"")] * 2 + [(204, b"")] * 2
    assert (int(heads[0].headers["content-length"]) > 0, "content-length" in empty[0].headers) == (True, False)
    assert len(stage.sales) == 4


def test_a_large_or_compressed_answer_arrives_whole_and_the_next_call_buys_anew(stage, shop, via):
    content = secrets.token_bytes(3_000_000)
    shop.answer = lambda _: httpx.Response(200, content=content)
    assert [via.buy().content == content for _ in range(3)] == [True] * 3

    packed = Raw(200, gzip.compress(content), {"Content-Encoding": "gzip"})
    stage.on_seller = when_paid(lambda _, serve: (serve(), packed)[1])
    assert [via.buy().content == content for _ in range(2)] == [True] * 2
    assert len(stage.sales) == 5


def test_a_caller_that_closes_each_connection_has_had_its_answer(stage, shop, via):
    bodies = [lambda: FIRST, lambda: iter([FIRST, LAST]), lambda: bytes(2_000_000), lambda: iter([bytes(2_000_000)])]
    charged = []
    for body in bodies:
        shop.answer = lambda _, body=body: httpx.Response(200, content=body())
        charged += [via.buy({"Connection": "close"}).headers["x402-charged"] for _ in range(3)]

    assert (charged, {line["outcome"] for line in via.logged(12)}) == (["true"] * 12, {"ok"})


def test_a_caller_that_stops_at_the_last_event_has_had_its_answer(stage, shop, via, may_finish):
    def events():
        yield b"data: [DONE]\n\n"
        may_finish.wait(60)

    shop.answer = lambda _: httpx.Response(200, content=events(), headers=EVENTS)
    with via.stream() as answer:
        next(answer.iter_bytes())
    [line] = via.logged(1)
    may_finish.set()

    assert (line["outcome"], via.buy().headers["x402-charged"]) == ("ok", "true")


def test_a_free_stream_is_passed_on_as_it_comes(stage, via, may_finish):
    def events():
        yield FIRST
        may_finish.wait(60)
        yield LAST

    stage.on_seller = lambda *_: Raw(200, events(), EVENTS)

    with via.stream() as answer:
        pieces = answer.iter_bytes()
        assert next(pieces) == FIRST
        may_finish.set()
        assert (b"".join(pieces), answer.headers["x402-paid-usd"], stage.signed) == (LAST, "0", 0)


def test_a_document_that_is_cut_short_is_not_taken_for_whole(stage, via):
    short = Raw(200, iter([bytes(2_000_000)]), {"Content-Length": "3000000"})
    stage.on_seller = when_paid(once(lambda _, serve: (serve(), short)[1]))

    with pytest.raises(httpx.RemoteProtocolError):
        via.buy()
    assert (refusal(via.buy()), len(stage.sales)) == ((402, "charged_answer_lost"), 1)


def test_a_sellers_failure_is_passed_on_and_the_retry_sends_the_same_payment(stage, via):
    stage.on_seller = when_paid(once(lambda *_: Raw(503, b"busy", {"Retry-After": "7"})))
    failed = via.buy()
    stage.on_seller = when_paid(once(lambda *_: DROP))
    lost, answer = via.buy(), via.buy()

    assert (failed.status_code, failed.text, failed.headers["retry-after"]) == (503, "busy", "7")
    assert (lost.status_code, answer.json(), stage.signed) == (502, GOODS, 15_000)


def test_a_stream_that_the_seller_cuts_is_cut_for_the_caller(stage, shop, via):
    def events():
        yield FIRST
        raise ConnectionError

    shop.answer, pieces = lambda _: httpx.Response(200, content=events(), headers=EVENTS), []

    with via.stream() as answer, pytest.raises(httpx.RemoteProtocolError):
        pieces.extend(answer.iter_bytes())

    assert (pieces, via.logged(1)[0]["outcome"]) == ([FIRST], "error")
    assert (refusal(via.buy()), len(stage.sales)) == ((402, "charged_answer_lost"), 1)


def test_a_caller_that_leaves_a_stream_gets_all_of_it_with_the_next_call(stage, via, may_finish):
    with via.stream() as answer:
        assert next(answer.iter_bytes()) == FIRST
    [left] = via.logged(1)
    may_finish.set()

    again = via.buy()

    assert (again.content, again.headers["x402-charged"], len(stage.sales)) == (FIRST + LAST, "false", 1)
    assert (left["outcome"], left["paid_usd"]) == ("cancelled", 0.01)


def test_a_caller_that_leaves_before_the_quote_pays_nothing(stage, via):
    stage.on_seller = hold = Hold()
    with socket.create_connection((via.url.host, via.url.port)) as caller:
        caller.sendall(f"GET {ITEM} HTTP/1.1\r\nHost: localhost\r\nX402-Token: {TOKEN}\r\n\r\n".encode())
        assert hold.arrived.wait(30)
    [line] = via.logged(1)
    hold.release()
    via.process.terminate()

    assert (via.process.wait(30), line["outcome"], stage.signed) == (0, "cancelled", 0)


def test_a_stream_in_flight_ends_before_the_server_stops(stage, via, may_finish):
    with via.stream() as answer:
        pieces = answer.iter_bytes()
        assert next(pieces) == FIRST
        via.process.send_signal(signal.SIGTERM)
        wait_for(lambda: via.get("/healthz").status_code == 503)
        assert via.buy().status_code == 503
        may_finish.set()

        assert b"".join(pieces) == LAST

    assert (via.process.wait(30), {row["closed"] for row in stage.rows()}) == (0, {1})


def test_an_endless_stream_does_not_keep_the_server_from_stopping(stage, shop, start):
    def events():
        while not has_stopped.wait(0.05):
            yield FIRST

    has_stopped, via = threading.Event(), start(timeout_ms=3000)
    shop.answer = lambda _: httpx.Response(200, content=events(), headers=EVENTS)

    with via.stream() as answer, pytest.raises(httpx.RemoteProtocolError):
        via.process.terminate()
        answer.read()
    has_stopped.set()

    assert via.process.wait(30) == 0
    buyer = stage.buyer()
    assert buyer.saved(id=buyer.saved()[0].id).content.startswith(FIRST)


def test_calls_that_name_a_job_share_its_budget_and_cannot_raise_it(stage, via):
    answers = [via.buy({"X402-Job": "essay", "X402-Job-Max-Usd": budget}) for budget in ("0.02", "1")]

    assert (answers[0].json(), refusal(answers[1]), len(stage.sales)) == (GOODS, (402, "job_cap"), 1)
    assert refusal(via.buy({"X402-Job-Max-Usd": "1"})) == (400, "invalid_arguments")


@pytest.mark.parametrize("schemes", ["exact", "exact,upto"])
def test_eth_account_is_loaded_before_the_first_call_only_if_a_feature_needs_it(stage, tmp_path, schemes):
    env = stage.env(http_token=TOKEN, fetch_max_usd="0.05", fetch_schemes=schemes) | {"PYTHONPROFILEIMPORTTIME": "1"}
    with Via(env, tmp_path / "server.log") as via:
        assert via.buy().json() == GOODS

    before, _, after = via.log.read_text().partition(via.address)
    assert ("eth_account" in before, "eth_account" in after) == ("upto" in schemes, False)


def test_a_payment_by_usage_gives_its_charge_and_its_maximum_here_and_in_the_tool(shop, start, serve):
    shop.charge = lambda _: 1200
    settings = {"fetch_schemes": "exact,upto", "fetch_max_usd": "0.05", "gate_on_review": "allow"}

    headers = start(**settings).buy().headers
    result = serve(**settings).call("x402_fetch", url="https://shop.example.com/item")

    assert (Decimal(headers["x402-paid-usd"]), Decimal(headers["x402-up-to-usd"])) == (
        Decimal("0.0012"),
        Decimal("0.01"),
    )
    assert (result["priceUsd"], result["payment"]["maxAmountUsd"]) == (0.0012, 0.01)
