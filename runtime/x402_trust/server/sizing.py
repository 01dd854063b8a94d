"""Making JSON fit a number of bytes. MCP hosts discard a result that is too large, even one that was paid for."""

import bisect
from collections.abc import Callable
from itertools import islice
from typing import Any

from pydantic_core import to_json

from x402_trust.client.shapes import Json

_ESSENTIAL = ("paid", "status", "decision", "reason", "savedId", "sandbox")


def compact(value: object) -> str:
    return to_json(value).decode()


def fits(value: object, limit: int) -> bool:
    return not limit or len(to_json(value)) <= limit


def largest(build: Callable[[int], Json], most: int, limit: int) -> Json | None:
    """Return `build(n)` for the largest n from 1 to `most` whose result fits the limit, or None if none fits."""
    # Find an upper bound by doubling, so that no trial result is much larger than the limit.
    most, high = min(most, limit or most), 1
    while high < most and fits(build(high), limit):
        high *= 2
    count = bisect.bisect_left(range(1, min(high, most) + 1), True, key=lambda n: not fits(build(n), limit))
    return build(count) if count else None


def shrink(value: Any, items: int, characters: int = 300, depth: int = 6) -> Any:
    """Return the value with its lists cut to `items`, its strings to `characters` and its nesting to `depth`."""
    if isinstance(value, str):
        return value if len(value) <= characters else f"{value[:characters]}..."
    if not isinstance(value, list | dict):
        return value
    if not depth:
        return type(value)()
    if isinstance(value, list):
        return [shrink(item, items, characters, depth - 1) for item in value[:items]]
    members = islice(value.items(), max(items, 40))
    return {name[:characters]: shrink(member, items, characters, depth - 1) for name, member in members}


def cut_to_fit(document: Json, limit: int) -> Json:
    """Cut any result until it fits, and add a hint that says so. This is the last resort when no summary fits."""
    if fits(document, limit):
        return document
    note = "Lists and texts were cut to fit X402_TRUST_MAX_RESULT_BYTES."
    marked = {**document, "summary": True, "hint": f"{document.get('hint', '')} {note}".strip()}

    def cut(items: int, characters: int = 300, depth: int = 6) -> Json:
        return {**shrink(marked, items, characters, depth), "hint": marked["hint"][:600]}

    candidates = (largest(cut, limit, limit), cut(1, 100, 3), cut(0, 70, 2), cut(0, 70, 1))
    essential = {name: marked[name] for name in _ESSENTIAL if name in marked} | {"summary": True, "hint": note}
    return next((candidate for candidate in candidates if candidate and fits(candidate, limit)), essential)
