"""The result that `fetch` returns."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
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
class Job:
    """Work that a seller was paid for and has not finished. For 24 hours, fetching `url` pays nothing new."""

    url: str = field(repr=False)


@dataclass(frozen=True)
class FetchResult:
    """A seller's answer. A stranger wrote it, and no signature covers it.

    `payment` is the payment that bought the answer, and `charged` says whether this call made that payment. `check_usd`
    is what this call paid for reports.

    A dry run of a paid request has the status 402 and no content. It has `quote`, `input`, and the `obstacles` that
    would stop the real call.

    `job` is set if the goods are not ready yet. If the answer was written to a file, `file` is its path, `size` is the
    number of its bytes, and `content` is empty.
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
    job: Job | None = None
    file: Path | None = None
    size: int | None = None
    # The origin that gave this reply. After a redirect, it may differ from the one that the caller asked.
    _origin: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        # The warning is derived from the headers here, so that a saved answer gets it as well as a new one.
        is_packed = (self.content or self.size) and "content-encoding" in self.headers
        if is_packed and _NOT_UNPACKED not in self.warnings:
            object.__setattr__(self, "warnings", (*self.warnings, _NOT_UNPACKED))

    @property
    def text(self) -> str:
        """The content decoded by its charset, or as UTF-8 if it has none. A byte that cannot be read becomes U+FFFD."""
        return self.content.decode(codec_for(self.content, self.headers.get("content-type")), errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)


def text_of(content: bytes, content_type: str | None) -> str | None:
    """The content as text, or None if it is not text or cannot be decoded without loss."""
    kind = media_type(content_type)
    if content and kind and not _TEXT_TYPES.match(kind):
        return None
    try:
        text = content.decode(codec_for(content, content_type))
    except UnicodeError:
        return None
    return None if "\0" in text else text
