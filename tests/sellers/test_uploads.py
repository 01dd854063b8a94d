"""Uploads: how they are encoded, their limits, and that a repeat of one pays once."""

import asyncio
import hashlib
import io
import json
import sys
import tracemalloc
from email import message_from_bytes
from pathlib import Path

import httpx
import pytest

from tests.support.stage import GOODS, SHOP
from x402_trust import Approval
from x402_trust.cli import forms
from x402_trust.client.internal import InternalClient
from x402_trust.errors import ArgumentError, PaymentRequiredError
from x402_trust.records.declared import DeclaredInput, InputField
from x402_trust.sellers import fields, input_check
from x402_trust.sellers.fetch import describe
from x402_trust.sellers.request import MAX_BODY_BYTES, MAX_UPLOAD_BYTES, build

PICTURE = bytes(range(256)) * 4


def upload(files, body=None, headers=None):
    return build(SHOP, None, headers, body, files)


def received(request):
    """The parts, as the standard library's parser reads them."""
    message = message_from_bytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body)
    return [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part["content-type"], content)
        for part in message.get_payload()
        for content in [part.get_payload(decode=True)]
    ]


def misses(request, *names):
    declared = DeclaredInput(body=[InputField(name=name, required=True) for name in names])
    return list(input_check.misses(request, declared))


def shown(request):
    return fields.with_values(Approval.model_construct(), request).body_start


class Pipe:
    """A file that cannot tell its size, and gives at most 50 kB at a time."""

    def __init__(self, size):
        self.size, self.taken = size, 0

    def read(self, size):
        piece = bytes(min(size, 50_000, self.size - self.taken))
        self.taken += len(piece)
        return piece


def test_each_way_to_give_a_file_is_encoded(tmp_path):
    (tmp_path / "cat.png").write_bytes(PICTURE)
    with (tmp_path / "cat.png").open("rb") as file:
        files = [("a", b"1"), ("a", file), ("b", ("b.txt", "é")), ("c", ("c", io.BytesIO(b"3"), "audio/wav"))]
        request = upload(files, {"n": 2, "tags": ["x", True]})
        assert not file.closed

    assert request.method == "POST"
    assert received(request) == [
        ("n", None, None, b"2"),
        ("tags", None, None, b"x"),
        ("tags", None, None, b"true"),
        ("a", "upload", "application/octet-stream", b"1"),
        ("a", "cat.png", "image/png", PICTURE),
        ("b", "b.txt", "text/plain", "é".encode()),
        ("c", "c", "audio/wav", b"3"),
    ]


@pytest.mark.parametrize("given", ["multipart/form-data", 'multipart/related; boundary="mine"'])
def test_a_callers_content_type_gets_our_boundary(given):
    request = upload({"a": b"1"}, headers={"Content-Type": given})

    assert request.headers["content-type"].startswith(given.partition(";")[0] + "; boundary=")
    assert received(request)[0][3] == b"1"


def closed():
    with io.BytesIO(b"SECRET") as file:
        return file


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (("SECRET",), "neither a mapping"),
        (([b"SECRET"],), "file 1 needs a name"),
        (({"a": b"", "b": ("SECRET",)},), "file 2 needs a name"),
        (({"a": "SECRET.png"},), "text or a path"),
        (({"a": Path("SECRET.png")},), "text or a path"),
        (({"a": io.StringIO("SECRET")},), "binary mode"),
        (({"a": ("SECRET", 7)},), "binary mode"),
        (({"a": closed()},), "cannot be read"),
        (({"a": ("a", b"", "a/b\r\nSECRET: 1")},), "content type"),
        (({"a": ("SECRET\ud800", b"")},), "not valid text"),
        (({"a": b""}, "SECRET"), "must be a mapping"),
        (({"a": b""}, {"b": {"SECRET": 1}}), "nested data"),
        (({"a": b""}, None, {"Content-Type": "text/SECRET"}), "must be multipart"),
    ],
)
def test_a_wrong_argument_is_refused_without_its_value(arguments, fault):
    with pytest.raises(ArgumentError, match=fault) as caught:
        upload(*arguments)

    assert "SECRET" not in str(caught.value)


