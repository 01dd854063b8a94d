"""A caller's request to a seller. Its headers, query and body are never logged or stored in the clear."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import httpx

from x402_trust.base import urls
from x402_trust.errors import ArgumentError, ServiceError
from x402_trust.http.reach import insecure
from x402_trust.sellers import multipart, uploads
from x402_trust.sellers.masking import Secrets
from x402_trust.service.request import invalid
from x402_trust_api.operations import LOCAL_TOOLS

TOOL = LOCAL_TOOLS["x402_fetch"]
MAX_URL_LENGTH = 16_384
MAX_HEADER_BYTES = 32 * 1024
# The limit for a body that is not an upload. It is lower, because we may have to parse such a body.
MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_UPLOAD_BYTES = uploads.MAX_UPLOAD_BYTES

Headers = Mapping[str, str] | Sequence[str]
Body = str | bytes | Mapping[str, Any] | Sequence[Any]
Files = uploads.Files

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FORM = re.compile(r"[\w.%+\[\]-]+=[^&\s]*(&[\w.%+\[\]-]+=[^&\s]*)*")
_PARSED_TYPE = re.compile(r"[^;]*([/+]json|/x-www-form-urlencoded)\s*(;|$)", re.IGNORECASE)
_PAYMENT_HEADERS = ("payment-signature", "x-payment")
# These headers describe the caller's connection. We make a connection of our own, so we drop them.
_FRAMING = re.compile(
    r"host|connection|keep-alive|upgrade|te|expect|content-length|(transfer|accept)-encoding|proxy-.*"
)
# Libraries change these headers each time they retry a request, so a change in them does not mean a new purchase.
_VOLATILE = re.compile(
    r"date|user-agent|baggage|b3|x-(stainless|b3|datadog)-.*|amz-sdk-request"
    r"|(.+-)?(trace(parent|state)?|retry|retries|attempts?|(request|correlation)-id)(-(id|count|number|num|context))?"
)


@dataclass(frozen=True)
class SellerRequest:
    method: str
    url: httpx.URL = field(repr=False)
    headers: httpx.Headers = field(repr=False)
    body: bytes | None = field(repr=False)

    @cached_property
    def origin(self) -> str:
        return urls.origin(self.url)

    @cached_property
    def endpoint(self) -> str:
        return urls.without_secrets(self.url)

    @property
    def secrets(self) -> Secrets:
        return Secrets(self.url, self.headers, self.body)

    @property
    def route(self) -> str:
        """A digest of the method and the URL without its query. A seller that offers sign-in sells access by these."""
        return hashlib.sha256(f"{self.method} {self.endpoint}".encode()).hexdigest()

    def fingerprint(self) -> bytes:
        """A hash that is the same when the caller repeats the request."""
        headers = sorted((name, value) for name, value in self.headers.multi_items() if not _VOLATILE.fullmatch(name))
        head = json.dumps([self.method, self.origin + self.url.raw_path.decode(), headers]).encode()
        # Libraries choose a new random multipart boundary for each attempt, so the boundary is left out.
        found = re.search(r'^multipart/.*boundary="?([\w-]{16,})', self.headers.get("content-type", ""))
        boundary, digest = found[1].encode() if found else b"", hashlib.sha256()
        for content in (head, self.body or b""):
            for piece in _split(content, boundary):
                digest.update(piece)
        return digest.digest()

    def redirected(self, location: str) -> "SellerRequest":
        """The request that follows a redirect. The caller's headers and body are never sent to another origin."""
        try:
            moved = replace(self, url=_url(str(self.url.join(location))))
        except (httpx.InvalidURL, ValueError):
            raise _invalid_redirect() from None
        except ArgumentError as error:
            # A valid URL that is not https gets the same error, whether it came from the caller or from a redirect.
            raise (error if error.reason == "insecure_url" else _invalid_redirect()) from None
        return moved if moved.origin == self.origin else replace(moved, headers=httpx.Headers(), body=None)


def build(
    url: str, method: str | None, headers: Headers | None, body: Body | None, files: Files | None = None
) -> SellerRequest:
    """Check the caller's arguments and build the request. Raises `ArgumentError`, which never repeats a value.

    With `files`, the request is a multipart form, and `body` may be a mapping of its other fields.
    """
    method = (method or ("POST" if files or body is not None else "GET")).strip().upper()
    if not _TOKEN.fullmatch(method) or method in ("CONNECT", "TRACE"):
        raise _invalid("method is not one such as GET or POST")
    given, target = _headers(headers or ()), _url(url.strip())
    given_type = given.get("content-type", "")
    content, content_type = _form(files, body, given_type) if files else _body(body, given_type)
    if content_type and (files or "content-type" not in given):
        given["content-type"] = content_type
    return SellerRequest(method, target, given, content)


