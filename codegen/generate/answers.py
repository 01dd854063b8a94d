"""Chooses the schema of each answer: the published one if there is one, and otherwise the overlay's stand-in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from codegen.contracts import Contract
from codegen.errors import BuildError
from codegen.fetch.schemas import FIELD_NAME
from codegen.overlays import Overlay, ServiceTool, place
from codegen.shapes import JSON_TYPES, Shape, either, major, major_version, resolve, tidy, types, whole


@dataclass(frozen=True)
class Answer:
    provenance: str
    # None if the answer's class is made from a part of another schema, or if the answer has no class.
    shape: Shape | None
    # Whether we know that the service uses the answer's name as its `schemaType`.
    is_schema_type: bool
    major: int | None


def answer_name(tool_name: str, tool: ServiceTool) -> str:
    return tool.answer or tool_name.removeprefix("x402_")


def gather_answers(contract: Contract, overlay: Overlay) -> dict[str, Answer]:
    answers = {name: Answer("published", shape, True, major_version(shape)) for name, shape in contract.schemas.items()}
    for name, stand_in in overlay.stand_ins.items():
        seen = major(stand_in.version) if stand_in.version else None
        shape = stand_in_shape(name, contract, overlay) if stand_in.fields is not None else None
        if name in contract.schemas:
            published = contract.schemas[name]
            # The answers that we have seen can have a newer version than the published schema.
            latest = max(filter(None, (seen, major_version(published))), default=None)
            answers[name] = Answer("published", keep_whole_numbers(published, shape or {}), True, latest)
        else:
            if stand_in.inlined_at and stand_in_shape(name, contract, overlay) is None:
                raise BuildError(f"{place('stand_ins.yaml', name, 'inlined_at')}: the contract has nothing there")
            answers[name] = Answer(stand_in.provenance, shape, not stand_in.name_is_guessed, seen)
    for name, tool in overlay.tools.service.items():
        if tool.answer is None:
            answers.setdefault(answer_name(name, tool), Answer("documented", {"type": ["object"]}, False, None))
        elif tool.answer not in answers:
            where = place("tools.yaml", "service", name, "answer")
            raise BuildError(f"{where}: {tool.answer} is neither a published schema nor in stand_ins.yaml")
    return answers


def stand_in_shape(name: str, contract: Contract, overlay: Overlay) -> Shape | None:
    stand_in = overlay.stand_ins[name]
    if stand_in.fields is not None:
        return sketched(stand_in.fields, contract.manual.enums, place("stand_ins.yaml", name, "fields"))
    schema, _, path = (stand_in.inlined_at or "").partition("#")
    try:
        shape = resolve(contract.schemas[schema], path)
    except LookupError:
        return None
    return shape if isinstance(shape, dict) else None


def sketched(sketch: object, enums: Mapping[str, list[str]], where: str) -> Shape:
    """The shape of a type that is written in the overlay's short notation, such as `string | null` or `integer[]`."""
    match sketch:
        case dict():
            names = {str(key).removesuffix("?"): key for key in sketch}
            if odd := [key for name, key in names.items() if not (isinstance(key, str) and FIELD_NAME.fullmatch(name))]:
                raise BuildError(f"{where}: {odd[0]!r} is not a field name (YAML needs quotes around on, no and 404)")
            properties = {name: sketched(sketch[key], enums, f"{where}.{name}") for name, key in names.items()}
            required = sorted(name for name, key in names.items() if name == key)
            return tidy({"type": ["object"], "properties": properties, "required": required})
        case [item]:
            return {"type": ["array"], "items": sketched(item, enums, where)}
        case str():
            return reduce(either, [_named(word.strip(), enums, where) for word in sketch.split("|")])
    raise BuildError(f"{where}: write a type, a mapping of fields, or a list of one of these")


def _named(word: str, enums: Mapping[str, list[str]], where: str) -> Shape:
    if word.endswith("[]"):
        return {"type": ["array"], "items": _named(word[:-2], enums, where)}
    if word in enums:
        return {"type": ["string"], "enum": sorted(enums[word])}
    if word in JSON_TYPES:
        return {"type": [word]}
    raise BuildError(f"{where}: {word!r} is not a type; use {', '.join(sorted({*JSON_TYPES, *enums}))}")


def keep_whole_numbers(shape: Shape, known: Shape) -> Shape:
    """Make each `number` in `shape` an integer if it is one in `known`.

    The service declares its integers as `number`. Without this, a Python field would change from `int` to `float` when
    the service publishes its schema.
    """
    kept = whole(shape) if "integer" in types(known) and "number" in types(shape) else dict(shape)
    if "items" in shape:
        kept["items"] = keep_whole_numbers(shape["items"], known.get("items", {}))
    if "properties" in shape:
        fields = known.get("properties", {})
        kept["properties"] = {
            name: keep_whole_numbers(field, fields.get(name, {})) for name, field in shape["properties"].items()
        }
    return kept
