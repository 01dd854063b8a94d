"""Calls that share a request are each judged on their own cap."""

import asyncio

import pytest

from tests.support.stage import Hold, url, wait_for


@pytest.mark.parametrize("first", ["the list", "the single look-up"])
def test_a_look_up_that_joins_a_request_of_score_many_is_not_refused_on_its_budget(stage, first):
    # The list is planned at $0.010. At this price its cap has room for one of its two requests.
    stage.offer(amount="6000")
    hold = Hold()
    stage.on_request = lambda seen, serve: hold(seen, serve) if seen.json["resource"] == url(2) else serve()

    async def both():
        async with stage.async_client(max_usd="0.01") as client:
            calls = {}
            starts = {
                "the list": (lambda: client.score_many(resources=[url(1), url(2)]), lambda: stage.payments),
                "the single look-up": (lambda: client.trust_score(resource=url(2)), hold.arrived.is_set),
            }
            for name in sorted(starts, key=first.__ne__):
                start, is_under_way = starts[name]
                calls[name] = asyncio.create_task(start())
                await asyncio.to_thread(wait_for, is_under_way)
            await client.saved()
            hold.release()
            return await calls["the list"], await calls["the single look-up"]

    scores, single = asyncio.run(both())

    assert (single.data.resource, stage.signed) == (url(2), 12_000)
    assert url(1) in [row.resource for row in scores.rows]
    assert single.charged and float(scores.cost_usd) == 0.006
