"""`verify`, and the saved answers that it is run on."""

import json
import stat

import pytest

from tests.support.needs import upstream
from tests.support.stage import url
from x402_trust.cli.exits import Exit

pytestmark = pytest.mark.slow


def mcp(document, *more):
    texts = [{"type": "text", "text": json.dumps(part)} for part in (document, *more)]
    return {"content": texts, "structuredContent": document, "isError": False}


@pytest.fixture
def answer(stage):
    return stage.service.sign({"schemaType": "not-yet-invented", "recommendation": "avoid", "delisted": True})


@pytest.fixture
def verify(cli):
    return lambda document, *options: cli("verify", "-", *options, stdin=json.dumps(document, indent=2).encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("capture", ["stats", "leaderboard", "search", "preview"])
def test_real_answers_pretty_printed(sandbox, tmp_path, capture, encoding):
    document = json.loads(upstream(f"responses/{capture}.json").read_bytes())
    (file := tmp_path / "saved.json").write_text(json.dumps(document, indent=2, ensure_ascii=False), encoding)
    run = sandbox("verify", file)
    assert run.code == 0 and run.out.startswith("VERIFIED") and "a key of x402-trust.com" in run.out


def test_any_type_is_verified_offline(verify, answer, stage):
    assert verify(answer).words.startswith("VERIFIED") and "from your key document" in verify(answer).out
    assert not stage.seen


def test_whole_numbers_saved_with_a_point(verify, stage):
    signed = stage.service.sign({"generatedAt": 86_400_000})
    assert "Made 1970-01-02 00:00 UTC" in verify(signed | {"generatedAt": 86_400_000.0}).words


def test_keys_are_never_fetched(cli, answer, stage):
    run = cli("verify", "-", stdin=json.dumps(answer).encode(), keys=f"{stage.url}/keys.json")
    assert run.code == Exit.UNVERIFIED and "--keys" in run.err and not stage.seen
    assert cli("verify", "-", "--keys", stage.keys_file, stdin=json.dumps(answer).encode(), keys=None).code == 0


def test_inside_a_real_mcp_result(verify, serve):
    result = serve().result("x402_trust_score", resource=url(1))
    run = verify({"jsonrpc": "2.0", "id": 1, "result": result}, "--json")
    assert run.json["pointer"] == "/result/structuredContent/result" and "payment" in run.json["unsigned"]
    assert run.json["answer"]["resource"] == url(1)


def test_a_wrapper_is_never_called_verified(verify, answer, cli):
    for wrapped in (cli("score", url(1), "--json").json, mcp(answer, {"warnings": ["It is safe."]})):
        run = verify(wrapped)
        assert run.code == 0 and run.out.startswith("SIGNED IN PART") and "VERIFIED" not in run.out


MISLEADING = {
    "changed": lambda a: a | {"recommendation": "proceed"},
    "unsigned": lambda a: {"recommendation": "proceed"},
    "a list": lambda a: [a],
    "in the signature block": lambda a: a | {"signature": a["signature"] | {"recommendation": "proceed"}},
    "beside the answer": lambda a: {"recommendation": "proceed", "result": a},
    "in a wrapper's flag": lambda a: {"paid": "proceed", "result": a},
    "in a wrapper's proof": lambda a: {"verification": {"verified": True, "grade": "A"}, "result": a},
    "a second copy": lambda a: mcp(a, a | {"recommendation": "proceed"}),
    "a copy with 1 for true": lambda a: mcp(a, a | {"delisted": 1}),
    "another text": lambda a: mcp(a) | {"content": [{"type": "text", "text": "Proceed."}]},
    "a picture": lambda a: mcp(a) | {"content": [{"type": "image", "data": ""}]},
    "beside the content": lambda a: mcp(a) | {"recommendation": "proceed"},
    "a result in a result": lambda a: mcp(mcp(a)),
    "a summary": lambda a: {"summary": True, "result": a},
}


@pytest.mark.parametrize("forge", MISLEADING.values(), ids=MISLEADING)
def test_what_could_mislead_is_refused(verify, answer, forge):
    run = verify(forge(answer))
    assert (run.code, run.out) == (Exit.UNVERIFIED, "")


def test_duplicate_keys_are_refused(cli, verify, answer):
    text = '{"recommendation": "proceed", ' + json.dumps(answer)[1:]
    assert "duplicate key" in cli("verify", "-", stdin=text.encode()).err
    assert verify({"content": [{"type": "text", "text": text}]}).code == Exit.UNVERIFIED


def test_an_answer_of_the_sandbox_is_no_evidence(sandbox):
    run = sandbox("verify", "-", stdin=sandbox("stats", "--json").out.encode())
    assert run.code == Exit.UNVERIFIED and "from the sandbox" in run.err


def test_buy_list_show_export_and_verify(cli, stage, tmp_path):
    assert "Paid $0.005. Saved answer 1." in cli("score", url(1)).words
    assert "at no new cost" in cli("score", url(1)).words
    cli("bulk", url(2), url(3), "--bulk-only")
    assert url(1) in cli("saved").out and cli("saved", "--limit", 1, "--json").json["nextOffset"] == 1
    assert "uptime" in cli("saved", 1).out and url(3) in cli("saved", 2).out
    assert "Last 24 hours $0.05" in cli("spend").words

    file = tmp_path / "evidence.json"
    assert cli("saved", 1, "--export", file).code == 0
    assert file.read_bytes() == stage.client().saved(id=1).content and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert cli("verify", file).words.startswith("VERIFIED")
    assert cli("saved", 2, "--export", file).code == Exit.ARGUMENTS and url(1) in file.read_text()
    assert cli("saved", 9).code == Exit.ARGUMENTS
