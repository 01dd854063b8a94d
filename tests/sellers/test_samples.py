"""With `transport(share=False)` identical calls are each bought, and a retry still pays once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.chat import HOST, QUESTION, Chat, all_at_once, lose_each_answer_once
from tests.support.stage import wait_for
from tests.support.tap import bought

URL = f"https://{HOST}/v1/chat/completions"
pytestmark = pytest.mark.slow


@pytest.fixture
def chat(stage, internet):
    chat = Chat(stage)
    yield chat
    chat.may_finish.set()


def sampler(stage, share=False):
    return httpx.Client(transport=stage.buyer().transport(share=share), timeout=60)


def at_once(clients):
    with ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(lambda http: http.post(URL, json=QUESTION).raise_for_status().text, clients))


def leave_after_the_first_token(http):
    with http.stream("POST", URL, json=QUESTION) as response:
        return next(response.iter_lines())


@pytest.mark.parametrize("clients", [1, 5])
def test_five_calls_at_once_give_five_samples(stage, chat, clients):
    stage.buyer().trust_score(resource=URL)
    stage.on_seller = all_at_once(5)

    assert len(set(at_once([sampler(stage) for _ in range(clients)] * (5 // clients)))) == 5
    chat.assert_paid(5)


def test_calls_that_share_follow_one_stream(stage, chat):
    http, all_are_reading = sampler(stage, share=True), threading.Barrier(3, chat.may_finish.set, 30)
    chat.may_finish.clear()

    def read(_):
        with http.stream("POST", URL, json=QUESTION) as response:
            all_are_reading.wait()
            return response.read()

    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(read, range(3)))) == 1
    chat.assert_paid(1)


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("has_ended", [False, True])
def test_exactly_one_call_takes_over_from_a_caller_that_left(stage, chat, elsewhere, has_ended):
    http = sampler(stage)
    chat.may_finish.clear()
    first = leave_after_the_first_token(http)
    if has_ended:
        chat.may_finish.set()
        wait_for(lambda client=stage.client(): any(answer.complete for answer in bought(client)))  # noqa: B008

    with ThreadPoolExecutor() as pool:
        calls = pool.submit(at_once, [sampler(stage) if elsewhere else http for _ in range(3)])
        wait_for(lambda: len(stage.sales) >= 3)
        chat.may_finish.set()

    assert sorted(text.startswith(first) for text in calls.result()) == [False, False, True]
    chat.assert_paid(3)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_no_call_takes_over_from_a_caller_that_is_only_slow(stage, chat, elsewhere):
    http = sampler(stage)

    with http.stream("POST", URL, json=QUESTION) as slow:
        (other,) = at_once([sampler(stage) if elsewhere else http])
        assert slow.read().decode() != other

    chat.assert_paid(2)


def test_each_lost_answer_is_collected_by_one_retry(stage, chat):
    http, stage.on_seller = sampler(stage), lose_each_answer_once()

    def with_a_retry(_):
        for _ in range(4):
            with suppress(httpx.TransportError):
                return http.post(URL, json=QUESTION).text
        return None

    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(with_a_retry, range(3))) - {None}) == 3
    chat.assert_paid(3)


def test_calls_with_one_idempotency_key_pay_once(stage, chat):
    http = sampler(stage)
    http.headers["Idempotency-Key"] = "once"

    assert len(set(at_once([http] * 3))) == 1
    chat.assert_paid(1)


def test_a_retry_that_cannot_look_for_its_payment_signs_no_other(stage, chat):
    http = sampler(stage)
    chat.may_finish.clear()
    first = leave_after_the_first_token(sampler(stage))
    chat.may_finish.set()
    wait_for(lambda client=stage.client(): any(answer.complete for answer in bought(client)))  # noqa: B008

    def the_ledger_is_back(seen, serve):
        stage.alter("ALTER TABLE away RENAME TO payments")
        stage.on_seller = None
        return serve()

    stage.alter("ALTER TABLE payments RENAME TO away")
    stage.on_seller = the_ledger_is_back

    assert http.post(URL, json=QUESTION).text.startswith(first)
    chat.assert_paid(1)
