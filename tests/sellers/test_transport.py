"""`client.transport()` under other people's libraries."""

import asyncio

import httpx
import httpx2
import openai
import pytest

from tests.support.stage import DROP, GOODS, SHOP, Raw, once, settle_then, when_paid

pytestmark = pytest.mark.usefixtures("shop")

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
