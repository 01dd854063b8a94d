"""The sandbox's sellers that stream, run a job or offer sign-in, as plain httpx sees them."""

import asyncio
import secrets
import threading
import time

import httpx
import pytest

from tests.support.stage import GOODS, SHOP, b64
from x402_trust import Settings
from x402_trust.methods.evm import accounts
from x402_trust.sandbox.service import SandboxService
from x402_trust.sandbox.wiring import Sandbox

STORY = "https://stream.example.com/v1/story"
VIDEO = "https://render.example.com/v1/video"
BOOK = "https://library.example.com/v1/book"


@pytest.fixture
def wallet():
    return accounts.load().create()


@pytest.fixture
def web(stage, internet):
    with httpx.Client() as client:
        yield client


def payment(wallet, refusal):
    [offer] = refusal.json()["accepts"]
    terms = {"from": wallet.address, "to": offer["payTo"], "value": int(offer["amount"]), "validAfter": 0}
    terms |= {"validBefore": int(time.time()) + 200, "nonce": "0x" + secrets.token_hex(32)}
    kinds = ("address", "address", "uint256", "uint256", "uint256", "bytes32")
    types = {"TransferWithAuthorization": [{"name": n, "type": kind} for n, kind in zip(terms, kinds, strict=True)]}
    domain = offer["extra"] | {"chainId": 8453, "verifyingContract": offer["asset"]}
    signature = wallet.sign_typed_data(domain, types, terms).signature.hex()
    return {"PAYMENT-SIGNATURE": b64({"accepted": offer, "payload": {"authorization": terms, "signature": signature}})}


def proof(wallet, refusal, **changes):
    from eth_account.messages import encode_defunct

    info = refusal.json()["extensions"]["sign-in-with-x"]["info"] | {"address": wallet.address} | changes
    text = (
        "{domain} wants you to sign in with your Ethereum account:\n{address}\n\n\nURI: {uri}\nVersion: 1\n"
        "Chain ID: 8453\nNonce: {nonce}\nIssued At: {issuedAt}\nResources:\n- {resources[0]}"
    ).format(**info)
    signature = "0x" + wallet.sign_message(encode_defunct(text=text)).signature.hex()
    return {"SIGN-IN-WITH-X": b64(info | {"chainId": "eip155:8453", "type": "eip191", "signature": signature})}


def breaking(go_on):
    yield b"first"
    assert go_on.wait(10)
    yield b""
    yield b"second"
    raise RuntimeError("The model crashed.")


def test_the_story_is_streamed_after_it_is_paid(stage, web, wallet):
    with web.stream("GET", STORY, headers=payment(wallet, web.get(STORY))) as response:
        assert len(stage.sales) == 1 and "payment-response" in response.headers
        assert response.headers["content-type"] == "text/event-stream" and "content-length" not in response.headers
        assert response.read().count(b"data: ") == 8


@pytest.mark.parametrize("headers", [{}, {"Content-Length": "100"}])
def test_the_stage_passes_on_each_piece_and_a_break(stage, web, headers):
    go_on = threading.Event()
    stage.seller(price=0, answer=lambda _: httpx.Response(200, content=breaking(go_on), headers=headers))

    with web.stream("GET", SHOP) as response:
        pieces = response.iter_raw()
        assert response.headers.get("content-length") == headers.get("Content-Length")
        assert next(pieces) == b"first"
        go_on.set()
        assert next(pieces) == b"second"
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            next(pieces)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_transport_passes_on_each_piece_and_a_break_without_blocking_the_loop(wallet, is_async):
    service, go_on = SandboxService(), threading.Event()

    async def breaking_later():
        yield b"first"
        yield b"second"
        raise RuntimeError("The model crashed.")

    [stall] = [stall for stall in service.market.stalls if stall.endpoint.resource == STORY]
    stall.answer = lambda _: httpx.Response(200, content=breaking_later() if is_async else breaking(go_on))

    async def read():
        async with httpx.AsyncClient(transport=Sandbox(Settings(), service)) as web:
            paid = payment(wallet, await web.get(STORY))
            async with web.stream("GET", STORY, headers=paid) as response:
                pieces = response.aiter_raw()
                assert await anext(pieces) == b"first"
                asyncio.get_running_loop().call_later(0.05, go_on.set)
                assert await anext(pieces) == b"second"
                with pytest.raises(httpx.ReadError):
                    await anext(pieces)

    asyncio.run(read())


