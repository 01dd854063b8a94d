"""A seller's compression, charsets, dates and locations: we get the goods as they were meant, or an error of ours."""

import gzip
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import httpx
import httpx2
import pytest

from tests.support.stage import SHOP, Raw, b64, failure, settle_then, when_paid
from x402_trust import PaymentUnknownError, ServiceError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

TEXT = b"the goods " * 100
PACKED = gzip.compress(TEXT)


def selling(stage, body, **headers):
    named = {name.replace("_", "-").title(): value for name, value in headers.items()}
    stage.on_seller = when_paid(settle_then(Raw(200, body, named)))


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(TEXT[:400]) + gzip.compress(TEXT[400:])),
        ("gzip", b"".join(gzip.compress(bytes([byte])) for byte in TEXT)),
        ("X-GZIP", PACKED + bytes(100)),
        ("deflate", zlib.compress(TEXT)),
        ("deflate", PACKED),
        ("gzip", zlib.compress(TEXT)),
        ("gzip, identity", PACKED),
        ("deflate, gzip", gzip.compress(zlib.compress(TEXT))),
        ("identity", TEXT),
    ],
    ids=["two members", "many", "padded", "deflate", "gzip as deflate", "deflate as gzip", "list", "twice", "identity"],
)
def test_compressed_goods_arrive_whole(stage, encoding, body):
    selling(stage, body, content_encoding=encoding)

    result = stage.buyer().fetch(SHOP)

    assert (result.content, result.text) == (TEXT, TEXT.decode())
    assert (result.headers.get("content-encoding"), result.headers["content-length"]) == (None, str(len(TEXT)))
    assert stage.at_sellers[-1].headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize("tail", [b"\n", b"\r\n", bytes(512), b" \t\n" + bytes(20_000)], ids=len)
@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress], ids=["gzip", "deflate"])
def test_white_space_and_zeros_after_compressed_goods_are_ignored(stage, pack, tail):
    selling(stage, pack(pack(TEXT) + tail) + tail, content_encoding="gzip, gzip")

    assert stage.buyer().fetch(SHOP).content == TEXT


@pytest.mark.parametrize("tail", [b"x", b"\nWarning: more goods", bytes(20_000) + b"\x1f"], ids=len)
@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress], ids=["gzip", "deflate"])
def test_other_bytes_after_compressed_goods_are_not_dropped(stage, pack, tail):
    stage.on_seller = when_paid(lambda *_: Raw(200, pack(TEXT) + tail, {"Content-Encoding": "gzip"}))

    error = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert error.response.content == pack(TEXT) + tail


@pytest.mark.parametrize(
    ("member", "count"),
    [(gzip.compress(b"") + bytes(4000), 8000), (gzip.compress(b"a"), 150_000)],
    ids=["padded members", "tiny members"],
)
def test_a_small_body_that_unpacks_to_countless_members_is_refused(stage, member, count):
    body = gzip.compress(member * count, 1)
    stage.on_seller = lambda *_: Raw(200, body, {"Content-Encoding": "gzip, gzip"})

    assert "cannot be unpacked" in failure(ServiceError, stage.buyer().fetch, url=SHOP).message


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress], ids=["gzip", "deflate"])
def test_the_size_limit_holds_for_a_body_that_was_compressed_twice(stage, pack):
    bomb = gzip.compress(pack(bytes(33 * 2**20), 1))
    stage.on_seller = lambda *_: Raw(200, bomb, {"Content-Encoding": "gzip, gzip"})
    buyer = stage.buyer()

    assert failure(ServiceError, buyer.fetch, url=SHOP).reason == "response_too_large"
    with pytest.raises(httpx.TransportError, match="32 MB"):
        httpx.Client(transport=buyer.transport()).get(SHOP)


@pytest.mark.parametrize(
    "body",
    [PACKED + bytes(2**20), PACKED + gzip.compress(b"") * 150_000, b"\x1f\x8b\x08\x08" + b"a" * 2**20 + PACKED[9:]],
    ids=["padding", "empty members", "file name"],
)
def test_gzip_that_is_mostly_filler_is_not_read_to_its_end(stage, body):
    stage.on_seller = lambda *_: Raw(200, body, {"Content-Encoding": "gzip"})

    assert "cannot be unpacked" in failure(ServiceError, stage.buyer().fetch, url=SHOP).message


def test_other_calls_go_on_while_a_body_is_unpacked(stage, monkeypatch):
    began, other_call_ended, decompressobj = threading.Event(), threading.Event(), zlib.decompressobj

    def slow_decompressobj(*args):
        if not began.is_set():
            began.set()
            assert other_call_ended.wait(10)
        return decompressobj(*args)

    monkeypatch.setattr(zlib, "decompressobj", slow_decompressobj)
    stage.on_seller = lambda *_: Raw(200, PACKED, {"Content-Encoding": "gzip"})
    buyer = stage.buyer()

    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(buyer.fetch, SHOP)
        assert began.wait(10)
        assert buyer.ecosystem_stats().verification.verified
        other_call_ended.set()

    assert fetching.result().content == TEXT


