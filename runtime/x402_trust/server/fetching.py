"""Putting a seller's answer into an `x402_fetch` result.

Text goes into `body`, and the rest of a long text can be read with `x402_saved`. Any other content is written to a
file, or offered as an MCP resource if the server runs over HTTP.
"""

import base64

import mcp_types
from mcp_types.version import is_version_at_least

from x402_trust.base.content_type import media_type
from x402_trust.client.shapes import Json, saved_goods_json
from x402_trust.records.calls import Result
from x402_trust.records.fetch import FetchResult, text_of
from x402_trust.sellers.headers import MAX_SHOWN_BYTES
from x402_trust.server.files import Files
from x402_trust.server.sizing import compact, fits, largest

RESOURCE_PREFIX = "x402-trust://saved/"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Claude Desktop is reported to refuse a result over 1 MB. The rest is left for the receipt and the protocol's fields.
_MAX_BYTES_WITH_AN_IMAGE = 995_000
_FIRST_VERSION_WITH_LINKS = "2025-06-18"
_NOT_KEPT = (
    "This free answer is too large for one result, and could not be saved, so a part of it or all of it is missing. "
    "The store may be full of unread answers."
)

Block = mcp_types.ImageContent | mcp_types.ResourceLink


class BodyPresenter:
    """Puts a seller's body into a result. `files` is None if the MCP host may be on another machine."""

    def __init__(self, limit: int, files: Files | None) -> None:
        self._limit = limit
        self._files = files
        # Headers get at most half of a result, so that there is always room for some of the body.
        self.header_limit = min(MAX_SHOWN_BYTES, limit // 2) if limit else MAX_SHOWN_BYTES

    def needs_saving(self, head: Json, result: FetchResult) -> bool:
        text = text_of(result.content, result.headers.get("content-type"))
        return self._files is None if text is None else not fits(head | {"body": text}, self._limit)

    def attach(self, head: Json, content: bytes, content_type: str | None, offset: int = 0) -> tuple[Json, list[Block]]:
        """Add the body to `head`. A paid body that is not saved is given whole, as the rest could not be read later."""
        saved_id, kind = head.get("savedId"), media_type(content_type)
        must_be_whole = head.get("paid") and not saved_id
        if (text := text_of(content, content_type)) is not None:
            return head | {"body": text} if must_be_whole else self._page(head, text, offset), []
        links: list[Block] = []
        if self._files and (path := self._files.write(content, kind)):
            document = head | {"file": str(path)}
        elif saved_id and not self._files:
            uri = f"{RESOURCE_PREFIX}{saved_id}"
            link = mcp_types.ResourceLink(name=f"answer-{saved_id}", uri=uri, mime_type=kind or None, size=len(content))
            document, links = head | {"file": uri}, [link]
        elif must_be_whole or saved_id or not self._limit or len(content) < self._limit // 2:
            document = head | {"bodyBase64": base64.b64encode(content).decode()}
        else:
            return head | {"hint": _NOT_KEPT}, []
        return document, [*_embedded(content, kind, document), *links]

    def from_saved(self, saved: Result[Json], offset: int) -> tuple[Json, list[Block]]:
        head = saved_goods_json(saved, self.header_limit)
        if offset:
            # The first page has shown the headers.
            head = {name: value for name, value in head.items() if name not in ("headers", "headersOmitted")}
        return self.attach(head, saved.content, saved.data["contentType"], offset)

    def _page(self, head: Json, text: str, offset: int) -> Json:
        def build(count: int) -> Json:
            page, end = head | {"body": text[offset : offset + count]}, offset + count
            more: Json = {"hint": _NOT_KEPT}
            if saved_id := head.get("savedId"):
                more = {"nextOffset": end, "hint": f"Read on, free: x402_saved with id {saved_id} and offset {end}."}
            return page | more if end < len(text) else page

        rest = max(0, len(text) - offset)
        if (not self._limit or rest < self._limit) and fits(whole := build(rest), self._limit):
            return whole
        return largest(build, rest, self._limit) or build(1)


def is_all_there(document: Json) -> bool:
    """Whether the host has had the end of the answer, or a file of it. If not, the saved answer is still needed."""
    return "nextOffset" not in document and not document.get("file", "").startswith(RESOURCE_PREFIX)


def supported_in(version: str, blocks: list[Block]) -> list[Block]:
    """Drop resource links for a host whose protocol version would reject them. The URI is still in `file`."""
    has_links = is_version_at_least(version, _FIRST_VERSION_WITH_LINKS)
    return [block for block in blocks if has_links or not isinstance(block, mcp_types.ResourceLink)]


def _embedded(content: bytes, kind: str, document: Json) -> list[Block]:
    """Return the content as an image block for the model, if it is an image and the result stays small enough."""
    # A result holds its document twice: as structured content, and as JSON text inside JSON.
    text = compact(document)
    size = len(text.encode()) + len(compact(text).encode()) + len(content) * 4 // 3
    if kind not in _IMAGE_TYPES or size > _MAX_BYTES_WITH_AN_IMAGE:
        return []
    return [mcp_types.ImageContent(data=base64.b64encode(content).decode(), mime_type=kind)]


def as_resource(uri: str, saved: Result[Json]) -> mcp_types.BlobResourceContents:
    kind = media_type(saved.data["contentType"]) or None
    return mcp_types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(saved.content).decode())
