"""What a person is shown of a request that needs their approval."""

import re
from itertools import islice
from urllib.parse import unquote_plus

from x402_trust.base.text import plain
from x402_trust.errors import VerificationError
from x402_trust.http.strict_json import parse_object
from x402_trust.records.approval import Approval
from x402_trust.sellers import multipart
from x402_trust.sellers.request import MAX_BODY_BYTES, SellerRequest

_MAX_NAMES = 20
_MAX_NAME_LENGTH = 40
_MAX_SHOWN = 300
_NAME = re.compile(r"[\w.\[\]-]+")


def names_in(request: SellerRequest) -> dict[str, list[str]]:
    """The names of the query's and the body's fields. Unlike their values, these may be stored."""
    names = {"query": _names_in_a_form(request.url.query), "body": _names_in_the_body(request)}
    return {
        part: [plain(name, _MAX_NAME_LENGTH) for name in list(dict.fromkeys(found))[:_MAX_NAMES]]
        for part, found in names.items()
    }


def with_values(approval: Approval, request: SellerRequest) -> Approval:
    """The approval for a person who is asked during the call: with the query and the start of the body."""
    query, body = request.url.query.decode(), request.body or b""
    form = ", ".join(map(_described, _first_parts(request)))
    start = " ".join((form or _first_text(body)).split())
    return approval.model_copy(
        update={"query": _start_of(query, len(query)), "body_start": _start_of(start, len(body))}
    )


def _first_parts(request: SellerRequest) -> list[multipart.Part]:
    """More parts of a multipart body than can be shown, or none for any other body."""
    return list(islice(multipart.parts(request.body or b"", request.headers.get("content-type", "")), _MAX_SHOWN))


def _described(part: multipart.Part) -> str:
    if part.filename is None:
        return f"{part.name}={_first_text(part.content)}"
    return f"{part.name}=@{part.filename} ({len(part.content):,} bytes)"


def _first_text(content: bytes | memoryview) -> str:
    return str(content[: 8 * _MAX_SHOWN], errors="replace")


def _start_of(text: str, size: int) -> str | None:
    """It says when there is more, so that a long value cannot hide what follows it unnoticed."""
    is_whole = len(text) <= _MAX_SHOWN and size <= 8 * _MAX_SHOWN
    return (plain(text) if is_whole else f"{plain(text, _MAX_SHOWN)} ({size:,} bytes in all)") or None


def _names_in_the_body(request: SellerRequest) -> list[str]:
    if parts := _first_parts(request):
        return [part.name for part in parts if _NAME.fullmatch(part.name)]
    if not request.body or len(request.body) > MAX_BODY_BYTES:
        return []
    if "x-www-form-urlencoded" in request.headers.get("content-type", "").lower():
        return _names_in_a_form(request.body)
    try:
        return list(parse_object(request.body))
    except VerificationError:
        return []


def _names_in_a_form(form: bytes) -> list[str]:
    """A part that has no value, or does not look like a name, may be a secret. So it is left out."""
    pairs = (pair.partition("=") for pair in form.decode(errors="replace").split("&", 10 * _MAX_NAMES))
    names = (unquote_plus(name) for name, _, value in pairs if value.strip("="))
    return [name for name in names if _NAME.fullmatch(name)]
