"""Finds the signed answer in a saved file, and verifies it.

The signature covers only the answer, but a person who reads the file sees everything around it too. So we accept only
the wrappers that this package and MCP put around an answer, and we report the wrappers' own fields as unsigned. If the
file has several copies of the answer, they must be equal.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from x402_trust.base.text import plain
from x402_trust.errors import VerificationError, with_facts
from x402_trust.http.strict_json import parse_object
from x402_trust.records.calls import Payment, Record, Verification
from x402_trust.verification.envelope import drop_unsigned_fields
from x402_trust.verification.keys import OFFICIAL_KEY_DOCUMENT, shipped_keys
from x402_trust.verification.offline import verify

Json = dict[str, Any]
Shape = Mapping[str, Callable[[Any], bool]]

_EXPORT = "`x402-trust saved ID --export FILE` writes an answer as it arrived."
# Our MCP results have one block for the answer and one for its warnings. Each block is parsed and kept in memory, so
# their number is limited.
_MAX_BLOCKS = 4


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: value is None or type(value) in kinds


def _is_record(model: type[Record]) -> Callable[[Any], bool]:
    def fits(value: Any) -> bool:
        try:
            model.model_validate(value, extra="forbid")
        except ValidationError:
            return False
        return True

    return fits


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_metadata(value: Any) -> bool:
    """Each name in MCP's `_meta` has a prefix and a slash, so it cannot be mistaken for a field of the answer."""
    return value is None or (isinstance(value, dict) and all("/" in name for name in value))


_JSON_RPC: Shape = {"jsonrpc": lambda value: value == "2.0", "id": _is(int, str)}
_MCP_RESULT: Shape = {"isError": _is(bool), "resultType": lambda value: value == "complete", "_meta": _is_metadata}
_MCP_TEXT: Shape = {"type": lambda value: value == "text", "annotations": _is(), "_meta": _is()}
_NOTES: Shape = {"warnings": _is_texts}
_PURCHASE: Shape = {
    **dict.fromkeys(("paid", "charged", "cached", "sandbox"), _is(bool)),
    **dict.fromkeys(("ageSeconds", "savedId"), _is(int)),
    "payment": _is_record(Payment),
    "verification": _is_record(Verification),
    **_NOTES,
}


@dataclass(frozen=True)
class Evidence:
    """A verified answer. `pointer` is the JSON Pointer to it in the file, and `unsigned` names the fields around it."""

    answer: Json = field(repr=False)
    verification: Verification
    shipped_key: bool
    pointer: str
    unsigned: list[str]


def examine(document: Json, keys: str | Path | None) -> Evidence:
    unsigned: list[str] = []
    answer, pointer = _unwrap(document, unsigned)
    found = examine_answer(answer, keys)
    return replace(found, pointer=pointer, unsigned=list(dict.fromkeys(unsigned + found.unsigned)))


def examine_answer(answer: Json, keys: str | Path | None) -> Evidence:
    try:
        verification = verify(json.dumps(answer, ensure_ascii=False).encode(), keys=keys)
    except VerificationError as error:
        hint = "Do not rely on it."
        if answer.get("sandbox") is True:
            hint = "It says that it is from the sandbox, whose key is thrown away after each command."
        elif error.reason == "unknown_key":
            hint = "If the service has a new key, save its key document and pass it with --keys."
        elif error.reason == "unsigned":
            hint = f"Summaries, decisions and watches are not signed. {_EXPORT}"
        raise with_facts(error, hint=hint) from None
    if drop_unsigned_fields(answer):
        raise _misleading("fields in its signature block")
    points_elsewhere = answer["signature"].get("publicKeys", OFFICIAL_KEY_DOCUMENT) != OFFICIAL_KEY_DOCUMENT
    return Evidence(
        answer, verification, verification.key_id in shipped_keys(), "", ["signature.publicKeys"] * points_elsewhere
    )


def parse(text: str) -> Json:
    try:
        return parse_object(text)
    except VerificationError as error:
        raise VerificationError(error.reason, error.message, f"The file must hold one JSON object. {_EXPORT}") from None


def _unwrap(document: Json, unsigned: list[str], *, inside_mcp: bool = False) -> tuple[Json, str]:
    if "signature" in document:
        return document, ""
    if document.get("summary") is True:
        raise VerificationError("unsigned", "The file holds a summary, and only a whole answer is signed.", _EXPORT)
    if isinstance(document.get("result"), dict):
        answer, pointer = _unwrap(document["result"], unsigned, inside_mcp=inside_mcp)
        if "signature" in answer:
            unsigned += _wrapper_fields(document, _JSON_RPC if "jsonrpc" in document else _PURCHASE, "result")
        return answer, f"/result{pointer}"
    if "content" in document or "structuredContent" in document:
        if inside_mcp:
            raise _misleading("one MCP result inside another")
        return _unwrap_mcp(document, unsigned)
    return document, ""


def _unwrap_mcp(result: Json, unsigned: list[str]) -> tuple[Json, str]:
    unsigned += _wrapper_fields(result, _MCP_RESULT, "content", "structuredContent")
    copies: dict[str, Any] = {}
    if result.get("structuredContent") is not None:
        copies["/structuredContent"] = result["structuredContent"]
    content = result.get("content", [])
    blocks: list[Any] = content if isinstance(content, list) else [None]
    if len(blocks) > _MAX_BLOCKS:
        raise _misleading("more content than an answer and its warnings")
    for index, block in enumerate(blocks):
        try:
            said = parse_object(str(block["text"]))
        except (TypeError, KeyError, VerificationError):
            raise _misleading("content that is not an answer") from None
        _wrapper_fields(block, _MCP_TEXT, "text")
        if said.keys() == _NOTES.keys():
            unsigned += _wrapper_fields(said, _NOTES)
        else:
            copies[f"/content/{index}/text"] = said
    pointer, first = next(iter(copies.items()), ("", {}))
    if not isinstance(first, dict) or any(not _same(copy, first) for copy in copies.values()):
        raise _misleading("copies of the answer that differ")
    answer, inner = _unwrap(first, unsigned, inside_mcp=True)
    return answer, pointer + inner


def _same(one: object, other: object) -> bool:
    """Whether two values are equal as JSON, where 1 equals 1.0 but does not equal true."""
    first, second = (json.loads(json.dumps(value), parse_int=float) for value in (one, other))
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _wrapper_fields(wrapper: Json, shape: Shape, *payload: str) -> list[str]:
    """The names of the wrapper's fields other than `payload`. Raises if any of them does not fit `shape`."""
    names = [name for name in wrapper if name not in payload]
    for name in names:
        if name not in shape or not shape[name](wrapper[name]):
            raise _misleading(f"an unexpected {plain(name, 40)!r} beside the answer")
    return names


def _misleading(what: str) -> VerificationError:
    return VerificationError(
        "unsigned_content", f"The file holds {what}, which no signature covers.", f"Do not rely on it. {_EXPORT}"
    )
