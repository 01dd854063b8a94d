"""The input that a seller declares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from x402_trust.cli.views.cells import aside, cell, facts, table

if TYPE_CHECKING:
    from x402_trust import DeclaredInput


def declared(needs: DeclaredInput | None) -> RenderableType:
    if needs is None or not (needs.method or needs.query or needs.body):
        return cell("The seller declares no input.", "dim")
    rows = (
        (place, field.name, "yes" if field.required else "no", aside(field.type, field.description))
        for place, fields in (("query", needs.query), ("body", needs.body))
        for field in fields
    )
    return Group(
        cell("The seller declares, in its own words:", "dim"),
        facts(("Method", needs.method), ("Example", needs.example)),
        table(("In", "Field", "Required", "About"), rows, "No fields."),
    )
