"""Shows one page of a long list, and says how to get the next."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from rich.console import RenderableType

from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell

if TYPE_CHECKING:
    from x402_trust.core import Core
    from x402_trust.records.calls import Record

R = TypeVar("R", bound="Record")

_PAGE = 50


def show_a_page(
    session: Session,
    name: str,
    read: Callable[["Core", int, int], Awaitable[list[R]]],
    view: Callable[[list[R]], RenderableType],
    offset: int | None,
    limit: int | None,
) -> None:
    offset, limit = offset or 0, limit or _PAGE
    session.note_if_sandbox()
    found = session.do(read, offset, limit + 1)
    more = {"nextOffset": offset + limit} if found[limit:] else {}
    footer = cell(f"For more: --offset {offset + limit}" if more else "", "dim")
    session.report({name: [each.to_json() for each in found[:limit]], **more}, view(found[:limit]), footer)
