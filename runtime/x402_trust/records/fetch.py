"""What a fetch returns."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import httpx

from x402_trust.base.content_type import codec_for, media_type
from x402_trust.records.calls import Obstacle, Payment, Quote
from x402_trust.records.decision import Decision
from x402_trust.records.declared import DeclaredInput

_TEXT_TYPES = re.compile(r"text/|.*(json|xml|yaml|javascript|urlencoded|graphql|toml)")
_NOT_UNPACKED = (
    "The seller used a Content-Encoding that was not asked for. The content is exactly as it was sent, and may still "
    "have to be unpacked."
)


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

    def __post_init__(self) -> None:
        # The warning follows from the headers, so a saved answer has it as well as a new one.
        if self.content and "content-encoding" in self.headers and _NOT_UNPACKED not in self.warnings:
            object.__setattr__(self, "warnings", (*self.warnings, _NOT_UNPACKED))

    @property
    def text(self) -> str:
        """The content in its charset, or else in UTF-8. A byte that cannot be read becomes U+FFFD."""
        return self.content.decode(codec_for(self.content, self.headers.get("content-type")), errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)


def text_of(content: bytes, content_type: str | None) -> str | None:
    """The content as text, unless it is something else or would lose bytes as text."""
    kind = media_type(content_type)
    if content and kind and not _TEXT_TYPES.match(kind):
        return None
    try:
        text = content.decode(codec_for(content, content_type))
    except UnicodeError:
        return None
    return None if "\0" in text else text