def test_a_job_is_polled_with_its_own_payment_or_a_sign_in(stage, web, wallet):
    paid = payment(wallet, web.get(VIDEO))
    started = web.get(VIDEO, headers=paid)
    job = started.headers["location"]
    refusal = web.get(job)

    assert (started.status_code, started.headers["retry-after"]) == (202, "1")
    assert job.startswith("https://render.example.com/") and refusal.json()["accepts"][0]["amount"] == "20000"
    assert web.get(job, headers=proof(accounts.load().create(), refusal)).status_code == 402
    polls = [web.get(job, headers=headers) for headers in (paid, proof(wallet, refusal), paid, paid)]
    assert [poll.status_code for poll in polls] == [202, 202, 200, 200]
    assert "video" in polls[-1].json() and len(stage.sales) == 1


def test_a_new_payment_at_a_job_is_charged_and_another_jobs_payment_is_refused(stage, web, wallet):
    stage.seller(job_polls=0)
    payments = [payment(wallet, web.get(SHOP)) for _ in range(2)]
    first, second = (web.get(SHOP, headers=paid).headers["location"] for paid in payments)

    assert web.get(second, headers=payments[0]).status_code == 402
    assert web.get(first, headers=payment(wallet, web.get(first))).json() == GOODS
    assert [sale.resource for sale in stage.sales] == [SHOP] * 3


def test_signing_in_at_a_seller_with_jobs_gives_the_job_again(stage, web, wallet):
    stage.seller(job_polls=1, sign_in=True)
    job = web.get(SHOP, headers=payment(wallet, web.get(SHOP))).headers["location"]

    assert web.get(SHOP, headers=proof(wallet, web.get(SHOP))).headers["location"] == job


def test_only_an_address_that_paid_for_the_path_can_sign_in(stage, web, wallet):
    stage.seller("https://shop.example.com/books/{id}", sign_in=True)
    one, two = (f"https://shop.example.com/books/{n}" for n in (1, 2))
    assert web.get(one, headers=proof(wallet, web.get(one))).status_code == 402
    web.get(one, headers=payment(wallet, web.get(one)))

    again = web.get(one + "?page=2", headers=proof(wallet, web.get(one)))

    assert again.json() == GOODS and "payment-response" not in again.headers and len(stage.sales) == 1
    assert web.get(two, headers=proof(wallet, web.get(two))).status_code == 402


def test_a_wrong_proof_is_refused(stage, web, wallet):
    refusal = web.get(BOOK)
    web.get(BOOK, headers=payment(wallet, refusal))
    good = proof(wallet, refusal)
    wrong = [
        proof(wallet, refusal, domain="other.example.com"),
        proof(wallet, refusal, uri="https://other.example.com/v1/book"),
        proof(wallet, refusal, nonce="12345678"),
        proof(wallet, refusal, issuedAt="2020-01-01T00:00:00Z"),
        proof(wallet, refusal, issuedAt="2099-01-01T00:00:00Z"),
        proof(wallet, refusal, address=wallet.address.lower()),
        proof(accounts.load().create(), refusal, address=wallet.address),
        *({"SIGN-IN-WITH-X": text} for text in ("nonsense", b64({"nonce": []}))),
    ]

    assert {web.get(BOOK, headers=headers).status_code for headers in wrong} == {402}
    assert web.get(BOOK, headers=good).status_code == 200
    stage.token.now = lambda: int(time.time()) + 301
    assert web.get(BOOK, headers=good).status_code == 402
