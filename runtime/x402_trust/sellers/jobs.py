"""A seller's job: the URL that a paid 202 names, at which the goods will be ready later.

The ledger keeps the job for 24 hours, so that a request to that URL gets no new signature. The URL may hold a secret.
So the ledger has only its digest, and the rest is encrypted with a secret that is derived from the URL.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx

from x402_trust.errors import X402TrustError
from x402_trust.http.reply import Reply
from x402_trust.payment import offers
from x402_trust.payment.ledger import Entry
from x402_trust.payment.order import for_agent, seal, unseal
from x402_trust.sellers.request import SellerRequest
from x402_trust.store import jobs
from x402_trust.store.database import Transaction

_URL_FIELDS = ("poll_url", "pollUrl", "status_url", "statusUrl")
# Many sellers answer a poll with 200, and say in its JSON that the job has not finished.
_STATUS_FIELDS = ("status", "state")
_UNFINISHED = frozenset(
    {"accepted", "created", "inprogress", "inqueue", "pending", "processing", "queued", "running", "scheduled"}
    | {"started", "starting", "submitted", "waiting"}
)


@dataclass(frozen=True)
class Purchase:
    """What a job needs to know about the purchase that started it."""

    # The endpoint that was paid.
    subject: str
    origin: str
    # `Order.secret` in hex. The job's goods are saved with it, so that a repeat of that purchase can read them.
    secret: str = field(repr=False)
    payment_header: str | None = field(repr=False)


@dataclass(frozen=True)
class PaidJob:
    url: httpx.URL = field(repr=False)
    entry: Entry
    purchase: Purchase


def named_in(reply: Reply, request: SellerRequest) -> httpx.URL | None:
    """The job that a 202 names. It must be another URL of the request's origin."""
    if reply.status != 202:
        return None
    body = offers.body_of(reply) or {}
    for named in (reply.headers.get("location"), *map(body.get, _URL_FIELDS)):
        if named and isinstance(named, str):
            try:
                moved = request.redirected(named)
            except X402TrustError:
                continue
            if moved.origin == request.origin and moved.url.raw_path != request.url.raw_path:
                return moved.url
    return None


def is_unfinished(reply: Reply) -> bool:
    body = (offers.body_of(reply) if reply.ok else None) or {}
    words = ("".join(filter(str.isalpha, word[:20])) for word in map(body.get, _STATUS_FIELDS) if isinstance(word, str))
    return reply.status == 202 or any(word.lower() in _UNFINISHED for word in words)


def save(db: Transaction, url: httpx.URL, agent: str | None, entry_id: int, purchase: Purchase) -> None:
    secret = _secret(url)
    jobs.add(db, _key(secret, agent), seal(secret, json.dumps(vars(purchase))), entry_id)


def find(db: Transaction, wallet: str, agent: str | None, requests: Sequence[SellerRequest]) -> PaidJob | None:
    """This agent's job at the URL of any of these requests. A GET may add a query to it, such as `?verbose=1`."""
    urls = [request.url for request in requests]
    urls += [request.url.copy_with(query=None) for request in requests if request.method in ("GET", "HEAD")]
    by_key = {_key(_secret(url), agent): url for url in urls}
    if (stored := jobs.find(db, wallet, list(by_key))) is None:
        return None
    url = by_key[stored.url_key]
    return PaidJob(url, stored.entry, Purchase(**json.loads(unseal(_secret(url), stored.sealed))))


def _secret(url: httpx.URL) -> bytes:
    return hashlib.sha256(b"job %b://%b%b" % (url.raw_scheme, url.netloc, url.raw_path)).digest()


def _key(secret: bytes, agent: str | None) -> str:
    return for_agent(hashlib.sha256(secret).hexdigest(), agent)
