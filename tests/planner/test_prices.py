"""The planner against a search through every mix of tiers."""

import itertools
from dataclasses import replace

import pytest

from x402_trust.planner.prices import cheapest
from x402_trust_api.operations import OPERATIONS

pytestmark = pytest.mark.slow

SINGLE, *TIERS = ROUTES = (*OPERATIONS["x402_trust_score"].routes, *OPERATIONS["x402_trust_bulk"].routes)
LARGEST = 1000


def brute_force(tiers, single_price):
    """The least price for each count: every mix of tiers is tried, and topped up with single look-ups."""
    by_room = {}
    for counts in itertools.product(*(range(LARGEST // tier.capacity + 1) for tier in tiers)):
        room = sum(n * tier.capacity for n, tier in zip(counts, tiers, strict=True))
        if room < LARGEST + 500:
            price = sum(n * tier.price for n, tier in zip(counts, tiers, strict=True))
            by_room[room] = min(price, by_room.get(room, price))
    return {
        count: min(price + max(0, count - room) * single_price for room, price in by_room.items())
        for count in range(1, LARGEST + 1)
    }


def price_of(count, routes):
    plan = cheapest(count, routes)
    assert sum(size for _, size in plan) == count
    assert all(0 < size <= (route.capacity or 1) for route, size in plan)
    return sum(route.price for route, _ in plan)


def test_the_plan_is_the_cheapest_for_every_size_to_1000():
    assert {count: price_of(count, ROUTES) for count in range(1, LARGEST + 1)} == brute_force(TIERS, SINGLE.price)


@pytest.mark.parametrize(
    "prices", [(1000, 45_000, 200_000, 325_000, 400_000, 500_000), (9000, 20_000, 60_000, 500_000, 210_000, 900_000)]
)
def test_the_plan_follows_a_changed_price_table(prices):
    single, *tiers = routes = [replace(route, price=price) for route, price in zip(ROUTES, prices, strict=True)]
    least = brute_force(tiers, single.price)

    assert all(price_of(count, routes) == least[count] for count in range(1, LARGEST + 1, 37))


def test_without_single_look_ups_the_plan_is_the_cheapest_mix_of_tiers():
    least = brute_force(TIERS, single_price=10**9)

    assert all(price_of(count, TIERS) == least[count] for count in range(1, LARGEST + 1, 37))
