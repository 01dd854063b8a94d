"""Applies the overlay's corrections, and reports any that changes nothing or no longer fits the schema."""

from collections.abc import Mapping
from copy import deepcopy

from codegen.generate.answers import keep_whole_numbers, sketched
from codegen.generate.classes import Classes
from codegen.overlays import Correction, place
from codegen.shapes import Shape, describe, either, kinds, types, whole


class _DoesNotApplyError(Exception):
    pass


def correct(
    classes: Classes, corrections: list[Correction], enums: Mapping[str, list[str]]
) -> tuple[list[str], list[str]]:
    """Return two lists of messages: the corrections that have become redundant, and those that no longer apply."""
    redundant, stale = [], []
    for number, correction in enumerate(corrections):
        where = place("corrections.yaml", "corrections", number)
        added = sketched(correction.type, enums, f"{where}.type") if correction.change == "add" else {}
        for position in correction.at:
            _, owner, field = position.split("/")
            label = f"{where}: `{correction.change}` at {position}"
            try:
                if owner not in classes.shapes:
                    raise _DoesNotApplyError(f"there is no class {owner}")
                before = deepcopy(classes.shapes[owner])
                _apply(correction, added, classes, owner, field)
                if classes.shapes[owner] == before:
                    redundant.append(f"{label} is redundant, as the service now says the same; remove it")
            except _DoesNotApplyError as error:
                stale.append(f"{label} no longer applies: {error}")
    return redundant, stale


def _apply(correction: Correction, added: Shape, classes: Classes, owner: str, field: str) -> None:
    fields = classes.fields(owner)
    if field not in fields:
        if correction.change != "add":
            raise _DoesNotApplyError("there is no such field")
        classes.add_missing(owner, {field: added})
        return

    shape = fields[field]
    needed = {"add": kinds(added), "integer": {"number"}, "values": {"string"}}.get(correction.change)
    if needed and not needed & kinds(shape):
        raise _DoesNotApplyError(f"the field is now {describe(shape)}")
    match correction.change:
        case "add":
            # The service has declared the field, so use its type. Add only what the service is known to leave out: that
            # the field can be null, and that a number is whole.
            shape = either(shape, {"type": ["null"]}) if "null" in types(added) else shape
            fields[field] = keep_whole_numbers(shape, added)
        case "integer":
            fields[field] = whole(shape)
        case "nullable":
            fields[field] = either(shape, {"type": ["null"]})
        case "optional" if field in classes.shapes[owner].get("required", ()):
            classes.shapes[owner]["required"] = [name for name in classes.shapes[owner]["required"] if name != field]
        case "values" if "enum" in shape:
            fields[field] = shape | {"enum": sorted({*shape["enum"], *(correction.values or ())})}
