"""Answers that go to a file, answers that outgrow memory, and uploads on each face."""

import asyncio
import hashlib
import random
import stat
from pathlib import Path

import httpx
import pytest

from tests.support.served import Served
from tests.support.stage import SHOP, failure
from tests.support.tap import Tap, bought, signatures
from x402_trust import ArgumentError, PaymentUnknownError, ServiceError
from x402_trust.sellers import multipart

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]
slow = pytest.mark.slow

CAP = ("--max-usd", "0.01")
MB = 2**20
FILE = random.Random(2).randbytes(MB + 1)


def selling(stall, content, kind="application/pdf"):
    stall.answer = lambda _: httpx.Response(200, content=content, headers={"content-type": kind})


def digest(content):
    """Compare this, so that a failure does not print megabytes."""
    return hashlib.sha256(content.read_bytes() if isinstance(content, Path) else content).hexdigest()


@pytest.fixture
def out(tmp_path):
    """A path that has an older file, in a directory of its own."""
    (tmp_path / "downloads").mkdir()
    (path := tmp_path / "downloads" / "out").write_bytes(b"old")
    return path


@pytest.fixture
def large(shop):
    selling(shop, content := FILE * 33)
    return digest(content)


def is_untouched(out):
    return list(out.parent.iterdir()) == [out] and out.read_bytes() == b"old"


@pytest.mark.parametrize("price", [0, 10_000])
@pytest.mark.parametrize("content", [b"", b"small", FILE], ids=len)
def test_an_answer_replaces_the_file_and_keeps_its_permissions(stage, out, price, content):
    selling(stage.seller(price=price), content)
    out.chmod(0o640)

    result = stage.buyer().fetch(SHOP, to=out)

    assert (result.file, result.size, result.content, digest(out)) == (out, len(content), b"", digest(content))
    assert (list(out.parent.iterdir()), stat.S_IMODE(out.stat().st_mode)) == ([out], 0o640)


def test_the_async_client_writes_a_file_and_the_next_call_buys_anew(stage, shop, out):
    selling(shop, FILE)

    async def twice():
        async with stage.async_client(fetch_max_usd="0.05") as buyer:
            return [await buyer.fetch(SHOP, to=str(out)) for _ in range(2)]

    assert ([result.charged for result in asyncio.run(twice())], digest(out)) == ([True, True], digest(FILE))


@pytest.mark.parametrize(
    "name", ["missing/out", ".", "out/below", "nul\0", "x" * 300, "new/", ""], ids=lambda n: n[:12]
)
def test_a_path_that_cannot_be_written_is_refused_before_any_request(stage, out, name):
    error = failure(ArgumentError, stage.buyer().fetch, url=SHOP, to=name and f"{out.parent}/{name}")

    assert (error.reason, stage.seen, is_untouched(out)) == ("unwritable_file", [], True)


@pytest.mark.parametrize("name", ["missing/out", ""])
def test_the_command_refuses_such_a_path_too(stage, cli, out, name):
    run = cli("fetch", SHOP, *CAP, "-o", name and out.parent / name)

    assert (run.code, "cannot be written" in run.err, stage.seen) == (2, True, [])


@slow
def test_a_dry_run_a_refusal_and_a_cut_leave_the_old_file(stage, shop, cli, out):
    shop.answer = tap = Tap()
    tap.cut(FILE)

    runs = [cli("fetch", SHOP, "-o", out, *more) for more in [("--dry-run",), ("--max-usd", "0.001"), CAP]]

    assert ([run.code for run in runs], is_untouched(out)) == ([0, 4, 5], True)