def test_a_repeat_has_the_same_fingerprint_and_another_upload_does_not():
    file = io.BytesIO(PICTURE)
    first, again = (upload({"a": file}, {"n": 1}) for _ in range(2))
    others = [upload({"a": file}, {"n": 2}), upload({"a": PICTURE + b"!"}, {"n": 1}), upload({"b": file}, {"n": 1})]

    assert first.body != again.body and first.fingerprint() == again.fingerprint()
    assert len({request.fingerprint() for request in (first, *others)}) == 4


def test_the_fingerprint_is_the_one_that_stored_ledgers_hold():
    request = upload({"a": PICTURE})
    content_type = request.headers["content-type"]
    whole = json.dumps(["POST", SHOP, [["content-type", content_type]]]).encode() + request.body

    assert request.fingerprint() == hashlib.sha256(whole.replace(content_type[-32:].encode(), b"")).digest()


def test_a_file_that_tells_its_size_is_refused_unread():
    class Unread(io.BytesIO):
        def read(self, size):
            raise AssertionError

    with pytest.raises(ArgumentError, match="limit of 64 MB"):
        upload({"a": Unread(b"1"), "b": Unread(bytes(MAX_UPLOAD_BYTES))})


def test_an_endless_pipe_is_read_only_to_the_limit():
    pipe = Pipe(2**60)

    with pytest.raises(ArgumentError, match="limit of 64 MB"):
        upload({"a": pipe}, {"b": "12345"})

    assert pipe.taken == MAX_UPLOAD_BYTES - 5 + 1


@pytest.mark.parametrize(
    ("content_type", "limit"),
    [
        ("", MAX_UPLOAD_BYTES),
        ("audio/wav", MAX_UPLOAD_BYTES),
        ("multipart/form-data; boundary=b", MAX_UPLOAD_BYTES + 2**20),
        ("application/json; charset=utf-8", MAX_BODY_BYTES),
        ("application/x-www-form-urlencoded", MAX_BODY_BYTES),
    ],
)
def test_the_limit_of_a_raw_body_depends_on_its_type(content_type, limit):
    headers = {"Content-Type": content_type} if content_type else None

    assert len(build(SHOP, None, headers, bytes(limit)).body) == limit
    with pytest.raises(ArgumentError, match="over the limit"):
        build(SHOP, None, headers, bytes(limit + 1))


def test_an_upload_of_the_full_size_is_held_once():
    tracemalloc.start()
    try:
        request = upload([("file", Pipe(MAX_UPLOAD_BYTES - 9)), ("token", (None, "sk_SECRET"))])
        request.fingerprint()
        assert misses(request, "file", "token", "model") == ["the body lacks 'model'"]
        assert request.secrets.mask_for_storage({"link": "/?a=sk_SECRET"}) == {"link": "/?a=***"}
        assert fields.names_in(request)["body"] == ["file", "token"]
        assert shown(request).startswith("file=@upload (67,108,855 bytes), token=sk_SECRET")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 1.25 * MAX_UPLOAD_BYTES


@pytest.mark.parametrize(("filler", "saved"), [(b"\0", "/jobs/1"), (b"a", "***")])
def test_a_large_raw_body_is_not_parsed(filler, saved):
    request = build(
        SHOP, None, {"Content-Type": "application/octet-stream"}, b'{"a": "' + filler * MAX_BODY_BYTES + b'"}'
    )

    assert not misses(request, "a") and not fields.names_in(request)["body"]
    assert request.secrets.mask_for_storage({"link": "/jobs/1"}) == {"link": saved}


def test_a_filename_is_masked_and_a_files_content_is_not_taken_for_fields():
    request = upload({"file": ("payslip.eml", upload({"model": b"1"}).body)})

    assert misses(request, "file", "model") == ["the body lacks 'model'"]
    assert request.secrets.mask_for_storage({"link": "/payslip.eml"}) == {"link": "/***"}


