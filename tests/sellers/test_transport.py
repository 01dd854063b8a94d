"""`client.transport()` under other people's libraries."""

import asyncio
import gzip
from contextlib import suppress

import httpx
import httpx2
import openai
import pytest

from tests.support.stage import DROP, GOODS, SHOP, Hold, Raw, once, settle_then, when_paid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

MESSAGE = {"role": "assistant", "content": "Hello"}
COMPLETION = {"id": "1", "object": "chat.completion", "choices": [{"index": 0, "message": MESSAGE}]}
QUESTION = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


@pytest.fixture
def models(stage, library):
    stage.seller("https://shop.example.com/v1/chat/completions", answer=lambda _: httpx.Response(200, json=COMPLETION))
    http = library.Client(transport=stage.buyer().transport(), trust_env=False)
    return openai.OpenAI(base_url="https://shop.example.com/v1", api_key="none", http_client=http).chat.completions


def test_blocking_and_async_clients_buy(stage, library):
    transport = stage.buyer().transport()

    async def buy():
        async with library.AsyncClient(transport=transport) as http:
            return await http.post(SHOP, json={"a": 1})

    with library.Client(transport=transport) as http:
        responses = [http.get(SHOP), asyncio.run(buy())]

    assert [(response.json(), response.extensions["x402_trust"].charged) for response in responses] == [
        (GOODS, True)
    ] * 2


def test_a_refusal_is_a_402_with_its_reasons(stage, shop):
    shop.pay_to = "0x" + "9" * 40

    response = httpx.Client(transport=stage.buyer().transport()).get(SHOP)

    assert (response.status_code, response.json()["reason"], stage.sales) == (402, "gate_denied", [])
    assert response.extensions["x402_trust"].decision.decision == "deny"


@pytest.mark.parametrize(("price", "status"), [(0, 200), (10_000, 402)])
def test_a_client_that_follows_redirects_pays_nothing_more_after_one(stage, library, price, status):
    onward = stage.seller("https://other.example.com/next", price).endpoint.resource
    stage.on_seller = when_paid(settle_then(Raw(303, b"", {"Location": onward})))

    response = library.Client(transport=stage.buyer().transport(), follow_redirects=True).get(SHOP)

    assert (response.status_code, stage.signed) == (status, 15_000)


def test_openai_buys_a_completion(stage, models):
    assert [models.create(**QUESTION).choices[0].message.content for _ in range(2)] == ["Hello"] * 2
    assert len(stage.sales) == 2


@pytest.mark.parametrize("loss", [DROP, Raw(503)], ids=["dropped", "503"])
def test_its_retry_of_a_lost_answer_sends_the_same_payment(stage, models, loss):
    stage.on_seller = when_paid(once(lambda *_: loss))

    assert models.create(**QUESTION).choices[0].message.content == "Hello"
    assert (len(stage.sales), stage.signed) == (1, 15_000)


def test_its_retries_stop_when_the_seller_has_the_money_and_will_not_answer_again(stage, models):
    stage.on_seller = when_paid(once(settle_then(DROP)))

    with pytest.raises(openai.APIStatusError, match="answer lost"):
        models.create(**QUESTION)
    assert (len(stage.sales), stage.signed) == (1, 15_000)


def test_a_cookie_on_a_failed_reply_does_not_make_the_retry_another_purchase(stage, models):
    stage.on_seller = when_paid(once(lambda *_: Raw(504, b"", {"Set-Cookie": "balancer=node-1; Path=/"})))

    assert models.create(**QUESTION).choices[0].message.content == "Hello"
    assert stage.signed == 15_000


@pytest.mark.parametrize("loss", [DROP, Raw(503)], ids=["dropped", "503"])
def test_a_failure_that_comes_after_the_payments_expiry_invites_no_retry(stage, clock, loss):
    stage.on_seller = when_paid(once(lambda seen, serve: (serve(), clock.jump(400), loss)[2]))

    response = httpx.Client(transport=stage.buyer(gate_on_review="allow").transport()).get(SHOP)

    assert (response.status_code, response.json()["reason"]) == (402, "payment_outcome_unknown")


@pytest.fixture
def http(stage, library):
    with library.Client(transport=stage.buyer(gate_on_review="allow").transport()) as http:
        yield http


def test_a_response_has_its_elapsed_time_and_its_raw_bytes(stage, library, http):
    stage.on_seller = when_paid(settle_then(Raw(200, gzip.compress(b"goods"), {"Content-Encoding": "gzip"})))

    async def stream():
        async with library.AsyncClient(transport=stage.buyer().transport()) as http, http.stream("GET", SHOP) as reply:
            return [chunk async for chunk in reply.aiter_raw()], reply.elapsed

    with http.stream("GET", SHOP) as response:
        assert b"".join(response.iter_raw()) == b"goods"
    chunks, elapsed = asyncio.run(stream())

    assert (chunks, response.headers["content-length"]) == ([b"goods"], "5")
    assert elapsed and response.elapsed and http.get(SHOP).elapsed