@pytest.mark.parametrize("price", [0, 10_000])
def test_an_answer_shorter_than_its_stated_length_leaves_the_old_file(stage, out, price):
    tap = Tap({"Content-Length": str(2 * MB)})
    stage.seller(price=price, answer=tap)
    tap.cut(FILE)

    error = failure((PaymentUnknownError, ServiceError), stage.buyer().fetch, url=SHOP, to=out)

    assert (error.arrived, is_untouched(out)) == (len(FILE), True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("content", [b"small", FILE * 3], ids=len)
def test_a_disk_that_fills_up_leaves_the_answer_for_a_repeat(stage, shop, out, content):
    selling(shop, content)
    buyer = stage.buyer()

    error = failure(ArgumentError, buyer.fetch, url=SHOP, to="/dev/full")
    again = buyer.fetch(SHOP, to=out)

    assert (error.reason, error.payment.id, digest(out)) == ("unwritable_file", again.payment.id, digest(content))
    assert signatures(stage) == 1


def test_a_file_at_the_limit_arrives_and_one_past_it_is_kept_up_to_there(stage, shop, out):
    selling(shop, FILE)
    buyer = stage.buyer(fetch_max_bytes=MB)

    error = failure(PaymentUnknownError, buyer.fetch, url=SHOP, to=out)

    assert (is_untouched(out), "X402_FETCH_MAX_BYTES" in str(error)) == (True, True)
    assert digest(buyer.saved(id=error.saved_id).content) == digest(FILE[:MB])
    assert (failure(PaymentUnknownError, buyer.fetch, url=SHOP).reason, signatures(stage)) == ("charged_answer_lost", 1)
    selling(shop, FILE[:MB])
    assert buyer.fetch(f"{SHOP}?less", to=out).size == MB


@slow
def test_an_answer_too_large_for_memory_is_kept_and_says_how_to_read_it(stage, large, out):
    buyer = stage.buyer()

    error = failure(PaymentUnknownError, buyer.fetch, url=SHOP)

    assert (error.reason, "`to=`" in error.hint, bought(buyer)[0].unread) == ("response_too_large", True, True)
    assert "--export" in failure(ArgumentError, buyer.saved, id=error.saved_id).hint
    again = stage.buyer().fetch(SHOP, to=out)
    assert (digest(out), again.saved_id, signatures(stage)) == (large, error.saved_id, 1)


@slow
def test_such_an_answer_is_exported_and_deleted(stage, large, cli, tmp_path):
    refused = cli("fetch", SHOP, *CAP, "--json")
    saved_id = refused.json["savedId"]

    assert cli("saved", saved_id, "--json").json["bytes"] == len(FILE) * 33
    assert bought(stage.client())[0].unread
    assert (cli("saved", saved_id, "--export", tmp_path / "one").code, digest(tmp_path / "one")) == (0, large)
    assert not bought(stage.client())[0].unread
    assert (stage.client().saved(id=saved_id, to=tmp_path / "two").content, digest(tmp_path / "two")) == (b"", large)
    assert [cli("saved", saved_id, "--delete").code for _ in range(2)] == [0, 2]
    assert stage.rows("body_pieces") == []


@slow
def test_such_an_answer_goes_through_a_pipe_and_a_transport(stage, large, spawn):
    assert digest(spawn("fetch", SHOP, *CAP).communicate(timeout=120)[0]) == large
    assert digest(httpx.Client(transport=stage.buyer().transport()).get(SHOP).content) == large
    assert signatures(stage) == 2


@slow
def test_a_free_answer_too_large_for_memory_needs_a_file(stage, out):
    selling(stage.seller(price=0), FILE * 33)
    buyer = stage.buyer()

    assert "`to=`" in failure(ServiceError, buyer.fetch, url=SHOP).hint
    assert buyer.fetch(SHOP, to=out).size == out.stat().st_size == len(FILE) * 33


@slow
def test_on_stdio_such_an_answer_is_a_file(stage, large, serve):
    host = serve(fetch_max_usd="0.05")

    answer = host.call("x402_fetch", url=SHOP)
    again = host.call("x402_saved", id=answer["savedId"])

    assert (answer["bytes"], digest(Path(answer["file"])), digest(Path(again["file"]))) == (
        len(FILE) * 33,
        large,
        large,
    )


@slow
def test_on_stdio_such_an_answer_is_kept_if_its_file_cannot_be_written(stage, large, serve):
    stage.state_dir.mkdir(mode=0o700)
    (stage.state_dir / "files").touch()
    host = serve(fetch_max_usd="0.05")

    error = host.call("x402_fetch", url=SHOP)
    (stage.state_dir / "files").unlink()
    again = host.call("x402_fetch", url=SHOP)

    assert (error["reason"], error["payment"]["state"]) == ("response_too_large", "settled")
    assert (again["savedId"], digest(Path(again["file"])), signatures(stage)) == (error["savedId"], large, 1)


@slow
def test_over_http_such_an_answer_is_kept_and_its_repeat_pays_nothing(stage, large, tmp_path, out):
    with Served(stage.env(http_token="t", fetch_max_usd="0.05"), tmp_path / "log", "--stateless") as server:
        first, again = (server.call("t", "x402_fetch", url=SHOP) for _ in range(2))

    assert (first["reason"], again["savedId"], signatures(stage)) == ("response_too_large", first["savedId"], 1)
    stage.client().saved(id=first["savedId"], to=out)
    assert digest(out) == large


@slow
def test_a_paid_100_mb_answer_arrives_in_little_memory(stage, shop, serve):
    shop.answer = lambda _: httpx.Response(200, content=(FILE for _ in range(100)))
    host = serve(fetch_max_usd="0.05")

    answer = host.call("x402_fetch", url=SHOP)

    assert Path(answer["file"]).stat().st_size == bought(stage.client())[0].size == 100 * len(FILE)
    assert host.peak_memory < 200 * MB


def test_only_the_owner_deletes_an_answer_and_its_repeat_does_not_pay_unasked(stage, shop, cli):
    shop.answer = tap = Tap()
    tap.pour(b"start")
    with stage.buyer() as buyer, buyer.stream(SHOP):
        tap.end(b"end")
    (answer,) = bought(stage.client())

    assert cli("saved", answer.id, "--delete", agent="ann").code == 2
    assert cli("saved", answer.id, "--delete").code == 0
    error = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)
    assert (error.reason, error.saved_id, signatures(stage)) == ("charged_answer_lost", None, 1)


