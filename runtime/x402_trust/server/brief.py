"""Results for `brief: true`, which keep only the fields that are needed to choose an endpoint.

The whole answer is verified first, and its fields keep the service's names. The shortened result is our own work, so it
carries no signature and is marked `brief`.
"""

from typing import Any

from x402_trust.base.text import plain
from x402_trust.client.shapes import Json, answer_json
from x402_trust.records.calls import Result
from x402_trust.server.summary import error_flags

_LINE = 80
_OF_A_LIST = ("query", "resource", "total", "offset")
_OF_A_ROW = ("recommendation", "grade")
_OF_A_PAYMENT = ("id", "state", "amountUsd", "maxAmountUsd", "transaction")


def of_answer(result: Result[Any], *, spends: bool) -> Json:
    """Shorten an answer. As in a full result, a paid answer goes under `result`, and a free one is at the top level."""
    wrapper: Json = answer_json(result, spends=True) | {"brief": True}
    wrapper["verification"] = _pick(wrapper["verification"], ("verified", "reason"))
    essentials = _row(result.raw) if "recommendation" in result.raw else _lists(result.raw)
    if not spends:
        return essentials | _pick(wrapper, ("brief", "verification", "warnings", "sandbox"))
    payment = {"payment": _pick(wrapper["payment"], _OF_A_PAYMENT)} if result.payment else {}
    return wrapper | {"result": essentials} | payment


def _lists(answer: Json) -> Json:
    lists = {name: part for name, part in answer.items() if isinstance(part, list)}
    return _pick(answer, _OF_A_LIST) | {name: list(map(_row, rows)) for name, rows in lists.items()}


def _row(row: object) -> Any:
    if not isinstance(row, dict):
        return row
    # A sample of the preview holds its report one level down.
    row = _part(row, "report") or row
    score, line = row.get("score"), row.get("description") or row.get("serviceName") or row.get("orgName")
    facts = {
        "score": round(score, 1) if isinstance(score, int | float) else None,
        "amountUsd": row.get("amountUsd", _part(row, "advertised").get("amountUsd")),
        "description": plain(line, _LINE) if isinstance(line, str) else None,
        # The next fields warn about the endpoint or its price, so a warning is never left out. Each field is omitted
        # when it has nothing to warn about.
        "errorFlags": error_flags(row) or None,
        "found": False if row.get("found") is False else None,
        "delisted": row.get("delisted") or _part(row, "stats").get("delisted") or None,
        "priceCeiling": row.get("priceCeiling") or None,
        "priceVaries": _part(row, "stats").get("priceVaries") or None,
        "betterAlternative": _row(_part(row, "betterAlternative")) if _part(row, "betterAlternative") else None,
    }
    return _pick(row, ("resource" if "resource" in row else "host", *_OF_A_ROW)) | _pick(facts, tuple(facts))


def _part(row: Json, name: str) -> Json:
    return part if isinstance(part := row.get(name), dict) else {}


def _pick(document: Json, names: tuple[str, ...]) -> Json:
    return {name: document[name] for name in names if document.get(name) is not None}
