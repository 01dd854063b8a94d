"""A seller's reply to a payment: what is saved of it, and how that becomes a result again."""

import json
from collections.abc import Sequence
from dataclasses import replace

import httpx

from x402_trust.base.text import without
from x402_trust.http.transport import Reply
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.sellers.result import FetchResult, result_of


def to_save(reply: Reply, order: Order, secrets: Sequence[str]) -> Answer:
    # A reply's headers can repeat the caller's query, so only a repeat of the same request can read them.
    headers = order.seal(json.dumps(result_of(reply).headers.multi_items()))
    content_type = reply.headers.get("content-type")
    question = {"status": reply.status, "contentType": content_type, "headers": headers}
    return Answer(reply.body, question, status=reply.status)


def free_to_save(result: FetchResult, secrets: Sequence[str]) -> Answer:
    return Answer(result.content, {"status": result.status_code, "contentType": result.headers.get("content-type")})


def delivered(delivery: Delivery, order: Order) -> FetchResult:
    answer = delivery.answer
    pairs = json.loads(order.unseal(answer.question["headers"]))
    return FetchResult(
        status_code=answer.question["status"],
        headers=httpx.Headers([(name, value) for name, value in pairs], encoding="utf-8"),
        content=answer.body,
        payment=delivery.payment,
        charged=delivery.age_seconds is None,
        saved_id=delivery.saved_id,
        warnings=delivery.warnings,
    )


def failed(reply: Reply, secrets: Sequence[str]) -> FetchResult:
    """A reply that brought no goods. It goes into an error, so the caller's secrets are masked."""
    text = without(reply.body.decode(errors="surrogateescape"), secrets)
    result = replace(result_of(reply), content=text.encode(errors="surrogateescape"))
    result.headers["content-length"] = str(len(result.content))
    return result