@pytest.mark.parametrize("content_type", ["multipart/form-data", 'Multipart/Form-Data; Boundary="Ab:c"'])
@pytest.mark.parametrize("newline", [b"\r\n", b"\n"])
def test_a_complete_form_is_accepted_however_it_is_spelt(content_type, newline):
    body = (
        b'--Ab:c\nContent-Type: a/b\ncontent-disposition:form-data;filename="x; name=y";  NAME=image[]\n\n1\n'
        b'--Ab:c\nContent-Disposition: form-data;\n name="options"\n\n{"language": "en"}\n'
        b'--Ab:c\nContent-Disposition: form-data; name="caf\xc3\xa9"\n\n\n--Ab:c--'
    )
    request = build(SHOP, None, {"Content-Type": content_type}, body.replace(b"\n", newline))

    assert not misses(request, "image", "options.language", "café")
    assert misses(request, "y")


def test_an_sdks_large_upload_arrives_whole_and_its_retry_pays_once(stage, internet):
    sizes = []

    def answer(request):
        sizes.append(len(request.content))
        return httpx.Response(200, json=GOODS)

    stage.seller(answer=answer, method="POST", needs=("file", "model"))
    form = {"files": {"file": bytes(MAX_BODY_BYTES + 1)}, "data": {"model": "a"}, "headers": {"Idempotency-Key": "k"}}
    with httpx.Client(transport=stage.buyer().transport()) as web:
        assert [web.post(SHOP, **form).json() for _ in range(2)] == [GOODS, GOODS]

    assert len(stage.sales) == len(sizes) == 1 and sizes[0] > MAX_BODY_BYTES


def test_an_upload_is_checked_before_it_is_paid_and_its_repeat_pays_once(stage, internet):
    stage.seller(method="POST", needs=("file", "model"))
    files = {"file": io.BytesIO(PICTURE)}

    async def buy(body):
        async with InternalClient(stage.settings(fetch_max_usd="0.05")) as client:
            return await client.buy(describe(SHOP, body=body, files=files, idempotency_key="k"))

    with pytest.raises(PaymentRequiredError, match="the body lacks 'model'"):
        asyncio.run(buy(None))
    assert not stage.sales
    assert [asyncio.run(buy({"model": "a"})).json() for _ in range(2)] == [GOODS, GOODS]
    assert len(stage.sales) == 1


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"piped")))
    Path("in").mkdir()
    for name in ("in/cat.png", "a;type=b"):
        Path(name).write_bytes(b"meow")


@pytest.mark.parametrize(
    ("option", "part"),
    [
        ("a=", (None, None, b"")),
        ("a=b=c; d\ne", (None, None, b"b=c; d\ne")),
        ('a="@b;type=\\"c\\""', (None, None, b'@b;type="c"')),
        ('a="b" and "c"', (None, None, b'"b" and "c"')),
        ('a={"b": 1};type=application/json', (None, "application/json", b'{"b": 1}')),
        ("a=@in/cat.png", ("cat.png", "image/png", b"meow")),
        ("a=@in/cat.png;type=text/plain;charset=utf-8; filename=b", ("b", "text/plain;charset=utf-8", b"meow")),
        ('a=@"a;type=b";filename="c;d.png"', ("c;d.png", "image/png", b"meow")),
        ("a=<in/cat.png", (None, None, b"meow")),
        ("a=@-", ("-", "application/octet-stream", b"piped")),
        ("a=<-", (None, None, b"piped")),
    ],
)
def test_curls_form_options(folder, option, part):
    assert received(upload(forms.parse([option]))) == [("a", *part)]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (["a=1", "SECRET"], "option 2 does not start with `name=`"),
        (["=SECRET"], "does not start with"),
        (["a=@"], "names no file"),
        (["a=@lost.png"], "lost.png cannot be read"),
        (["a=<in"], "in cannot be read"),
        (["a=@-", "b=<-"], "a second time"),
        (["a=1;headers=SECRET"], "not supported"),
    ],
)
def test_a_wrong_form_option_is_explained(folder, options, fault):
    with pytest.raises(ArgumentError, match=fault) as caught:
        forms.parse(options)

    assert "SECRET" not in str(caught.value)


def test_form_options_share_the_limit(folder):
    with Path("half").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES // 2 + 1)

    with pytest.raises(ArgumentError, match="together are over the limit of 64 MB"):
        forms.parse(["a=@half", "b=@half"])
