"""The pages that are one long list: the sellers, the jobs and the audit."""

from collections.abc import Awaitable, Callable, Sequence

from starlette.responses import Response

from x402_trust.base import parsers
from x402_trust.console.routes import Handler, PageRequest, Route
from x402_trust.core import Core
from x402_trust.errors import read_argument
from x402_trust.owner import history, sellers

_PAGE = 25


def _list(template: str, read: Callable[[Core, int, int], Awaitable[Sequence[object]]]) -> Handler:
    async def page(request: PageRequest) -> Response:
        offset = read_argument("The page", parsers.whole, request.typed("offset") or 0)
        found = await read(request.core, offset, _PAGE + 1)
        return request.render(template, rows=found[:_PAGE], next_offset=offset + _PAGE if found[_PAGE:] else None)

    return page


ROUTES = [
    Route("GET", "/sellers", _list("sellers.html", sellers.listing)),
    Route("GET", "/jobs", _list("jobs.html", history.jobs)),
    Route("GET", "/audit", _list("audit.html", history.changes)),
]
