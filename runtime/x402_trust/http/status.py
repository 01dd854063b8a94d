"""Turns an HTTP error status into an error that says what to do. The server's own words are cleaned and quoted."""

import time
from collections.abc import Collection
from typing import Any

from x402_trust.base.text import plain, without
from x402_trust.errors import ServiceError, VerificationError, with_facts
from x402_trust.http.reply import Reply
from x402_trust.http.strict_json import parse_object

_MAX_ERROR_BODY_BYTES = 64 * 1024
_MAX_QUOTED_CHARACTERS = 300
# The fields in which a server may explain an error. `title` and `detail` are from RFC 9457, the format that Cloudflare
# uses when it cannot reach the service.
_EXPLANATIONS = ("title", "error", "errorReason", "reason", "message", "detail", "hint")


class NotCharged(ServiceError):
    """The service rejected the request and says that it took no money. That statement is not signed."""


def error_body(reply: Reply) -> dict[str, Any]:
    try:
        return parse_object(reply.body) if len(reply.body) <= _MAX_ERROR_BODY_BYTES else {}
    except VerificationError:
        return {}


def remark(reply: Reply, secrets: Collection[str], *more: object) -> str:
    """The reason that the server gave, as a sentence to add to a message. It is unsigned, so it is shown in quotes."""
    body = error_body(reply)
    parts = (*more, *map(body.get, _EXPLANATIONS))
    said = "; ".join(dict.fromkeys(part for part in parts if part and isinstance(part, str)))
    return f' It said: "{plain(without(said, secrets), _MAX_QUOTED_CHARACTERS)}".' if said else ""


def service_error(reply: Reply, secrets: Collection[str]) -> ServiceError:
    status = reply.status
    wait = retry_after_of(reply)
    later = "Try again later." if wait is None else f"Try again in {wait} s (Retry-After)."
    if status == 429:
        reason, what, hint = "rate_limited", "is limiting the rate of requests", later
    elif status >= 500:
        reason, what, hint = "service_unavailable", "failed", later
    elif 300 <= status < 400:
        reason, what = "redirect", "answered with a redirect, and redirects are never followed"
        hint = "If it has moved, set X402_TRUST_API_BASE to its new address."
    elif status in (401, 403):
        reason, what, hint = "unauthorized", "denied access", "For a watch, check watch_id and secret."
    elif status == 404:
        reason, what, hint = "not_found", "found nothing", "Check the arguments and X402_TRUST_API_BASE."
    else:
        reason, what, hint = "request_rejected", "rejected the request", "Correct the request before trying again."
    kind = NotCharged if status == 400 and error_body(reply).get("notCharged") is True else ServiceError
    error = kind(reason, f"The service {what} (HTTP {status}).{remark(reply, secrets)}", hint, status=status)
    return with_facts(error, retry_after=wait)


def retry_after_of(reply: Reply) -> int | None:
    text = reply.headers.get("retry-after", "").strip()
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    until = reply.time("retry-after")
    return None if until is None else max(0, round(until - (reply.time() or time.time())))
