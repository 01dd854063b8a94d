"""Selects the headers of a seller's reply that are worth showing.

Some sellers deliver the goods in a header, such as a `Location` or an access token.
"""

import re
from collections.abc import Mapping

import httpx

from x402_trust.base.text import plain

# This is enough for a long token and a presigned URL together.
MAX_SHOWN_BYTES = 16_000

# These headers describe only the connection.
HOP_BY_HOP = r"connection|keep-alive|te|trailer|transfer-encoding|upgrade|proxy-.*"
# The result already has the content of these headers, in `payment` or `quote`.
_PAYMENT = r"(x-)?payment(-(required|signature|response|receipt))?|extension-responses"
# These headers are meant for browsers and caches, or only name the software that served the reply.
_ROUTINE = (
    r"date|server|server-timing|via|x-powered-by|content-(length|type)|accept-ranges|alt-svc"
    r"|age|cache-control|cache-status|expires|pragma|vary|x-cache(-.*)?|x-served-by"
    r"|access-control-.*|cross-origin-.*|origin-agent-cluster|strict-transport-security|nel|report-to"
    r"|reporting-endpoints|(content-security|permissions|referrer)-policy(-report-only)?"
    r"|x-(content-type|download|frame)-options|x-xss-protection|x-dns-prefetch-control"
    r"|x-permitted-cross-domain-policies|cf-(ray|cache-status)|x-amz-cf-.*|x-vercel-(id|cache)"
)
_NOT_SHOWN = re.compile(f"{HOP_BY_HOP}|{_PAYMENT}|{_ROUTINE}")


def worth_showing(headers: httpx.Headers) -> list[tuple[str, str]]:
    """The headers to show, with lower-case names and without control characters. A repeated header is listed again."""
    # `Connection` can name further headers that describe only the connection.
    of_the_connection = {name.lower() for name in headers.get_list("connection", split_commas=True)}
    return [
        (plain(name), plain(value))
        for name, value in headers.multi_items()
        if not (_NOT_SHOWN.fullmatch(name) or name in of_the_connection)
    ]


def by_name(headers: httpx.Headers) -> dict[str, str]:
    """The headers that are worth showing, with the values of a repeated header joined by commas."""
    return dict(httpx.Headers(worth_showing(headers), encoding="utf-8"))


def within(headers: Mapping[str, str], limit: int) -> dict[str, str]:
    """As many headers as fit in `limit` bytes of JSON. No value is cut, because part of a token is useless.

    `Location` is taken first and then the shortest headers, so that one huge header does not crowd out the others.
    """
    punctuation = len('"":"",')
    sizes = {name: len(f"{name}{value}".encode()) + punctuation for name, value in headers.items()}
    kept = set()
    for name in sorted(sizes, key=lambda name: (name != "location", sizes[name])):
        if sizes[name] <= limit:
            kept.add(name)
            limit -= sizes[name]
    return {name: value for name, value in headers.items() if name in kept}
