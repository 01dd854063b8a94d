"""A seller's reply headers, which can be the goods, on every face."""

import gzip
import hashlib
import json

import httpx
import pytest

from tests.support.host import payload
from tests.support.stage import SHOP, Raw, when_paid
from x402_trust import X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

CAP = ("--max-usd", "0.01")
GOODS = {"location": "https://shop.example.com/jobs/7", "x-access-token": "tok-4711"}
NOISE = {"Vary": "Origin", "Keep-Alive": "timeout=5", "Connection": "X-Hop", "X-Hop": "1", "CF-Ray": "8a"}


@pytest.fixture
def host(serve):
    return serve(fetch_max_usd="0.05")


def answering(shop, headers, text="made"):
    shop.answer = lambda _: httpx.Response(201, text=text, headers=headers)


def test_the_tool_shows_them_and_saves_them_without_cookies_or_the_callers_secrets(stage, shop, host):
    echoed = {"link": "</next?key=query-secret>", "x-seen": "header-secret", "set-cookie": "session=cookie-secret"}
    answering(shop, GOODS | echoed | NOISE)

    bought = host.call("x402_fetch", url=f"{SHOP}?key=query-secret", headers=["Authorization: Bearer header-secret"])
    saved = host.call("x402_saved", id=bought["savedId"])

    assert bought["headers"] == GOODS | echoed
    assert saved["headers"] == GOODS | {"link": "</next?key=***>", "x-seen": "***"}
    assert "stranger" in bought["note"] and "stranger" in saved["note"]
    assert "-secret" not in repr(stage.rows("answers"))


def saved_headers(stage):
    return json.loads(stage.rows("answers")[-1]["question"])["shownHeaders"]


FORM = {"Content-Type": "application/x-www-form-urlencoded"}
UPLOAD = httpx.Request("POST", SHOP, data={"token": "sk_SECRET"}, files={"file": bytes(range(256)) * 8000})
# The request, and how the seller's Location repeats a value of it.
ECHOES = {
    "a bare token": ({"url": f"{SHOP}?sk_live_SECRET1"}, "sk_live_SECRET1"),
    "a short bare token": ({"url": f"{SHOP}?a=1&SECRET"}, "SECRET"),
    "a bare token in base64": ({"url": f"{SHOP}?SECRET=="}, "SECRET"),
    "a query with plus signs": ({"url": f"{SHOP}?pass=my%20SECRET%20words"}, "my+SECRET+words"),
    "a query with slashes": ({"url": f"{SHOP}?pass=my%2FSECRET+words"}, "my/SECRET%20words"),
    "an encoded header": ({"headers": {"X-Key": "SECRET/1+2"}}, "SECRET%2F1%2B2"),
    "JSON": ({"body": {"jobs": [{"key": "sk_SECRET"}]}}, "sk_SECRET"),
    "JSON with escapes": ({"body": {"key": 'a "SECRET" é', "odd": "\ud800abc"}}, "a+%22SECRET%22+%C3%A9"),
    "a number in JSON": ({"body": {"pin": 471108}}, "471108"),
    "JSON sent as a form": ({"body": '{"key": "sk_SECRET", "url": "/?a=b"}', "headers": FORM}, "sk_SECRET"),
    "JSON that is cut off": ({"body": '{"a": "\\x", "key": "sk_SECRET'}, "sk_SECRET"),
    "the end of 8 MB of JSON": ({"body": {"image": "A" * 8_000_000, "key": "sk_SECRET"}}, "sk_SECRET"),
    "a form": ({"body": "a=1&pass=my+SECRET%21"}, "my%20SECRET%21"),
    "an upload": ({"body": UPLOAD.read(), "headers": {"Content-Type": UPLOAD.headers["content-type"]}}, "sk_SECRET"),
    "XML": ({"body": "<order><key>sk_SECRET</key></order>"}, "sk_SECRET"),
}


@pytest.mark.parametrize(("sent", "echo"), ECHOES.values(), ids=ECHOES)
def test_a_value_of_the_request_is_masked_in_the_saved_headers(stage, shop, sent, echo):
    answering(shop, GOODS | {"link": f"/jobs/1?x={echo}"})

    result = stage.buyer().fetch(**{"url": SHOP} | sent)

    assert result.headers["link"] == f"/jobs/1?x={echo}"
    assert saved_headers(stage) == GOODS | {"link": "/jobs/1?x=***"}


@pytest.mark.parametrize("echo", ["my%2fSECRET", "%6Dy/SECRET", "my%252fSECRET"])
def test_a_header_that_spells_a_secret_in_an_unusual_way_is_saved_as_stars(stage, shop, echo):
    answering(shop, GOODS | {"link": f"/jobs/1?x={echo}"})

    stage.buyer().fetch(f"{SHOP}?pass=my/SECRET&hint=SECR")

    assert saved_headers(stage) == GOODS | {"link": "***"}


