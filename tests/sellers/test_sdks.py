"""The unmodified `openai` and `anthropic` packages, blocking and async, stream through `client.transport()`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import httpx2
import pytest

from tests.support.chat import HOST, QUESTION, Chat, all_at_once, lose_each_answer_once, sample
from tests.support.stage import DROP, Hold, once, settle_then, when_paid

pytestmark = pytest.mark.slow


class Sdk:
    """One of the four clients. `tries` counts its requests, with its own retries."""

    def __init__(self, package, is_async, transport, **options):
        # Every run of pytest imports this module, and few of them need these large packages.
        self.package = import_module(package)
        self.tries = 0
        self._is_async, self._transport, self._options = is_async, transport, options

    def ask(self, on_token=lambda _: None):
        """The tokens of one answer. `on_token` gets each as it arrives."""
        tokens = []

        def take(event):
            if token := _token_in(event):
                on_token(token)
                tokens.append(token)

        if self._is_async:
            asyncio.run(self._ask_async(take))
        else:
            self._ask_blocking(take)
        return tokens

    def give_up_when(self, event):
        """Ask, and cancel the call once `event` is set, as `asyncio.timeout` would."""

        async def ask_and_cancel():
            asking = asyncio.create_task(self._ask_async(lambda _: None))
            assert await asyncio.to_thread(event.wait, 30)
            assert asking.cancel()
            await asyncio.wait([asking])

        asyncio.run(ask_and_cancel())

    def _ask_blocking(self, take):
        with httpx2.Client(transport=self._transport, event_hooks={"request": [self._count]}) as http:
            for event in self._endpoint(http).create(**QUESTION):
                take(event)

    async def _ask_async(self, take):
        async def count(request):
            self._count(request)

        async with httpx2.AsyncClient(transport=self._transport, event_hooks={"request": [count]}) as http:
            async for event in await self._endpoint(http).create(**QUESTION):
                take(event)

    def _count(self, _request):
        self.tries += 1

    def _endpoint(self, http):
        options = {"api_key": "none", "http_client": http, **self._options}
        if self.package.__name__ == "openai":
            client = self.package.AsyncOpenAI if self._is_async else self.package.OpenAI
            return client(base_url=f"https://{HOST}/v1", **options).chat.completions
        client = self.package.AsyncAnthropic if self._is_async else self.package.Anthropic
        return client(base_url=f"https://{HOST}", **options).messages


def _token_in(event):
    if hasattr(event, "choices"):
        return event.choices[0].delta.content
    return event.delta.text if event.type == "content_block_delta" else None


@pytest.fixture
def chat(stage, internet):
    return Chat(stage)


@pytest.fixture(params=["openai", "openai async", "anthropic", "anthropic async"])
def sdk_on(request):
    """Makes an `Sdk` on a transport. Keywords are the SDK's own options."""
    package, _, is_async = request.param.partition(" ")
    return lambda transport, **options: Sdk(package, bool(is_async), transport, **options)


@pytest.fixture(params=[True, False], ids=["shared", "not shared"])
def share(request):
    return request.param


def test_the_first_token_arrives_while_the_seller_holds_the_rest(stage, chat, sdk_on, share):
    chat.may_finish.clear()
    early = []

    def on_token(token):
        if not chat.went_past_first_token:
            early.append(token)
        chat.may_finish.set()

    tokens = sdk_on(stage.buyer().transport(share=share)).ask(on_token)

    assert (early, tokens) == (sample(1)[:1], sample(1))
    chat.assert_paid(1)


def test_the_same_question_after_a_whole_answer_is_a_new_purchase(stage, chat, sdk_on, share):
    """An SDK may stop reading at the last event, before the body has ended. It has had its answer all the same."""
    sdk = sdk_on(stage.buyer().transport(share=share))

    assert [sdk.ask(), sdk.ask()] == [sample(1), sample(2)]
    chat.assert_paid(2)


def test_five_identical_calls_at_once_give_five_samples(stage, chat, sdk_on):
    stage.on_seller = all_at_once(5)
    sdk = sdk_on(stage.buyer().transport(share=False), max_retries=0)

    with ThreadPoolExecutor(5) as threads:
        answers = list(threads.map(lambda _: sdk.ask(), range(5)))

    assert sorted(answers) == [sample(number) for number in range(1, 6)]
    chat.assert_paid(5)


def test_a_retry_after_a_lost_answer_pays_once(stage, chat, sdk_on, share):
    stage.on_seller = lose_each_answer_once()

    assert sdk_on(stage.buyer().transport(share=share)).ask() == sample(1)
    chat.assert_paid(1)


def test_retries_stop_when_the_seller_has_the_money_and_will_not_answer_again(stage, chat, sdk_on, share):
    stage.on_seller = when_paid(once(settle_then(DROP)))
    sdk = sdk_on(stage.buyer().transport(share=share))

    with pytest.raises(sdk.package.APIStatusError, match="answer lost"):
        sdk.ask()
    chat.assert_paid(1)


def test_the_sdks_own_timeout_does_not_end_the_wait_for_a_paid_answer(stage, chat, sdk_on, share):
    sdk = sdk_on(stage.buyer().transport(share=share), timeout=0.001)

    assert (sdk.ask(), sdk.tries) == (sample(1), 1)
    chat.assert_paid(1)


@pytest.mark.parametrize("package", ["openai", "anthropic"])
@pytest.mark.parametrize("served", [False, True], ids=["before it settles", "after"])
def test_a_retry_after_the_callers_own_deadline_pays_once(stage, chat, package, share, served):
    hold = Hold(served=served)
    stage.on_seller = when_paid(once(hold))
    sdk = Sdk(package, True, stage.buyer().transport(share=share))

    sdk.give_up_when(hold.arrived)
    hold.release()

    assert sdk.ask() == sample(1)
    chat.assert_paid(1)


def test_a_retry_after_a_stream_has_timed_out_pays_once(stage, chat, sdk_on, share):
    chat.may_finish.clear()
    sdk = sdk_on(stage.buyer(timeout_ms=1000).transport(share=share), timeout=1)
    with pytest.raises((httpx2.ReadTimeout, sdk.package.APITimeoutError)):
        sdk.ask()
    chat.may_finish.set()

    with pytest.raises(sdk.package.APIStatusError, match=r"answer lost.*The part that arrived is saved"):
        sdk.ask()
    chat.assert_paid(1)
