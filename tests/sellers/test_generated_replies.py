"""Generated replies, free and paid, over a real socket and through each face.

Whatever a seller sends, a call ends with the goods or with an error of ours, and repeating a failed call signs nothing.
"""

import base64
import gzip
import itertools
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import httpx2
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.host import payload
from tests.support.stage import Raw, b64
from x402_trust import X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("internet")]

STATUSES = [100, 101, 201, 202, 204, 206, 300, 301, 302, 303, 304, 307, 400, 402, 407, 429, 500, 503, 600, 999]
DATES = [
    *("Sun, 06 Nov 1994 08:49:37 GMT", "Sun Nov  6 08:49:37 1994", "Sunday, 06-Nov-94 08:49:37 -0000", "0", "-1", ","),
    *("1 Jan 0001 00:00 +2359", "31 Dec 9999 23:59:60 -9999", "1 Jan 99999999999999999999 0:0", "9" * 5000, "1e9", "²"),
]
RECEIPTS = [
    *(b64({"success": True, "transaction": "0x" + "a" * 64}), b64({"success": False, "errorReason": "\ud800"})),
    *(b64({"success": "yes", "transaction": [1], "errorReason": {}}), b64({"errorReason": "settlement_pending"})),
    *(b64({"errorReason": "nonce\0used"}), b64([]), '{"success":1e999}', '{"a":' + "[" * 5000, "=", "é"),
]
ODD_VALUES = {
    "Location": [
        *("/next", "next?a=é", "https://other.example.com/next", "https://a.example.com:b/", "https://[", "//", "#"),
        *("https://xn--/", "https:next", "mailto:ann", "https://me@shop.example.com/", "/%", "/" + "a" * 70_000),
    ],
    "Content-Type": [
        *("text/plain", "application/json", "image/png", "text/plain; charset=punycode", "charset=idna", ";" * 5000),
        *("text/plain; charset*=a; charset*0=b", "a*; a*0", 'text/html; charset="', "text/plain; charset=utf-16"),
        *("text/plain; charset=latin1", "text/plain; charset=rot13", "text/plain; charset*=é''%00"),
    ],
    "Date": DATES,
    "Retry-After": DATES,
    "Payment-Response": RECEIPTS,
    "X-Payment-Response": RECEIPTS,
    "Payment-Required": RECEIPTS,
    "Set-Cookie": ["a=b", "é=é", "=", "a=b; Expires=never; Max-Age=x; Domain=."],
    "WWW-Authenticate": ["Payment", 'Payment id="', "Basic"],
    "X-Token": ["é"],
}
# What each name in Content-Encoding does to a body. Any bytes can stand for those that we do not unpack.
CODINGS = {
    "gzip": gzip.compress,
    "X-Gzip": lambda body: gzip.compress(body[:3]) + gzip.compress(body[3:]),
    "deflate": zlib.compress,
    "identity": bytes,
    "br": lambda body: body[::-1],
    "zstd": lambda body: b"\x28\xb5\x2f\xfd" + body,
}


@dataclass
class Generated:
    """`wire` is all that the seller writes. Its body is `sent`, which is `goods` after compression and any damage."""

    method: str
    goods: bytes
    sent: bytes
    wire: bytes
    has_body: bool


@st.composite
def header_lines(draw):
    name = draw(st.sampled_from(list(ODD_VALUES)))
    odd = st.sampled_from(ODD_VALUES[name]).map(str.encode)
    # The start keeps a location on the seller's own host.
    noise = st.binary(max_size=12).map(lambda value: b"/x" + value.translate(None, b"\r\n\0"))
    return name.encode() + b": " + draw(st.one_of(odd, odd.map(lambda value: value + b"\xff"), noise))


