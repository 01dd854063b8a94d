"""The input that a seller declares."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from x402_trust.cli.views.cells import aside, cell, facts, lines, table

if TYPE_CHECKING:
    from x402_trust import DeclaredInput, InputField


def declared(needs: DeclaredInput | None) -> RenderableType:
    if needs is None or not needs.model_dump(exclude_defaults=True):
        return cell("The seller declares no input.", "dim")
    rows = (
        (place, path, _required(field), _about(field))
        for place, fields in (("query", needs.query), ("header", needs.headers), ("body", needs.body))
        for path, field in _with_paths(fields, "")
    )
    return Group(
        cell("The seller declares, in its own words:", "dim"),
        facts(
            ("Method", needs.method),
            ("Body type", needs.body_type),
            ("Example", needs.example),
            ("Example answer", needs.output_example),
        ),
        table(("In", "Field", "Required", "About"), rows, "No fields."),
    )


def _with_paths(fields: list[InputField], parent: str) -> Iterator[tuple[str, InputField]]:
    """Each field and then its members, with paths such as `messages[].role`."""
    for field in fields:
        path = parent + field.name
        yield path, field
        is_array = "array" in (field.type or "")
        yield from _with_paths(field.fields, f"{path.removesuffix('[]')}[]." if is_array else f"{path}.")


def _required(field: InputField) -> str:
    if field.required_unless:
        return f"or {' or '.join(field.required_unless)}"
    return "yes" if field.required else "no"


def _about(field: InputField) -> Text:
    kind = f"array of {field.item_type}" if field.type == "array" and field.item_type else field.type
    values = ", ".join(json.dumps(value, ensure_ascii=False) for value in field.enum)
    return lines(
        aside(kind, field.description),
        cell(f"One of {values}", "dim") if values else None,
        cell(f"Default: {field.default}", "dim") if field.default else None,
    )
