"""Node's `openai` and curl, which know nothing of x402, stream from a seller through the server's `/via`."""

import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pytest

from tests.interop.programs import SELLER_MODULES, installed
from tests.support.chat import HOST, QUESTION, Chat, all_at_once, lose_each_answer_once, sample
from tests.support.needs import program
from tests.support.served import Served
from tests.support.stage import DROP, Hold, once, settle_then, wait_for, when_paid

pytestmark = pytest.mark.interop

TOKEN = secrets.token_urlsafe()


class Caller:
    """A running program that asks one question. Its output goes to files in `home`, to be read while it runs."""

    def __init__(self, command, home):
        self._output, self._errors = home / "output", home / "errors"
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        with self._output.open("w") as output, self._errors.open("w") as errors:
            self._process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)

    @property
    def lines(self):
        """The complete lines of its output so far."""
        return self._output.read_text().split("\n")[:-1]

    @property
    def errors(self):
        return self._errors.read_text()

    def exit_code(self):
        return self._process.wait(60)

    def answer(self):
        assert self.exit_code() == 0, self.errors
        return self.tokens

    def stop(self):
        self._process.kill()
        self._process.wait()


class NodeOpenAI(Caller):
    def __init__(self, base_url, home, *, retries=0, seconds=60):
        # Node looks for an imported package in the directories above the script.
        (home / "node_modules").symlink_to(installed("openai", SELLER_MODULES).parent)
        script = shutil.copy(Path(__file__).with_name("openai_client.mjs"), home)
        options = {"baseURL": base_url, "apiKey": TOKEN, "maxRetries": retries, "timeout": seconds * 1000}
        super().__init__(["node", script, json.dumps(options), json.dumps(QUESTION)], home)

    @property
    def tokens(self):
        return self.lines

    @property
    def retries(self):
        """How many retries it has begun."""
        return self.errors.count("Sending a request") - 1


class Curl(Caller):
    def __init__(self, base_url, home, *, retries=0, seconds=60, token_header=f"X402-Token: {TOKEN}"):
        self._headers = home / "headers"
        command = [
            *(program("curl"), "--disable", "--no-progress-meter", "--no-buffer", "--fail"),
            *("--retry", str(retries), "--max-time", str(seconds), "--dump-header", self._headers),
            *("--header", token_header, "--header", "Content-Type: application/json"),
            *("--data", json.dumps(QUESTION), f"{base_url}/chat/completions"),
        ]
        super().__init__(command, home)

    @property
    def tokens(self):
        chunks = [json.loads(line.removeprefix("data: ")) for line in self.lines if line.startswith("data: {")]
        return [chunk["choices"][0]["delta"]["content"] for chunk in chunks]

    @property
    def retries(self):
        """How many retries it has announced. It makes each a second or more later."""
        return len(re.findall(r"Will\s+(Warning: )?retry", self.errors))

    @property
    def headers(self):
        return {name.lower(): value for name, value in re.findall(r"(?m)^([\w-]+): (.*)$", self._headers.read_text())}


@pytest.fixture
def chat(stage, internet):
    return Chat(stage)


@pytest.fixture
def start(stage, chat, tmp_path):
    """Starts a `Caller` against a running server. Keywords are the caller's options."""
    homes = (tmp_path / f"caller-{number}" for number in itertools.count())

    def start(kind, **options):
        (home := next(homes)).mkdir()
        caller = kind(base_url, home, **options)
        running.callback(caller.stop)
        return caller

    with ExitStack() as running:
        env = stage.env(http_token=TOKEN, fetch_max_usd="0.05")
        server = running.enter_context(Served(env, tmp_path / "server.log"))
        base_url = server.address.replace("/mcp", f"/via/{HOST}/v1")
        yield start


each_caller = pytest.mark.parametrize("kind", [NodeOpenAI, Curl])


@each_caller
def test_the_first_token_arrives_while_the_seller_holds_the_rest(stage, chat, start, kind):
    chat.may_finish.clear()
    caller = start(kind)

    assert (wait_for(lambda: caller.tokens), chat.went_past_first_token) == (sample(1)[:1], False)
    chat.may_finish.set()

    assert caller.answer() == sample(1)
    assert TOKEN not in repr(stage.seen)
    chat.assert_paid(1)


@pytest.mark.parametrize("header", ["X402-Token: {}", "Authorization: Bearer {}", "X-Api-Key: {}"])
def test_each_of_three_headers_takes_the_token_and_the_answer_names_its_payment(stage, chat, start, header):
    curl = start(Curl, token_header=header.format(TOKEN))

    assert curl.answer() == sample(1)
    assert curl.headers["content-type"].startswith("text/event-stream")
    assert Decimal(curl.headers["x402-paid-usd"]) == Decimal("0.01")
    assert curl.headers["x402-payment-id"] == str(max(row["id"] for row in stage.rows()))
    assert TOKEN not in repr(stage.seen)


@each_caller
def test_the_same_question_after_a_whole_answer_is_a_new_purchase(chat, start, kind):
    assert [start(kind).answer(), start(kind).answer()] == [sample(1), sample(2)]
    chat.assert_paid(2)


@each_caller
def test_five_identical_calls_at_once_give_five_samples(stage, chat, start, kind):
    stage.on_seller = all_at_once(5)

    callers = [start(kind) for _ in range(5)]

    assert sorted(caller.answer() for caller in callers) == [sample(number) for number in range(1, 6)]
    chat.assert_paid(5)


@each_caller
def test_a_retry_after_a_lost_answer_pays_once(stage, chat, start, kind):
    stage.on_seller = lose_each_answer_once()

    assert start(kind, retries=2).answer() == sample(1)
    chat.assert_paid(1)


@each_caller
def test_retries_stop_when_the_seller_has_the_money_and_will_not_answer_again(stage, chat, start, kind):
    stage.on_seller = when_paid(once(settle_then(DROP)))

    caller = start(kind, retries=5)

    assert caller.exit_code() != 0
    assert re.search(r"(Error|error): 402", caller.errors), caller.errors
    chat.assert_paid(1)


@each_caller
def test_a_retry_after_the_callers_own_timeout_pays_once(stage, chat, start, kind):
    """The seller answers when Node's retry has begun, and for curl in the pause before the retry."""
    hold = Hold()
    stage.on_seller = when_paid(hold)
    caller = start(kind, retries=5, seconds=2)

    assert hold.arrived.wait(30)
    retries = caller.retries
    wait_for(lambda: caller.retries > retries)
    hold.release()

    assert caller.answer() == sample(1)
    chat.assert_paid(1)