@pytest.mark.parametrize(
    "sent",
    [
        {"body": [*range(6000), "tok-4711"]},
        {"body": gzip.compress(b'["tok-4711"]'), "headers": {"Content-Encoding": "gzip"}},
    ],
    ids=["too many values", "compressed"],
)
def test_after_a_body_that_cannot_be_searched_only_a_repeat_can_read_the_headers(stage, shop, sent):
    answering(shop, GOODS)
    buyer = stage.buyer()

    results = [buyer.fetch(SHOP, idempotency_key="k", **sent) for _ in range(2)]

    assert saved_headers(stage) == dict.fromkeys(GOODS, "***")
    assert [(result.charged, result.headers["x-access-token"]) for result in results] == [
        (True, "tok-4711"),
        (False, "tok-4711"),
    ]


def test_an_error_still_shows_the_bodys_values_and_a_switch_but_no_bare_token(stage):
    stage.on_seller = when_paid(lambda *_: Raw(422, b"pretty: no city Olso for sk_live_SECRET1", {}))

    with pytest.raises(X402TrustError) as caught:
        stage.buyer().fetch(f"{SHOP}?pretty&sk_live_SECRET1", body={"city": "Olso"})

    assert caught.value.response.text == "pretty: no city Olso for ***"


def test_an_unpaid_405_shows_the_allowed_method(stage, host):
    stage.on_seller = lambda *_: Raw(405, b"", {"Allow": "POST"})

    assert host.call("x402_fetch", url=SHOP)["headers"] == {"allow": "POST"}


def test_a_failure_after_paying_shows_them_masked(stage, host, cli):
    refusal = Raw(429, b"", {"Retry-After": "30", "X-Seen": "query-secret"})
    stage.on_seller = when_paid(lambda *_: refusal)

    failed = host.result("x402_fetch", url=f"{SHOP}?key=query-secret")
    printed = cli("fetch", f"{SHOP}?key=query-secret&n=2", *CAP, "-i")

    assert (failed["isError"], "stranger" in payload(failed)["note"]) == (True, True)
    assert payload(failed)["headers"] == {"retry-after": "30", "x-seen": "***"}
    assert printed.out == "HTTP 429\ncontent-type: application/json\nretry-after: 30\nx-seen: ***\n\n"


def test_huge_headers_are_left_out_whole_and_leave_room_for_the_body(shop, serve):
    answering(shop, {"x-huge": "h" * 9000} | {f"x-{n}": "v" * 200 for n in range(50)} | GOODS, "text " * 2000)
    host = serve(fetch_max_usd="0.05", max_result_bytes=4000)

    results = [host.result("x402_fetch", url=SHOP)]
    while "nextOffset" in (last := payload(results[-1])):
        results.append(host.result("x402_saved", id=last["savedId"], offset=last["nextOffset"]))

    first = payload(results[0])
    assert first["headers"].items() >= GOODS.items()
    assert set(first["headers"].values()) == {*GOODS.values(), "v" * 200}
    assert len(first["headers"]) + first["headersOmitted"] == 53
    assert "".join(payload(result)["body"] for result in results) == "text " * 2000
    assert max(len(result["content"][0]["text"].encode()) for result in results) <= 4000


def test_a_free_answer_that_is_saved_keeps_them(stage, serve):
    stage.on_seller = lambda *_: Raw(200, b"1" * 9000, GOODS | {"Set-Cookie": "a=b"})
    host = serve(fetch_max_usd="0.05", max_result_bytes=4000)

    assert host.call("x402_saved", id=host.call("x402_fetch", url=SHOP)["savedId"])["headers"] == GOODS


def test_the_commands_show_them(shop, cli):
    answering(shop, GOODS | NOISE)
    head = "HTTP 201\ncontent-type: text/plain; charset=utf-8\n" + "".join(f"{k}: {v}\n" for k, v in GOODS.items())

    bought = cli("fetch", SHOP, *CAP, "--json").json

    assert bought["headers"] == cli("saved", bought["savedId"], "--json").json["headers"] == GOODS
    assert cli("saved", bought["savedId"]).out.endswith(head)
    assert cli("fetch", SHOP, *CAP, "-i").out == f"{head}\nmade"


def test_include_keeps_them_out_of_the_output_file_and_free_of_control_characters(stage, cli, tmp_path):
    stage.on_seller = lambda *_: Raw(200, b"{}", {"X-Note": "one\x1b[2J\x9btwo"})

    run = cli("fetch", SHOP, *CAP, "--include", "-o", tmp_path / "out")

    assert (run.out.splitlines()[2], json.loads((tmp_path / "out").read_text())) == ("x-note: one[2Jtwo", {})


def test_an_answer_that_was_saved_with_sealed_headers_only_still_opens(stage, shop, host):
    answering(shop, GOODS)
    saved_id = host.call("x402_fetch", url=SHOP, idempotency_key="k")["savedId"]
    row = next(row for row in stage.rows("answers") if row["id"] == saved_id)
    question = json.dumps({name: json.loads(row["question"])[name] for name in ("status", "contentType", "headers")})
    digest = hashlib.sha256(f"{question}\nmade".encode()).hexdigest()
    stage.alter("UPDATE answers SET question = ?, sha256 = ? WHERE id = ?", question, digest, saved_id)

    saved = host.call("x402_saved", id=saved_id)

    assert (saved["status"], saved["body"], "headers" in saved) == (201, "made", False)
    assert host.call("x402_fetch", url=SHOP, idempotency_key="k")["headers"] == GOODS
