"""What a fetch returns."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from email.message import Message
from typing import Any

import httpx

from x402_trust.base.records import Obstacle, Payment, Quote
from x402_trust.gate.decision import Decision
from x402_trust.http.transport import PACKINGS, Reply
from x402_trust.sellers.declared import DeclaredInput


@dataclass(frozen=True)
class FetchResult:
    """A seller's answer. It is a stranger's, and no signature covers it.

    `payment` bought it, and `charged` says whether this call made that payment. `check_usd` is what this call paid
    for reports. A dry run of a paid request has the status 402, no content, `quote` and `input`, and the
    `obstacles` that the real call would meet.
    """

    status_code: int
    headers: httpx.Headers = field(repr=False)
    content: bytes = field(repr=False)
    payment: Payment | None = None
    decision: Decision | None = None
    charged: bool = False
    check_usd: Decimal = Decimal(0)
    saved_id: int | None = None
    quote: Quote | None = None
    input: DeclaredInput | None = None
    warnings: tuple[str, ...] = ()
    sandbox: bool = False
    obstacles: tuple[Obstacle, ...] = ()
    # The origin that gave this reply. After a redirect, it may differ from the one that the caller asked.
    _origin: str | None = field(default=None, repr=False, compare=False)

    @property
    def text(self) -> str:
        return self._response().text

    def json(self) -> Any:
        return self._response().json()

    def _response(self) -> httpx.Response:
        return httpx.Response(self.status_code, headers=self.headers, content=self.content)


def media_type(content_type: str | None) -> str:
    """Such as `image/png`, or empty if the seller gave none that can be read."""
    found = re.match(r"\s*([\w.+-]{1,50}/[\w.+-]{1,100})\s*(;|$)", content_type or "", re.ASCII)
    return found[1].lower() if found else ""


def text_of(content: bytes, content_type: str | None) -> str | None:
    """The content as text, unless it is something else or would lose bytes as text."""
    kind, header = media_type(content_type), Message()
    header["content-type"] = content_type or ""
    if content and kind and not re.match(r"text/|.*(json|xml|yaml|javascript|urlencoded|graphql|toml)", kind):
        return None
    with suppress(LookupError, ValueError):
        text = content.decode(header.get_content_charset("utf-8"))
        return None if re.search("[\0\ud800-\udfff]", text) else text
    return None


def result_of(reply: Reply) -> FetchResult:
    """The body has been unpacked, so the headers that described its packing go."""
    headers = reply.headers.copy()
    headers.pop("transfer-encoding", None)
    if reply.body and headers.get("content-encoding", "").lower() in PACKINGS:
        del headers["content-encoding"]
        headers["content-length"] = str(len(reply.body))
    return FetchResult(reply.status, headers, reply.body)
