"""Waits for a seller's job, by asking its URL again and again until the goods are there or the time is over."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import httpx

from x402_trust.base.threads import call_back
from x402_trust.errors import X402TrustError, with_facts
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.status import retry_after_of
from x402_trust.payment.outcome import Outcome
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.goods import Goods
from x402_trust.sellers.request import SellerRequest

_SHORTEST_PAUSE = 0.25
# Without a Retry-After, the pause doubles from the first of these to the second.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0
_NOT_FOR_A_POLL = ("content-type", "idempotency-key")
_GO_ON = "The job is paid for. Repeating this call goes on waiting for it, and pays nothing new."


async def until_finished(
    first: Outcome[Goods], call: Fetch, poll: Callable[[SellerRequest], Awaitable[Outcome[Goods]]]
) -> Outcome[Goods]:
    """`first` is the reply that has named the job. Its payment stays open until the job has come to an end."""
    started, pause = time.monotonic(), _FIRST_PAUSE
    paid = latest = first.result().result
    asked_for = _retry_after(latest)
    while latest.job:
        waited = time.monotonic() - started
        if (left := call.wait_seconds - waited) <= 0 or (asked_for or 0) > left:
            warning = f"The job has not finished after {waited:.0f} s. {_GO_ON}"
            unfinished = Goods(paid if latest is paid else _as_one(paid, latest))
            return Outcome(unfinished.with_warnings(warning), paid=first.paid)
        if call.progress:
            await call_back(call.progress, int(waited), call.wait_seconds)
        await asyncio.sleep(min(left, pause if asked_for is None else max(asked_for, _SHORTEST_PAUSE)))
        pause = min(2 * pause, _LONGEST_PAUSE)

        outcome = await poll(_poll_of(call.request, latest.job.url))
        if isinstance(error := outcome.value, X402TrustError):
            if isinstance(error, BrokenExchange) and error.reason != "response_too_large" and not outcome.paid:
                continue
            hint = f"{error.hint} {_GO_ON}"
            return replace(outcome, value=with_facts(error, hint=hint, payment=error.payment or paid.payment))
        goods = outcome.result()
        asked_for = _retry_after(goods.result)
        if goods.result.status_code >= 500 or goods.result.status_code in (408, 429):
            continue
        if outcome.paid or not goods.result.job:
            has_failed = goods.result.status_code >= 400
            result = _as_one(paid, replace(goods.result, job=latest.job) if has_failed else goods.result)
            to_close = outcome.to_close if outcome.paid else first.to_close
            return replace(outcome, value=replace(goods, result=result), to_close=to_close)
        latest = goods.result
    return first


def put_off(first: Outcome[Goods]) -> Outcome[Goods]:
    """The outcome of a wait that cannot begin. The payment stays open, as after a wait that has run out of time."""
    warning = f"The job was not waited for, because the ledger has failed. {_GO_ON}"
    return Outcome(first.result().with_warnings(warning), paid=first.paid)


def _poll_of(request: SellerRequest, url: str) -> SellerRequest:
    moved = request.redirected(url)
    kept = [(name, value) for name, value in moved.headers.multi_items() if name not in _NOT_FOR_A_POLL]
    return replace(moved, method="GET", body=None, headers=httpx.Headers(kept, encoding="utf-8"))


def _retry_after(result: FetchResult) -> int | None:
    return retry_after_of(Reply(result.status_code, result.headers, b""))


def _as_one(paid: FetchResult, polled: FetchResult) -> FetchResult:
    """The poll's reply, with the facts of the purchase that started the job."""
    return replace(
        polled,
        payment=polled.payment or paid.payment,
        charged=paid.charged or polled.charged,
        decision=paid.decision if polled.decision is None else polled.decision,
        check_usd=paid.check_usd + polled.check_usd,
        warnings=tuple(dict.fromkeys((*paid.warnings, *polled.warnings))),
    )
