"""The HTTP side of one sale: where its requests go, and how the body of each reply is taken in."""

import httpx

from x402_trust.base.content_type import media_type
from x402_trust.errors import ServiceError
from x402_trust.http.download import BodyLimits, Download
from x402_trust.http.reach import Destination, reach
from x402_trust.http.reply import MAX_BODY_BYTES, PIECE_BYTES, Reply
from x402_trust.http.spool import Spool, spooled
from x402_trust.http.transport import Transport
from x402_trust.sellers.request import SellerRequest
from x402_trust.settings import Settings

MAX_REDIRECTS = 5
# A seller does its work only once it is paid. So a paid request gets at least this many times an unpaid one's time.
PAID_TIMEOUT_FACTOR = 3
# A small body that ends this soon is saved in one write. A slower one is saved piece by piece, while it arrives.
_PATIENCE_SECONDS = 1
_REDIRECTS = (301, 302, 303, 307, 308)
_RAISE_THE_LIMIT = "Ask for less, or raise X402_FETCH_MAX_BYTES."
_USE_A_FILE = "Ask for less, or write it to a file: `to=` in Python, or `-o` on the command line."


class Visit:
    def __init__(
        self, request: SellerRequest, transport: Transport, settings: Settings, seconds: float, *, is_live: bool
    ) -> None:
        """`seconds` is the deadline of an unpaid request. `is_live` says that the caller reads the body in pieces."""
        assert settings._fetch is not None
        # The caller's request, and then each one to which it was redirected.
        self.requests = [request]
        self.seconds = seconds
        self._transport = transport
        self._lists = (settings._fetch.trusted, settings._fetch.blocked)
        self._max_bytes = settings.fetch_max_bytes
        self._is_live = is_live
        self._destination: Destination | None = None
        # The body of an unpaid reply, for as long as nobody else would close it.
        self._unclaimed: object = None

    @property
    def request(self) -> SellerRequest:
        return self.requests[-1]

    async def connect(self) -> None:
        """Only public https addresses are reached, at every redirect too."""
        self._destination = await reach(self.request.url, self._transport, *self._lists, self.seconds)

    def follows(self, reply: Reply) -> bool:
        """If the reply is a redirect that we follow, make its target the current request."""
        location = reply.headers.get("location")
        if not (location and reply.status in _REDIRECTS and self.request.method in ("GET", "HEAD")):
            return False
        self.requests.append(self.request.redirected(location))
        if len(self.requests) > MAX_REDIRECTS + 1:
            message = f"The seller redirected more than {MAX_REDIRECTS} times."
            raise ServiceError("too_many_redirects", message, "Nothing was paid.")
        return True

    async def ask(self) -> Reply:
        """Send the request without a payment. Nobody saves this reply, so a live reader sets its pace."""
        if self._is_live:
            reply = await self._send({}, self.seconds, self._stream_limits)
            if isinstance(reply.stream, Download) and is_at_most(reply.headers, PIECE_BYTES):
                reply = await reply.stream.whole()
        else:
            advice = _USE_A_FILE if self._max_bytes > MAX_BODY_BYTES else _RAISE_THE_LIMIT
            limits = BodyLimits(min(self._max_bytes, MAX_BODY_BYTES), advice)
            reply = await spooled(await self._send({}, self.seconds, limits), None)
        self._unclaimed = reply.stream
        return reply

    async def ask_for_what_was_paid(self, credentials: dict[str, str]) -> Reply:
        """Send the request without a new payment, where the reply may be the goods of an earlier one."""
        reply = await self._send(credentials, self.seconds * PAID_TIMEOUT_FACTOR, self._stream_limits)
        # JSON may say that a job has not finished, so we wait to read it.
        is_json = media_type(reply.headers.get("content-type")).endswith(("/json", "+json"))
        reply = await spooled(reply, self.seconds if is_json else self._patience(reply))
        self._unclaimed = reply.stream
        return reply

    async def pay(self, payment: dict[str, str], seconds: float) -> Reply:
        reply = await self._send(payment, max(seconds, self.seconds * PAID_TIMEOUT_FACTOR), self._stream_limits)
        return await spooled(reply, self._patience(reply))

    def let_go(self) -> None:
        """Someone else now reads the last reply to its end."""
        self._unclaimed = None

    async def drop(self) -> None:
        """Stop the download of an unpaid reply that nobody will read."""
        body, self._unclaimed = self._unclaimed, None
        if isinstance(body, Download):
            await body.aclose()
        elif isinstance(body, Spool):
            body.abandon()

    @property
    def _stream_limits(self) -> BodyLimits:
        return BodyLimits(self._max_bytes, _RAISE_THE_LIMIT, silence=self.seconds * PAID_TIMEOUT_FACTOR)

    def _patience(self, reply: Reply) -> float:
        return 0 if self._is_live and not is_at_most(reply.headers, PIECE_BYTES) else _PATIENCE_SECONDS

    async def _send(self, extra: dict[str, str], seconds: float, limits: BodyLimits) -> Reply:
        request = self.request
        assert self._destination is not None
        outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=request.body)
        outgoing.headers.update(extra)
        return await self._destination.send(outgoing, seconds, limits)


def is_at_most(headers: httpx.Headers, size: int) -> bool:
    """Whether the headers announce a document of at most this many bytes, rather than a stream or a larger one."""
    length = headers.get("content-length", "")
    is_events = media_type(headers.get("content-type")) == "text/event-stream"
    return length.isascii() and length.isdigit() and int(length) <= size and not is_events
