"""Converts a seller's reply into a saved answer, and a saved answer back into a result."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import httpx

from x402_trust.base.text import without
from x402_trust.http.download import Download
from x402_trust.http.reply import PIECE_BYTES, Reply
from x402_trust.http.spool import Spool
from x402_trust.payment.body import Body, InMemory, read_all
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.records.fetch import FetchResult, Job
from x402_trust.sellers.headers import by_name
from x402_trust.sellers.masking import Secrets

_COOKIES = ("set-cookie", "set-cookie2")
# The body cannot be read without these headers. For example, a caller's `format=json` must not mask a part of
# `application/json`.
_NEVER_MASKED = ("content-type", "content-encoding")
# A parameter in a URL's path, as in `/item;jsessionid=4711`, can be as secret as a cookie or a query.
_PATH_PARAMETERS = re.compile(r'(/[^\s/;?#<>"]*;)[^\s/?#<>",]+')


@dataclass(frozen=True)
class Goods:
    """A seller's answer. If `body` is set, the bytes are there, and not in the result."""

    result: FetchResult
    body: Body | Download | None = None

    def with_warnings(self, *warnings: str) -> "Goods":
        return replace(self, result=replace(self.result, warnings=(*self.result.warnings, *warnings)))


def result_of(reply: Reply) -> FetchResult:
    """The reply as a result. Transfer-Encoding is dropped, because the body is no longer in chunks."""
    headers = reply.headers.copy()
    headers.pop("transfer-encoding", None)
    return FetchResult(reply.status, headers, reply.body)


def to_save(reply: Reply, order: Order, secrets: Secrets, job: httpx.URL | None) -> Answer:
    result = result_of(reply)
    # The exact headers can contain cookies and the caller's query. They are encrypted, so that only a repeat of the
    # same request can read them.
    sealed = order.seal(json.dumps(result.headers.multi_items()))
    question = _in_the_clear(result, secrets) | {"headers": sealed}
    if job:
        question["job"] = order.seal(str(job))
    body = reply.stream if isinstance(reply.stream, Spool) else InMemory(reply.body)
    return Answer(body, question, status=reply.status)


def free_to_save(result: FetchResult, secrets: Secrets) -> Answer:
    return Answer(InMemory(result.content), _in_the_clear(result, secrets))


async def delivered(delivery: Delivery, order: Order) -> Goods:
    answer, body = delivery.answer, delivery.answer.body
    # A saved body is read first, because reading it also checks that the answer was not changed on disk.
    is_whole = isinstance(body, InMemory) or not (isinstance(body, Spool) or body.size > PIECE_BYTES)
    content = await read_all(body) if is_whole else b""
    if not (is_whole or isinstance(body, Spool)):
        async for _ in body.pieces():
            pass
    pairs = json.loads(order.unseal(answer.question["headers"]))
    result = FetchResult(
        status_code=answer.question["status"],
        headers=httpx.Headers([(name, value) for name, value in pairs], encoding="utf-8"),
        content=content,
        payment=delivery.payment,
        charged=delivery.age_seconds is None,
        saved_id=delivery.saved_id,
        warnings=delivery.warnings,
        job=Job(order.unseal(answer.question["job"])) if "job" in answer.question else None,
    )
    return Goods(result, None if is_whole else body)


def failed(reply: Reply, secrets: Sequence[str]) -> FetchResult:
    """A reply that brought no goods. It goes into an error, so the caller's secrets are masked."""
    text = without(reply.body.decode(errors="surrogateescape"), secrets)
    result = result_of(reply)
    result = replace(result, headers=_masked(result.headers, secrets), content=text.encode(errors="surrogateescape"))
    result.headers["content-length"] = str(len(result.content))
    return result


def _in_the_clear(result: FetchResult, secrets: Secrets) -> dict[str, object]:
    """The facts that are stored unencrypted beside the body. Anyone who may open the saved answer can read them."""
    shown = {name: value for name, value in by_name(result.headers).items() if name not in _COOKIES}
    masked = secrets.mask_for_storage({name: value for name, value in shown.items() if name not in _NEVER_MASKED})
    shown |= {name: _without_path_parameters(value) for name, value in masked.items()}
    return {"status": result.status_code, "contentType": result.headers.get("content-type"), "shownHeaders": shown}


def _masked(headers: httpx.Headers, secrets: Sequence[str]) -> httpx.Headers:
    pairs = [
        (name, value if name in _NEVER_MASKED else _without_path_parameters(without(value, secrets)))
        for name, value in headers.multi_items()
    ]
    return httpx.Headers(pairs, encoding="utf-8")


def _without_path_parameters(text: str) -> str:
    return _PATH_PARAMETERS.sub(r"\1***", text)
