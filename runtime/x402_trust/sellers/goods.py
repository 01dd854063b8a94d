"""A seller's reply to a payment: what is saved of it, and how that becomes a result again."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import httpx

from x402_trust.base.text import without
from x402_trust.http.transport import Reply
from x402_trust.payment.body import InMemory, read_all
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.headers import by_name
from x402_trust.sellers.masking import Secrets

_COOKIES = ("set-cookie", "set-cookie2")
# The body cannot be read without these, and a caller's `format=json` must not spoil `application/json`.
_NEVER_MASKED = ("content-type", "content-encoding")
# A parameter in a URL's path, as in `/item;jsessionid=4711`, does the job of a cookie or a query.
_PATH_PARAMETERS = re.compile(r'(/[^\s/;?#<>"]*;)[^\s/?#<>",]+')


def result_of(reply: Reply) -> FetchResult:
    """The body is in one piece now, so the header that described its transfer goes."""
    headers = reply.headers.copy()
    headers.pop("transfer-encoding", None)
    return FetchResult(reply.status, headers, reply.body)


def to_save(reply: Reply, order: Order, secrets: Secrets) -> Answer:
    result = result_of(reply)
    # The exact headers can hold cookies and the caller's query, so only a repeat of the same request can read them.
    sealed = order.seal(json.dumps(result.headers.multi_items()))
    return Answer(InMemory(reply.body), _in_the_clear(result, secrets) | {"headers": sealed}, status=reply.status)


def free_to_save(result: FetchResult, secrets: Secrets) -> Answer:
    return Answer(InMemory(result.content), _in_the_clear(result, secrets))


async def delivered(delivery: Delivery, order: Order) -> FetchResult:
    answer = delivery.answer
    # Reading the body also shows whether the answer was changed on disk, so that comes first.
    content = await read_all(answer.body)
    pairs = json.loads(order.unseal(answer.question["headers"]))
    return FetchResult(
        status_code=answer.question["status"],
        headers=httpx.Headers([(name, value) for name, value in pairs], encoding="utf-8"),
        content=content,
        payment=delivery.payment,
        charged=delivery.age_seconds is None,
        saved_id=delivery.saved_id,
        warnings=delivery.warnings,
    )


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