@pytest.mark.parametrize("encoding", ["br", "zstd", "gzip, br", "gzip, gzip, gzip", "UTF-8"])
def test_goods_in_an_encoding_that_was_not_asked_for_are_kept_as_sent_with_a_warning(stage, encoding):
    selling(stage, PACKED, content_encoding=encoding)
    buyer = stage.buyer()

    for result in [buyer.fetch(SHOP, idempotency_key="one") for _ in range(2)]:
        assert (result.content, result.headers["content-encoding"]) == (PACKED, encoding)
        assert sum("Content-Encoding" in warning for warning in result.warnings) == 1
        assert result.text == PACKED.decode(errors="replace")
    assert len(stage.sales) == 1


@pytest.mark.parametrize(
    "body",
    [TEXT, PACKED[:-4], PACKED[:-8] + bytes(8), PACKED + PACKED[:20], zlib.compress(TEXT) * 2],
    ids=["not packed", "cut off", "wrong checksum", "second member cut off", "two deflate streams"],
)
def test_a_paid_body_that_cannot_be_unpacked_is_in_the_error_and_a_repeat_signs_nothing(stage, body):
    stage.on_seller = when_paid(lambda *_: Raw(200, body, {"Content-Encoding": "gzip"}))
    buyer = stage.buyer()

    error = failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    stage.on_seller = None

    assert ("cannot be unpacked" in error.message, error.response.content) == (True, body)
    assert (buyer.fetch(SHOP).payment.nonce, stage.signed) == (error.payment.nonce, 15_000)


def test_a_quote_in_the_header_is_paid_although_its_body_cannot_be_unpacked(stage, shop):
    headers = {"Payment-Required": b64(stage.service.market.quote(shop)), "Content-Encoding": "gzip"}
    stage.on_seller = lambda seen, serve: serve() if seen.payment else Raw(402, b"{}", headers)

    assert stage.buyer().fetch(SHOP).charged


CHARSETS = [
    ("charset=punycode", b"bcher-kva", "bcher-kva"),
    ("charset=idna", b"xn--bcher-kva", "xn--bcher-kva"),
    ("charset=unicode_escape", rb"\ud800", r"\ud800"),
    ("charset=zlib", b"goods", "goods"),
    ("charset=hz-gb-2312", b"goods", "goods"),
    ("charset*=a; charset*0=b", "Grüße".encode(), "Grüße"),
    ("name*=a; name*0=b", b"goods", "goods"),
    ('format=flowed; CHARSET="ISO-8859-1"', "Grüße".encode("latin-1"), "Grüße"),
    ("charset=Shift_JIS", "商品".encode("shift_jis"), "商品"),
    ("charset=utf-16", "\ufeff商品".encode("utf-16-be"), "商品"),
    ("charset=utf-16", "商品".encode("utf-16-le"), "商品"),
]


def test_only_the_charsets_of_the_web_are_decoded_and_every_face_reads_the_same_text(stage, serve):
    buyer, host = stage.buyer(), serve(fetch_max_usd="0.05")

    for parameters, body, text in CHARSETS:
        selling(stage, body, content_type=f"text/plain; {parameters}")

        assert buyer.fetch(SHOP).text == text
        assert host.call("x402_fetch", url=SHOP)["body"] == text
        for library in (httpx, httpx2):
            assert library.Client(transport=buyer.transport()).get(SHOP).text == text


def test_a_large_free_text_that_claims_to_be_punycode_is_passed_on_undecoded(stage, serve):
    text = "a" * 350_000 + "-" + "b" * 350_000
    stage.on_seller = lambda *_: Raw(200, text.encode(), {"Content-Type": "text/plain; charset=punycode"})

    page = serve(fetch_max_usd="0.05").call("x402_fetch", url=SHOP)

    assert page["body"] == text[: page["nextOffset"]]


def test_goods_with_a_content_type_that_python_cannot_parse_are_delivered(stage, serve):
    selling(stage, b"goods", content_type="text/plain; charset*=a; charset*0=b")

    assert serve(fetch_max_usd="0.05").call("x402_fetch", url=SHOP).get("body") == "goods"


@pytest.mark.parametrize(
    "location", ["https://a.example.com:b/", "//[", "https://xn--/", "https://me:hunter2@a.example.com/", "/\x7f"]
)
def test_a_redirect_to_an_invalid_location_is_the_sellers_error(stage, location):
    stage.on_seller = lambda *_: Raw(302, b"", {"Location": location})

    error = failure(ServiceError, stage.buyer().fetch, url=SHOP)

    assert (error.reason, "hunter2" in str(error), len(stage.at_sellers)) == ("invalid_redirect", False, 1)


@pytest.fixture(params=["EAST-9", "WEST+8"])
def _far_from_utc(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_far_from_utc")
@pytest.mark.parametrize("date", [lambda: time.asctime(time.gmtime()), formatdate], ids=["asctime", "-0000"])
def test_a_date_that_names_no_zone_is_in_utc(stage, date):
    def dated(_seen, serve):
        reply = serve()
        reply.headers["Date"] = date()
        return reply

    stage.on_seller = dated

    assert stage.buyer().fetch(SHOP).charged
