"""Reads the route template that a quote names, such as `/users/:id`. One report covers every URL that fits it."""

import re
from typing import Any

from x402_trust.base import urls
from x402_trust.sellers.request import SellerRequest

_MAX_LENGTH = 1024


def template_of(request: SellerRequest, quote: dict[str, Any]) -> str | None:
    """The quote's template as a full URL, or None if there is none that fits the request's path."""
    template: Any = quote
    for name in ("extensions", "bazaar", "routeTemplate"):
        template = template.get(name) if isinstance(template, dict) else None
    if not isinstance(template, str) or len(template) > _MAX_LENGTH:
        return None
    if not re.fullmatch(r"(/[\w.~:{}\[\]@%-]*)+", template, re.ASCII):
        return None
    path = request.endpoint.removeprefix(request.origin)
    return request.origin + template if template != path and urls.fits(template, path) else None