@st.composite
def replies(draw):
    method = draw(st.sampled_from(["GET", "GET", "POST", "HEAD"]))
    status = draw(st.just(200) | st.sampled_from(STATUSES))
    sent = goods = draw(st.binary(max_size=60) | st.text(max_size=60).map(str.encode))
    codings = draw(st.lists(st.sampled_from(list(CODINGS)), max_size=3))
    for coding in codings:
        sent = CODINGS[coding](sent)
    if codings and codings[-1] in ("gzip", "deflate"):
        sent = draw(st.sampled_from([sent, sent, sent, sent[:-3], sent + b"junk", sent[:-5] + b"wrong", b"plain"]))

    lines = draw(st.lists(header_lines(), max_size=5))
    names = draw(st.sampled_from([codings, [", ".join(codings)]]))
    lines += [f"Content-Encoding: {name}".encode() for name in names]
    whole = (b"Content-Length: %d" % len(sent), sent)
    framings = [
        *[whole] * 4,
        (b"Transfer-Encoding: chunked", b"".join(b"1\r\n%c\r\n" % byte for byte in sent) + b"0\r\n\r\n"),
        (b"X-Ends-With: the connection", sent),
        (b"Content-Length: %d" % (len(sent) + 1), sent),
        (b"Content-Length: -1", sent),
    ]
    framing, body = draw(st.sampled_from(framings))
    interim = draw(st.sampled_from([b"", b"", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"]))
    version = draw(st.sampled_from([b"HTTP/1.1"] * 8 + [b"HTTP/1.0", b"ICY"]))
    status_line = b"%s %d%s" % (version, status, draw(st.sampled_from([b" OK", b"", b" \xff\xfe"])))
    has_body = method != "HEAD" and status not in (204, 304)
    head = b"\r\n".join([status_line, *lines, framing, b"Connection: close"])
    return Generated(method, goods, sent, interim + head + b"\r\n\r\n" + (body if has_body else b""), has_body)


@dataclass
class Delivered:
    """The goods as a face gave them: bytes, or from the MCP tool also text."""

    content: bytes | str
    warnings: list[str]


def origin(stage):
    """The seller is reached without TLS, because a handshake for each reply would take most of the time."""
    return stage.url.replace("127.0.0.1", "localhost")


def options(stage):
    return {"fetch_max_usd": "0.05", "fetch_trusted": origin(stage)}


def checked(error, signed):
    assert isinstance(error, X402TrustError)
    assert (error.reason != "internal_error", error.payment is not None) == (True, signed())


def library_face(stage, _serve):
    buyer = stage.client(**options(stage))

    def call(method, url, signed):
        try:
            result = buyer.fetch(url, method=method)
        except X402TrustError as error:
            return checked(error, signed)
        assert isinstance(result.text, str)
        return Delivered(result.content, result.warnings)

    return call


def transport_face(library):
    def face(stage, _serve):
        http = library.Client(transport=stage.client(**options(stage)).transport())

        def call(method, url, signed):
            try:
                response = http.request(method, url)
            except (library.TransportError, X402TrustError) as error:
                return checked(error.__cause__ if isinstance(error, library.TransportError) else error, signed)
            assert isinstance(response.text, str)
            if isinstance(result := response.extensions["x402_trust"], Exception):
                return checked(result, signed)
            http.cookies.clear()
            return Delivered(response.content, result.warnings)

        return call

    return face


def tool_face(stage, serve):
    host = serve(**options(stage))

    def call(method, url, signed):
        result = host.result("x402_fetch", url=url, method=method)
        document = payload(result)
        if "reason" in document:
            assert (document["reason"] != "internal_error", "payment" in document) == (True, signed())
            return None
        if "file" in document:
            content = Path(document["file"]).read_bytes()
        else:
            content = document["body"] if "body" in document else base64.b64decode(document["bodyBase64"])
        return Delivered(content, document.get("warnings", []))

    return call


def readings(content):
    """The bytes, and their text in each charset that the generated headers can name."""
    found = [content]
    for codec in ("utf-8", "cp1252", "utf-16", "utf-16-le"):
        with suppress(UnicodeError):
            found.append(content.decode(codec))
    return found


@pytest.mark.parametrize("paid", [False, True], ids=["free", "paid"])
@pytest.mark.parametrize(
    "face",
    [library_face, transport_face(httpx), transport_face(httpx2), tool_face],
    ids=["library", "httpx", "httpx2", "tool"],
)
def test_any_reply_gives_the_goods_or_an_error_of_ours_and_one_signature(stage, serve, monkeypatch, face, paid):
    stage.seller(f"{origin(stage)}/item".replace("http:", "https:"), price=10)
    stage.seller("https://other.example.com/next", price=0)
    call, numbers, send = face(stage, serve), itertools.count(), stage._send

    def send_bytes_as_they_are(handler, reply):
        if not isinstance(reply, bytes):
            return send(handler, reply)
        handler.close_connection = True
        return handler.wfile.write(reply)

    monkeypatch.setattr(stage, "_send", send_bytes_as_they_are)

    @settings(max_examples=50, phases=[Phase.generate], suppress_health_check=[HealthCheck.too_slow])
    @given(replies())
    def check(reply):
        # Each example is a purchase of its own.
        target = f"/item?n={next(numbers)}"
        stage.seen.clear()

        def seller(seen, serve):
            if seen.target != target:
                return Raw(200, b"redirected")
            return serve() if paid and not seen.payment else reply.wire

        def signed():
            return bool(stage.authorizations)

        stage.on_seller = seller
        delivered = call(reply.method, origin(stage) + target, signed)

        if delivered is None:
            assert call(reply.method, origin(stage) + target, signed) is None
        elif stage.at_sellers[-1].target != target:
            assert delivered.content in readings(b"" if reply.method == "HEAD" else b"redirected")
        elif not reply.has_body:
            assert not delivered.content
        else:
            as_sent = any("Content-Encoding" in warning for warning in delivered.warnings)
            assert delivered.content in readings(reply.sent if as_sent else reply.goods)
        assert len(stage.authorizations) == int(paid)

    check()
