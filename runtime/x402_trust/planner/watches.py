"""Buys a watch for each endpoint in a list that has none yet. One cap covers all the purchases."""

from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from x402_trust.base import urls
from x402_trust.base.money import usd
from x402_trust.caps.call import CallCap
from x402_trust.errors import X402TrustError
from x402_trust.http.status import NotCharged
from x402_trust.records.calls import Plan, Result, Step
from x402_trust.service.calls import TrustService
from x402_trust.store.watches import CREATE, WatchRecord
from x402_trust.verification.subject import endpoint_of
from x402_trust_api import models
from x402_trust_api.operations import OPERATIONS

WatchResult = Result[models.Watch] | X402TrustError


@dataclass(frozen=True)
class WatchPlan:
    """The watches to buy. `watched` maps each URL that is skipped to the active watch that it already has."""

    to_buy: list[str]
    watched: dict[str, WatchRecord]
    plan: Plan


def live_watches(records: Iterable[WatchRecord]) -> dict[str, WatchRecord]:
    """Maps each endpoint to its first active watch in `records`."""
    live: dict[str, WatchRecord] = {}
    for record in records:
        if record.status == "active" and (endpoint := endpoint_of(record.endpoint)):
            live.setdefault(endpoint, record)
    return live


def plan_watches(wanted: list[str], records: Iterable[WatchRecord]) -> WatchPlan:
    live, first = live_watches(records), dict[str, str]()
    for url in wanted:
        first.setdefault(urls.endpoint(url), url)
    watched = {url: live[endpoint] for endpoint, url in first.items() if endpoint in live}
    to_buy = [url for url in first.values() if url not in watched]
    price = OPERATIONS[CREATE].routes[0].price * len(to_buy)
    plan = Plan(
        steps=[Step(tier=None, requests=len(to_buy), urls=len(to_buy), price_usd=usd(price))] if to_buy else [],
        price=price,
        price_usd=usd(price),
        to_buy=len(to_buy),
        cached=len(watched),
        duplicates=len(wanted) - len(first),
        invalid=[],
    )
    return WatchPlan(to_buy, watched, plan)


async def buy_watches(
    service: TrustService, endpoints: list[str], choices: Mapping[str, Any], cap: int
) -> AsyncIterator[tuple[str, WatchResult]]:
    """Buy the watches one at a time. Stop after a failure that could happen again and cost money each time."""
    call_cap = CallCap(cap)
    for endpoint in endpoints:
        try:
            yield endpoint, await service.call(CREATE, {"endpoint": endpoint, **choices}, call_cap)
        except X402TrustError as error:
            yield endpoint, error
            if not (isinstance(error, NotCharged) or (error.payment is None and error.status in (400, 404, 422))):
                return