def test_a_timeout_is_a_timeout_exception(stage, library):
    stage.on_seller = hold = Hold()

    with pytest.raises(library.TimeoutException):
        library.Client(transport=stage.buyer(timeout_ms=200).transport(), timeout=0.1).get(SHOP)
    hold.release()


def test_a_proxy_that_refuses_is_a_connect_error(library, http, internet):
    internet.refusal = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"

    with pytest.raises(library.ConnectError):
        http.get(SHOP)


@pytest.mark.parametrize("hook", [lambda *_: DROP, when_paid(lambda *_: DROP)], ids=["free", "paid"])
def test_a_lost_connection_is_a_read_error(stage, library, http, hook):
    stage.on_seller = hook

    with pytest.raises(library.ReadError):
        http.get(SHOP)


@pytest.mark.parametrize("price", [0, 10_000], ids=["free", "paid"])
@pytest.mark.parametrize(("host", "kept"), [("shop", {"session": "1"}), ("other", {})])
def test_a_cookie_is_kept_only_for_the_origin_that_set_it(stage, http, price, host, kept):
    target = f"https://{host}.example.com/next"
    stage.seller(target, price, answer=lambda _: httpx.Response(200, headers={"Set-Cookie": "session=1"}))
    stage.on_seller = lambda seen, serve: Raw(302, b"", {"Location": target}) if seen.target == "/item" else serve()

    assert (http.get(SHOP).status_code, dict(http.cookies)) == (200, kept)


def test_a_cookie_on_a_free_failure_between_two_tries_does_not_make_another_purchase(stage, library, http):
    stage.on_seller = when_paid(lambda *_: DROP)
    with pytest.raises(library.TransportError):
        http.get(SHOP)
    stage.on_seller = once(lambda *_: Raw(503, b"", {"Set-Cookie": "balancer=node-2"}))

    assert [http.get(SHOP).status_code for _ in range(2)] == [503, 200]
    assert stage.signed == 15_000


@pytest.mark.parametrize("encoding", ["gzip, identity", "identity, deflate", "gzip, gzip", " GZIP,"])
def test_retries_of_a_body_that_cannot_be_unpacked_sign_once(stage, library, http, encoding):
    stage.on_seller = when_paid(lambda *_: Raw(200, b"not packed", {"Content-Encoding": encoding}))

    for _ in range(3):
        with pytest.raises(library.RequestError):
            http.get(SHOP)

    assert stage.signed == 15_000


def test_httpx_unpacks_nothing_that_we_left_packed(stage, http):
    sent = gzip.compress(gzip.compress(gzip.compress(bytes(2**20))))
    stage.on_seller = when_paid(settle_then(Raw(200, sent, {"Content-Encoding": "gzip, gzip, gzip"})))

    response = http.get(SHOP)

    assert (response.content, response.headers["x402-trust-content-encoding"]) == (sent, "gzip, gzip, gzip")
    assert "Content-Encoding" in response.extensions["x402_trust"].warnings[-1]


def test_the_clients_default_encoding_reads_text_that_names_no_charset(stage, library):
    stage.on_seller = lambda *_: Raw(200, "Привет".encode("koi8-r"), {"Content-Type": "text/plain"})

    assert library.Client(transport=stage.buyer().transport(), default_encoding="koi8-r").get(SHOP).text == "Привет"


@pytest.mark.parametrize("location", ["https://a.example.com:b/", "https://[::g]/", "mailto:ann", "https:download"])
def test_a_paid_redirect_that_httpx_cannot_read_is_delivered(stage, http, location):
    stage.on_seller = when_paid(settle_then(Raw(303, b"goods", {"Location": location})))

    response = http.get(SHOP)

    assert (response.content, response.headers["x402-trust-location"]) == (b"goods", location)


@pytest.mark.parametrize(
    ("location", "reply"),
    [("/download", DROP), ("/download", Raw(503)), ("ftp://shop.example.com/download", None)],
    ids=["dropped", "503", "not https"],
)
def test_a_failure_at_the_target_of_a_paid_redirect_invites_no_retry(stage, library, location, reply):
    paid = when_paid(settle_then(Raw(303, b"", {"Location": location})))
    stage.on_seller = lambda seen, serve: paid(seen, serve) if seen.target == "/item" else reply
    http = library.Client(transport=stage.buyer().transport(), follow_redirects=True)

    for _ in range(3):
        with suppress(library.TransportError):
            if (response := http.get(SHOP)).status_code < 500:
                break

    assert (stage.signed, response.status_code, response.url.path) == (15_000, 402, "/download")
    assert response.json()["payment"]["nonce"] == stage.authorizations[-1]["nonce"]
