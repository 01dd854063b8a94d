"""Summaries of answers that are too large for a host. Each says how to read the rest for free."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from x402_trust.client.shapes import Json
from x402_trust.server.sizing import cut_to_fit, largest, shrink
from x402_trust.service.request import BULK

_HISTORY = "x402_endpoint_history"
# The order of verdicts, worst first. An unknown verdict gets rank 2, just after the two that forbid paying.
_VERDICT_RANK = {"avoid": 0, "not-payable": 1, "caution": 3, "unverified": 4, "parameterize": 5, "not-found": 6}
_VERDICT_RANK |= {"free": 7, "proceed": 8}
_ENVELOPE = ("$schema", "signature")


def of_answer(tool: str, wrapped: Json, limit: int) -> Json:
    """Replace the answer in `wrapped["result"]` with a summary. The summary is our own work, so it has no signature."""
    answer, saved_id = wrapped["result"], wrapped.get("savedId")
    how = "`offset`, `limit` or `verdict`" if tool == BULK else "`pointer` to one of its fields, as in /name"
    hint = (
        f"The whole answer is saved. Read it for free: x402_saved with id {saved_id}, and {how}."
        if saved_id
        else "The whole answer could not be saved. Ask for less, or raise X402_TRUST_MAX_RESULT_BYTES."
    )
    head = {**shrink({**wrapped, "result": None}, 10), "summary": True, "hint": hint}
    facts = {k: shrink(v, 0) for k, v in answer.items() if not isinstance(v, list | dict) and k not in _ENVELOPE}
    if tool == BULK and isinstance(answer.get("results"), list):
        body = _rows([_short(row) for row in answer["results"]], facts)
    else:
        body = _outline(answer, facts, latest=tool == _HISTORY)
    return largest(lambda n: head | {"result": body(n)}, limit, limit) or cut_to_fit(head | {"result": body(0)}, limit)


def of_scores(document: Json, limit: int) -> Json:
    found = document["result"]
    saved_ids = list(dict.fromkeys(row["savedId"] for row in found["rows"] if "savedId" in row))
    hint = (
        "Rows are worst first. Every row is saved: read them for free with x402_saved, by the ids in savedIds. "
        "Calling again buys only what is missing, within X402_TRUST_CACHE_SECONDS."
    )
    kept = ("state", "amountUsd", "transaction", "delivered", "httpStatus")
    payments = [{name: payment[name] for name in kept if name in payment} for payment in document["payments"]]
    head = {**shrink({**document, "result": None, "payments": None}, 3), "summary": True, "hint": hint}
    rows = _rows(found["rows"], {"missingCount": len(found["missing"]), "invalidCount": len(found["invalid"])})

    def build(n: int) -> Json:
        lacking = {name: shrink(found[name], n) for name in ("missing", "invalid")}
        return head | {"payments": payments[:n], "savedIds": saved_ids[: 20 * max(n, 1)], "result": rows(n) | lacking}

    return largest(build, limit, limit) or cut_to_fit(build(0), limit)


def verdict_of(row: object) -> str:
    if not isinstance(row, dict):
        return "unknown"
    if row.get("found") is False:
        return "not-found"
    return verdict[:40] if isinstance(verdict := row.get("recommendation"), str) else "unknown"


def error_flags(row: Json) -> list[Any]:
    flags = row.get("flagsDetailed")
    return [flag.get("code") for flag in flags if _is_error(flag)] if isinstance(flags, list) else []


def _rows(rows: list[Json], facts: Json) -> Callable[[int], Json]:
    counts = Counter(map(verdict_of, rows))
    ordered = sorted(rows, key=_badness)
    tally = {"total": len(rows), "counts": dict(sorted(counts.items(), key=lambda pair: _VERDICT_RANK.get(pair[0], 2)))}
    return lambda n: {**facts, **tally, "rows": shrink(ordered[:n], max(n, 5))}


def _badness(row: Json) -> tuple[int, float]:
    score = row.get("score")
    rank = 0 if row.get("errorFlags") else _VERDICT_RANK.get(verdict_of(row), 2)
    return rank, score if isinstance(score, int | float) else -1


def _short(row: object) -> Json:
    row = row if isinstance(row, dict) else {}
    names = ("resource", "found") if row.get("found") is False else ("resource", "recommendation", "score", "grade")
    errors = error_flags(row)
    return {name: row.get(name) for name in names} | ({"errorFlags": errors[:3]} if errors else {})


def _outline(answer: Json, facts: Json, *, latest: bool) -> Callable[[int], Json]:
    """Return a function that builds the answer with its lists cut to n items. `totals` gives their real lengths."""
    parts = {k: v for k, v in answer.items() if isinstance(v, list | dict) and k not in _ENVELOPE}
    totals = {name: len(part) for name, part in parts.items() if isinstance(part, list)}
    for name in totals:
        # Put the most important items first, so that cutting a list cannot hide a flag that forbids paying.
        parts[name] = _latest_first(parts[name]) if latest else sorted(parts[name], key=lambda x: not _is_error(x))
    if latest and "probeSummary" in parts:
        parts.pop("probes", None)
    return lambda n: {**facts, **shrink(parts, n), "totals": totals} if n else facts


def _latest_first(items: Any) -> list[Any]:
    def time(item: object) -> float:
        return ts if isinstance(item, dict) and isinstance(ts := item.get("ts"), int | float) else 0

    return sorted(items, key=time)[::-1]


def _is_error(flag: object) -> bool:
    return isinstance(flag, dict) and flag.get("severity") == "error"
