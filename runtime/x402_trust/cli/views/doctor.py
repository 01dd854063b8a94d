"""The findings of `doctor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Column, Table

from x402_trust.cli.views.cells import cell, coloured

if TYPE_CHECKING:
    from x402_trust.owner.doctor import Finding

_GAP = 2


def findings(found: Sequence[Finding]) -> RenderableType:
    """A fix is printed under its row and outside the table, because a table would fold a long command in it."""
    status_width, check_width = max(len(each.status) for each in found), max(len(each.check) for each in found)
    parts: list[RenderableType] = []
    for check, status, detail, fix in found:
        row = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, _GAP))
        labels = coloured(status), cell(check)
        for label, width in zip(labels, (status_width, check_width), strict=True):
            label.align("left", width)
        row.add_row(*labels, cell(detail))
        parts.append(row)
        if fix:
            advice = cell(f"Fix: {fix}", "bold")
            advice.pad_left(status_width + _GAP)
            parts.append(advice)
    return Group(*parts)