def _split(content: bytes, separator: bytes) -> Iterator[memoryview]:
    """Like `bytes.split`, but it copies nothing. An empty separator leaves the content whole."""
    view, start = memoryview(content), 0
    while separator and (end := content.find(separator, start)) >= 0:
        yield view[start:end]
        start = end + len(separator)
    yield view[start:]


def _url(text: str) -> httpx.URL:
    if len(text) > MAX_URL_LENGTH:
        raise _invalid(f"url is longer than {MAX_URL_LENGTH:,} characters")
    if re.match(r"(?!https?:)[a-z][a-z0-9+.-]*://", text, re.IGNORECASE):
        raise insecure()
    try:
        bare = urls.parse(urls.without_query(text), credentials=True)
        if bare.userinfo:
            raise ValueError("holds a user name or password; send them in an Authorization header")
        # This call checks the length again, because percent-encoding can make a path too long.
        urls.without_secrets(bare)
    except ValueError as error:
        raise _invalid(f"url {error}") from None
    try:
        return httpx.URL(text).copy_with(fragment=None)
    except (httpx.InvalidURL, ValueError):
        raise _invalid("url has a query with a character that no URL may hold") from None


def _headers(given: Headers) -> httpx.Headers:
    lines = [f"{name}:{value}" for name, value in given.items()] if isinstance(given, Mapping) else given
    pairs = []
    for number, line in enumerate([lines] if isinstance(lines, str) else lines, 1):
        name, colon, value = (part.strip(" \t") for part in str(line).partition(":"))
        if not (colon and _TOKEN.fullmatch(name) and re.fullmatch(r"[\t -~]*", value)):
            raise _invalid(f"header {number} is not `Name: value` in printable ASCII")
        if name.lower() in _PAYMENT_HEADERS:
            raise _invalid(f"the header {name} carries a payment, and this call makes its own")
        if not _FRAMING.fullmatch(name.lower()):
            pairs.append((name, value))
    if sum(len(name) + len(value) for name, value in pairs) > MAX_HEADER_BYTES:
        raise _invalid(f"the headers are over the limit of {MAX_HEADER_BYTES // 1024} kB")
    return httpx.Headers(pairs)


def _form(files: Files, fields: Body | None, given_type: str) -> tuple[bytes, str]:
    """The multipart body and its Content-Type, which must name our boundary even if the caller gave a type."""
    if given_type and not multipart.is_multipart(given_type):
        raise _invalid("with files, the Content-Type header must be multipart or left out")
    boundary = os.urandom(16).hex()
    try:
        content = uploads.encode(files, fields, boundary)
    except uploads.InvalidUpload as fault:
        raise _invalid(str(fault)) from None
    return content, multipart.with_boundary(given_type or "multipart/form-data", boundary)


def _body(body: Body | None, given_type: str) -> tuple[bytes | None, str | None]:
    """The body as bytes, and the Content-Type to send if the caller gives none."""
    if body is None:
        return None, None
    if isinstance(body, bytes) and _is_an_upload(body, given_type):
        if len(body) > (uploads.MAX_MULTIPART_BYTES if multipart.is_multipart(given_type) else MAX_UPLOAD_BYTES):
            raise _invalid(uploads.TOO_LARGE)
        return body, None
    try:
        text = body if isinstance(body, str | bytes) else json.dumps(body, separators=(",", ":"), allow_nan=False)
        content = text.encode() if isinstance(text, str) else text
    except (TypeError, ValueError, RecursionError):
        raise _invalid("body is neither bytes, valid text, nor data that JSON can hold") from None
    if len(content) > MAX_BODY_BYTES:
        raise _invalid(f"body is over the limit of {MAX_BODY_BYTES // 2**20} MB")
    if isinstance(text, bytes):
        return content, None
    if text.lstrip().startswith(("{", "[")):
        return content, "application/json"
    return content, "application/x-www-form-urlencoded" if _FORM.fullmatch(text) else "text/plain; charset=utf-8"


def _is_an_upload(content: bytes, content_type: str) -> bool:
    """Bytes are an upload unless they are JSON or a URL-encoded form. Without a type, a zero byte shows a file."""
    return not _PARSED_TYPE.match(content_type) if content_type else b"\0" in content


def _invalid_redirect() -> ServiceError:
    """The error does not show the location, because the location may repeat the caller's query."""
    return ServiceError(
        "invalid_redirect",
        "The seller redirected to a location that is not a valid URL, or that holds a user name or password.",
        "Nothing was paid. Check the URL, or tell the seller.",
    )


def _invalid(fault: str) -> ArgumentError:
    return invalid(TOOL, fault)
