"""Translates between a /via caller and a seller: which headers pass in each direction, and how an error looks."""

import json
import re
from collections.abc import Collection
from dataclasses import replace

import httpx
from starlette.types import Scope

from x402_trust.base import parsers
from x402_trust.base.money import usd
from x402_trust.client.shapes import error_for_an_sdk
from x402_trust.errors import ArgumentError, PaymentRequiredError, SettingsError, X402TrustError, read_argument
from x402_trust.http.reply import BrokenExchange
from x402_trust.payment.outcome import Outcome
from x402_trust.records.calls import counted
from x402_trust.records.fetch import FetchResult
from x402_trust.sellers import request as requests
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.headers import HOP_BY_HOP
from x402_trust.settings import Settings

PREFIX = "/via/"

_HOST = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")
# These describe the caller's connection to us, or belong to our own origin.
_NOT_TO_THE_SELLER = re.compile(
    rf"{HOP_BY_HOP}|host|content-length|expect|cookie2?|origin|referer|forwarded|x-forwarded-.*|x-real-ip|via|x402-.*"
    r"|sec-fetch-.*"
)
# A client would apply these to our origin, or would take them for our own word.
_NOT_TO_THE_CALLER = re.compile(
    rf"{HOP_BY_HOP}|date|server|content-length|set-cookie2?|x402-.*|refresh|strict-transport-security|alt-svc"
    r"|access-control-.*|clear-site-data|service-worker-allowed|nel|report-to|reporting-endpoints|www-authenticate"
    r"|content-security-policy.*|x-content-type-options|cache-control|expires|x-accel-.*|x-sendfile"
)
# A browser then treats the seller's page as that of a stranger: it runs no script, and has no access to our origin.
_OURS = [
    (b"content-security-policy", b"sandbox; default-src 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
    # This tells nginx to pass a stream on as it comes.
    (b"x-accel-buffering", b"no"),
]


def fetch_for(scope: Scope, body: bytes, tokens: Collection[bytes], settings: Settings) -> Fetch:
    """The purchase that a request to /via asks for. A header that holds one of our `tokens` is left out."""
    given = httpx.Headers(scope["headers"])
    of_the_connection = {name.lower() for name in given.get_list("connection", split_commas=True)}
    headers = [
        f"{name}: {value}"
        for name, value in given.multi_items()
        if not (_NOT_TO_THE_SELLER.fullmatch(name) or name in of_the_connection)
        and not any(token in value.encode(given.encoding) for token in tokens)
    ]
    cap = read_argument("X402-Max-Usd", parsers.units, given["x402-max-usd"]) if "x402-max-usd" in given else None
    request = requests.build(_target(scope, settings), scope["method"], headers, body or None)
    key = given.get("idempotency-key")
    key = key and f"{request.origin} {key}"
    return Fetch(request=request, cap=cap, cap_name="X402-Max-Usd", idempotency_key=key, share=False, is_live=True)


def job_in(scope: Scope) -> tuple[str, int | None] | None:
    """The name and the budget of the job that the request names."""
    given = httpx.Headers(scope["headers"])
    name, budget = given.get("x402-job"), given.get("x402-job-max-usd")
    if name is None and budget is None:
        return None
    limit = None if budget is None else read_argument("X402-Job-Max-Usd", parsers.units, budget)
    return read_argument("X402-Job", parsers.label, name), limit


def headers_of(result: FetchResult, length: int | None) -> list[tuple[bytes, bytes]]:
    """The seller's headers that may reach the caller, and ours."""
    of_the_connection = {name.lower() for name in result.headers.get_list("connection", split_commas=True)}
    headers = []
    for raw_name, value in result.headers.raw:
        name = raw_name.decode("latin-1").lower()
        if name == "location" and (300 <= result.status_code < 400 or result.job):
            # A client that followed this would pay again, or would carry its token to the seller.
            headers.append((b"x402-location", value))
        elif not (_NOT_TO_THE_CALLER.fullmatch(name) or name in of_the_connection):
            headers.append((raw_name, value))
    payment, job = result.payment, result.job and httpx.URL(result.job.url)
    poll = job and f"{PREFIX}{job.netloc.decode()}{job.raw_path.decode()}"
    paid_usd = usd(counted(payment) if payment else 0)
    facts = {
        "content-length": length,
        "x402-paid-usd": f"{paid_usd:f}",
        "x402-up-to-usd": f"{payment.max_amount_usd:f}" if payment and payment.max_amount_usd else None,
        "x402-payment-id": payment and payment.id,
        "x402-charged": payment and json.dumps(result.charged),
        "x402-poll": poll,
        "location": poll if "location" in result.headers and result.status_code < 300 else None,
    }
    return [
        *headers,
        *_OURS,
        *((name.encode(), str(value).encode()) for name, value in facts.items() if value is not None),
    ]


def reply_for(outcome: Outcome[object], call: Fetch | None) -> FetchResult:
    """The reply for an error. SDKs retry after a 5xx, so we use one only if the retry cannot pay again."""
    error = outcome.value
    assert isinstance(error, X402TrustError)
    cause = error.__cause__ if isinstance(error.__cause__, BrokenExchange) else error
    if error.reason == "ledger_unavailable":
        status = 503
    elif isinstance(error, PaymentRequiredError | SettingsError) or outcome.is_final(
        call.idempotency_key if call else None
    ):
        status = 402
    elif isinstance(error, ArgumentError):
        status = 413 if error.reason == "request_too_large" else 400
    elif error.response and not isinstance(cause, BrokenExchange):
        return replace(error.response, payment=error.payment)
    else:
        status = 504 if cause.reason == "timeout" else 502
    content = json.dumps(error_for_an_sdk(error)).encode()
    return FetchResult(status, httpx.Headers({"content-type": "application/json"}), content)


def _target(scope: Scope, settings: Settings) -> str:
    host, _, path = scope["raw_path"].decode("latin-1").removeprefix(PREFIX).partition("/")
    if not _HOST.fullmatch(host):
        raise _invalid("The path does not name a seller's host.", "Write it as /via/api.example.com/v1/chat.")
    # Plain http is used only for an origin that the owner has named in that form, such as a seller on this machine.
    trusted = {origin.removesuffix(":80") for origin in (settings._fetch.trusted if settings._fetch else ())}
    is_plain = f"http://{host.lower().removesuffix(':80')}" in trusted and f"https://{host.lower()}" not in trusted
    query = scope["query_string"].decode("latin-1")
    return f"{'http' if is_plain else 'https'}://{host}/{path}{'?' if query else ''}{query}"


def _invalid(message: str, hint: str) -> ArgumentError:
    return ArgumentError("invalid_arguments", message, hint)
