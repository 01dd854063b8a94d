"""A seller of a language model's streams, in the formats of OpenAI and Anthropic, and ways to lose its answers."""

import itertools
import json
import threading

import httpx

from tests.support.stage import DROP, when_paid

HOST = "models.example.com"
QUESTION = {"model": "any", "max_tokens": 10, "messages": [{"role": "user", "content": "Hi"}], "stream": True}
PRICE = 10_000
REPORT_PRICE = 5_000
_PATIENCE_SECONDS = 30


def sample(number):
    """The tokens of the answer that the model gives to its `number`th question."""
    return [f"Sample {number}", " ends", " here."]


class Chat:
    """No two of its answers are the same. While `may_finish` is clear, each one stops after its first token."""

    def __init__(self, stage):
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.went_past_first_token = False
        self._stage = stage
        self._numbers = itertools.count(1)
        self._sell("/v1/chat/completions", _as_openai)
        self._sell("/v1/messages", _as_anthropic)

    def _sell(self, path, events):
        def answer(_):
            tokens = self._tokens(next(self._numbers))
            return httpx.Response(200, content=events(tokens), headers={"Content-Type": "text/event-stream"})

        self._stage.seller(f"https://{HOST}{path}", PRICE, answer=answer)

    def _tokens(self, number):
        first, *rest = sample(number)
        yield first
        self.may_finish.wait(_PATIENCE_SECONDS)
        self.went_past_first_token = True
        yield from rest

    def assert_paid(self, times):
        """The seller was paid this often, and nothing else was signed but one report."""
        assert (len(self._stage.sales), self._stage.signed) == (times, times * PRICE + REPORT_PRICE)


def _as_openai(tokens):
    for token in tokens:
        chunk = {"id": "1", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": token}}]}
        yield f"data: {json.dumps(chunk)}\n\n".encode()
    yield b"data: [DONE]\n\n"


def _as_anthropic(tokens):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()

    yield event("message_start", message={"id": "1", "type": "message", "role": "assistant", "content": []})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for token in tokens:
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": token})
    yield event("content_block_stop", index=0)
    yield event("message_stop")


def all_at_once(count):
    """A hook that answers no payment until `count` of them are waiting."""
    barrier = threading.Barrier(count, timeout=_PATIENCE_SECONDS)
    return when_paid(lambda _, serve: (barrier.wait(), serve())[1])


def lose_each_answer_once():
    """A hook that takes a payment and hangs up. It gives the answer when the same payment comes again."""
    kept = {}

    def hook(seen, serve):
        nonce = seen.payment["payload"]["authorization"]["nonce"]
        if nonce in kept:
            return kept.pop(nonce)
        kept[nonce] = serve()
        return DROP

    return when_paid(hook)
