"""An HTTP reply, and the error for one that did not arrive whole."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

import httpx

from x402_trust.errors import ServiceError

if TYPE_CHECKING:
    from x402_trust.http.download import Download
    from x402_trust.http.spool import Spool

# The most that we hold in memory. This is thirteen times the service's largest real answer, which scores 500 URLs.
MAX_BODY_BYTES = 32 * 1024 * 1024
# Parts of a quote are sent back in a request header, and servers refuse large headers. So we stop reading the body of a
# 402 at this size, and discard it.
MAX_QUOTE_BYTES = 64 * 1024
# A larger body is read, saved and passed on in pieces of at most this size.
PIECE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Reply:
    """An HTTP reply. If its headers still have a Content-Encoding, we did not unpack the body.

    If the body is large or is still arriving, it is in `stream`, and `body` is empty.
    """

    status: int
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)
    stream: Download | Spool | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def time(self, header: str = "date") -> float | None:
        """The date in a header, in epoch seconds, or None if the header has no valid date."""
        try:
            date = parsedate_to_datetime(self.headers.get(header, ""))
            # An HTTP date is always in UTC, even in the formats that name no time zone.
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            return None


class BrokenExchange(ServiceError):
    """No complete, readable reply arrived.

    `head` has the reply's status and headers if those arrived, because the headers may include a receipt. It has a body
    only if the body is small, was read to its end and could not be unpacked.
    """

    head: Reply | None = None