def received(stage):
    last = stage.at_sellers[-1]
    return {part.name: digest(part.content) for part in multipart.parts(last.body, last.headers["content-type"])}


@slow
def test_each_face_uploads_a_file_with_a_field(stage, shop, cli, tmp_path):
    (scan := tmp_path / "scan.pdf").write_bytes(FILE)
    shop.method, shop.needs = "POST", ("page", "to")
    buyer, expected = stage.buyer(), {"page": digest(FILE), "to": digest(b"fr")}

    async def upload(file):
        async with stage.async_client(fetch_max_usd="0.05") as client:
            return await client.fetch(SHOP, files={"page": file}, body={"to": "fr"})

    assert cli("fetch", SHOP, *CAP, "-F", f"page=@{scan}").code == 4
    assert (cli("fetch", SHOP, *CAP, "-F", f"page=@{scan}", "-F", "to=fr").code, received(stage)) == (0, expected)
    with scan.open("rb") as file:
        assert (buyer.fetch(SHOP, files={"page": file}, body={"to": "fr"}).charged, received(stage)) == (True, expected)
        with buyer.stream(SHOP, files={"page": file}, body={"to": "fr"}) as answer:
            assert (answer.result.charged, received(stage)) == (True, expected)
            assert b"delivered" in b"".join(answer.iter_bytes())
        assert (asyncio.run(upload(file)).charged, received(stage)) == (True, expected)
        http = httpx.Client(transport=buyer.transport())
        assert (http.post(SHOP, files={"page": file}, data={"to": "fr"}).is_success, received(stage)) == (
            True,
            expected,
        )
    assert signatures(stage) == 5


@slow
def test_the_command_uploads_64_mb_and_refuses_one_byte_more(stage, shop, cli, tmp_path):
    (scan := tmp_path / "scan.pdf").write_bytes(content := (FILE * 64)[: 64 * MB])
    (larger := tmp_path / "larger.pdf").write_bytes(content + b"!")
    shop.method = "POST"

    refused = cli("fetch", SHOP, *CAP, "-F", f"page=@{larger}")

    assert (refused.code, "64 MB" in refused.err, stage.seen) == (2, True, [])
    assert (cli("fetch", SHOP, *CAP, "-F", f"page=@{scan}").code, received(stage)) == (0, {"page": digest(scan)})
