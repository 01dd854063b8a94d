"""Reading one answer with `x402_saved`: all of it, a page of its rows, or the part that a JSON Pointer names."""

import re
from collections.abc import Mapping
from typing import Any

from x402_trust.base.text import plain, without
from x402_trust.client.shapes import Json, answer_json, watch_secrets
from x402_trust.records.calls import Result
from x402_trust.server.sizing import fits, largest, shrink
from x402_trust.server.summary import verdict_of
from x402_trust.service.request import invalid
from x402_trust_api.operations import LOCAL_TOOLS

_TOOL = LOCAL_TOOLS["x402_saved"]
_DEEPER = "This part is too large and was cut. Read its parts with a longer `pointer`."


def read(result: Result[Any], arguments: Mapping[str, Any], limit: int) -> Json:
    answer = without(result.raw, watch_secrets(result.raw), "(stored)")
    whole = {**answer_json(result, spends=True), "result": answer}
    paging = arguments.keys() & {"offset", "limit", "verdict"}
    pointer = arguments.get("pointer")
    if pointer is None:
        if not paging and fits(whole, limit):
            return whole
        pointer = _rows_pointer(answer, paging=bool(paging))

    kept = ("savedId", "charged", "ageSeconds", "verification", "warnings", "sandbox")
    head = {name: shrink(whole[name], 3) for name in kept if name in whole} | {"pointer": pointer}
    part = _resolve(answer, pointer)
    if isinstance(part, list):
        return _page(head, part, arguments, limit)
    if isinstance(part, str) and "verdict" not in paging:
        return _text(head, part, arguments.get("offset", 0), limit)
    if paging:
        raise invalid(_TOOL, "offset, limit and verdict need a pointer to a list")
    if fits(head | {"value": part}, limit):
        return head | {"value": part}
    head |= {"summary": True, "hint": _DEEPER}
    return largest(lambda n: head | {"value": shrink(part, n)}, limit, limit) or head | {
        "value": shrink(part, 0, 40, 1)
    }


def _page(head: Json, items: list[Any], arguments: Mapping[str, Any], limit: int) -> Json:
    verdict, offset = arguments.get("verdict"), arguments.get("offset", 0)
    wanted = [i for i, item in enumerate(items) if verdict is None or verdict_of(item) == verdict.strip().lower()]
    indices = wanted[offset:][: arguments.get("limit")]

    def build(rows: list[Any]) -> Json:
        more = {"nextOffset": offset + len(rows)} if offset + len(rows) < len(wanted) else {}
        return {**head, "total": len(wanted), "offset": offset, **more, "rows": rows}

    if not wanted and items:
        verdicts = ", ".join(sorted({plain(verdict_of(item)) for item in items})[:10])
        return build([]) | {"hint": f"No row has that verdict. The rows have: {verdicts}."}
    if not indices:
        return build([])
    page = largest(lambda n: build([items[i] for i in indices[:n]]), len(indices), limit)
    hint = f"This row is too large and was cut. Read its parts with `pointer` {head['pointer']}/{indices[0]}/..."
    return page or build([shrink(items[indices[0]], 0, 60, 1)]) | {"summary": True, "hint": hint}


def _text(head: Json, text: str, offset: int, limit: int) -> Json:
    def build(n: int) -> Json:
        return {**head, **({"nextOffset": offset + n} if offset + n < len(text) else {}), "value": text[offset:][:n]}

    return largest(build, len(text) - offset, limit) or build(0)


def _rows_pointer(answer: Json, *, paging: bool) -> str:
    """Choose the part to read when the caller gave no pointer.

    That is the answer's longest list, if the caller asks for a page or the list is `results`. Otherwise it is the root.
    """
    lists = {name: part for name, part in answer.items() if isinstance(part, list)}
    name = max(lists, key=lambda name: len(lists[name]), default=None)
    if name is None or not (paging or name == "results"):
        return ""
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _resolve(part: Any, pointer: str) -> Any:
    if pointer and not pointer.startswith("/"):
        raise invalid(_TOOL, "pointer must start with /, as in /results/0/score")
    for step in pointer.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        if isinstance(part, dict) and name in part:
            part = part[name]
        elif isinstance(part, list) and re.fullmatch(r"0|[1-9][0-9]{0,8}", name) and int(name) < len(part):
            part = part[int(name)]
        else:
            has = f"; there is {plain(', '.join(part), 400)}" if isinstance(part, dict) else ""
            raise invalid(_TOOL, f"pointer finds nothing at {plain(name, 60)!r}{has}")
    return part
