"""The list of payments with its export, and one payment with its receipt and its answer."""

import csv
import io
import json
import mimetypes
from collections.abc import AsyncIterator, Iterable
from typing import Any
from urllib.parse import urlencode

from starlette.responses import Response, StreamingResponse

from x402_trust.base import parsers
from x402_trust.console.routes import PageRequest, Route, download
from x402_trust.errors import ArgumentError, read_argument
from x402_trust.owner import agents, purchases, receipts, statements
from x402_trust.store.statements import Line

_PAGE = 50
_FILTERS = ("agent", "seller", "since", "until", "outcome")
# Files of these types cannot run a script when they are opened. Any other answer is saved as `.bin`.
_SAFE_ENDINGS = (".json", ".txt", ".csv", ".pdf", ".png", ".jpg", ".gif", ".webp", ".mp3", ".mp4", ".wav", ".zip")


async def listing(request: PageRequest) -> Response:
    search = purchases.search_for(*map(request.typed, _FILTERS))
    before = read_argument("The page", parsers.whole, request.typed("before") or 0)
    return await _with_filters(request, await purchases.page(request.core, search, before, _PAGE + 1))


async def _with_filters(request: PageRequest, lines: list[Line] | None = None) -> Response:
    lines = lines or []
    return request.render(
        "purchases.html",
        lines=lines[:_PAGE],
        has_more=len(lines) > _PAGE,
        query=urlencode({name: request.typed(name) for name in _FILTERS if request.typed(name)}),
        agents=[statements.OWNER, *await agents.names(request.core)],
    )


async def export(request: PageRequest) -> Response:
    search = purchases.search_for(*map(request.typed, _FILTERS))

    async def pieces() -> AsyncIterator[bytes]:
        # Without the byte order mark, Excel does not read the file as UTF-8.
        yield _csv([statements.COLUMNS]).encode("utf-8-sig")
        async for lines in purchases.every_page(request.core, search):
            yield _csv(map(statements.row_of, lines)).encode()

    return StreamingResponse(pieces(), media_type="text/csv", headers=download("payments.csv"))


async def one(request: PageRequest) -> Response:
    return request.render("purchase.html", purchase=await purchases.get(request.core, _id(request)))


async def receipt(request: PageRequest) -> Response:
    document = json.dumps(await receipts.make(request.core, _id(request)), indent=2)
    return Response(document + "\n", media_type="application/json", headers=download(f"receipt-{_id(request)}.json"))


async def answer(request: PageRequest) -> Response:
    """A seller's answer is only ever a download, whatever type the seller gave it."""
    if (saved := (await purchases.get(request.core, _id(request))).answer) is None:
        raise ArgumentError("not_saved", "No seller's answer is saved for this payment.", "It may have expired.")
    ending = mimetypes.guess_extension(str(saved.question.get("contentType")).partition(";")[0].strip())
    headers = download(f"answer-{_id(request)}{ending if ending in _SAFE_ENDINGS else '.bin'}")
    headers["Content-Length"] = str(saved.body.size)
    return StreamingResponse(saved.body.pieces(), media_type="application/octet-stream", headers=headers)


def _id(request: PageRequest) -> int:
    return read_argument("The payment's number", parsers.whole, request.http.path_params["id"])


def _csv(rows: Iterable[tuple[Any, ...]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(statements.csv_field, row) for row in rows)
    return text.getvalue()


ROUTES = [
    Route("GET", "/purchases", listing, form_page=_with_filters),
    Route("GET", "/purchases.csv", export),
    Route("GET", "/purchases/{id}", one),
    Route("GET", "/purchases/{id}/receipt", receipt),
    Route("GET", "/purchases/{id}/answer", answer, "manage"),
]
