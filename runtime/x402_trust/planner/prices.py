"""Finds the cheapest mix of bulk requests and single look-ups. No I/O: the price table is passed in."""

from collections.abc import Sequence

from x402_trust_api.operations import Route


def cheapest(count: int, routes: Sequence[Route]) -> list[tuple[Route, int]]:
    """The cheapest requests that cover `count` URLs, largest first, each with the number of URLs in it.

    A route without a capacity takes one URL. If two plans cost the same, the one with fewer requests is chosen.
    """
    # best[n] describes the cheapest plan for n URLs: its price, its number of requests, and the index of one of its
    # routes.
    best = [(0, 0, 0)]
    for n in range(1, count + 1):
        rests = (best[max(0, n - _capacity(route))] for route in routes)
        best.append(min((price + routes[i].price, requests + 1, i) for i, (price, requests, _) in enumerate(rests)))

    chosen = []
    left = count
    while left > 0:
        chosen.append(routes[best[left][2]])
        left -= _capacity(chosen[-1])

    plan = []
    left = count
    for route in sorted(chosen, key=_capacity, reverse=True):
        plan.append((route, min(left, _capacity(route))))
        left -= plan[-1][1]
    return plan


def _capacity(route: Route) -> int:
    return route.capacity or 1
