"""The service's real answers and its own signature vector, read in place."""

import json
import re
from hashlib import sha256

import pytest

from tests.support.host import payload
from tests.support.models import untyped
from tests.support.needs import upstream
from tests.support.stage import Raw, failure
from x402_trust import VerificationError, verify

CAPTURES = {
    "stats": ("x402_ecosystem_stats", {}),
    "leaderboard": ("x402_trust_leaderboard", {}),
    "search": ("x402_search", {"query": "tienda.textokit.store"}),
    "preview": ("x402_trust_preview", {}),
}


def capture(name):
    return upstream(f"responses/{name}.json").read_bytes()


def with_one_digit_changed(content):
    digit = re.search(rb'"(?:score|endpointsListed)": ?\d(\d)', content).start(1)
    return content[:digit] + b"%d" % ((int(content[digit : digit + 1]) + 1) % 10) + content[digit + 1 :]


def test_every_signed_capture_is_listed_here():
    signed = {path.stem for path in upstream("responses").glob("*.json") if ".shape" not in path.name}

    assert signed == CAPTURES.keys()


@pytest.mark.slow
def test_the_server_hands_each_capture_over_whole_and_refuses_one_changed_byte(stage, serve):
    upstream()
    host = serve(keys=None, private_key=None)
    for name, (tool, arguments) in CAPTURES.items():
        stage.on_request = lambda *_, name=name: Raw(200, capture(name))
        genuine = host.result(tool, **arguments)
        stage.on_request = lambda *_, name=name: Raw(200, with_one_digit_changed(capture(name)))
        changed = host.result(tool, **arguments)

        assert payload(genuine) == json.loads(capture(name))
        assert len(genuine["content"]) == 1, "a second block holds warnings"
        assert changed["isError"]
        assert payload(changed).keys() == {"error", "reason", "hint"}
        assert payload(changed)["reason"] == "bad_signature"


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_parses_with_no_warning_and_no_untyped_field(stage, name):
    tool, arguments = CAPTURES[name]
    content = capture(name)
    stage.on_request = lambda *_: Raw(200, content)

    result = getattr(stage.client(keys=None), tool.removeprefix("x402_"))(**arguments)

    assert result.verification.key_id == json.loads(content)["signature"]["keyId"]
    assert result.content == content
    assert result.warnings == ()
    assert list(untyped(result.data)) == []


def test_the_shape_of_verified_providers_is_typed(stage, client):
    shape = json.loads(capture("verified.shape"))
    stage.on_request = lambda *_: Raw(200, json.dumps(stage.service.sign(shape)).encode())

    result = client.verified_providers()

    assert result.data.providers
    assert result.warnings == ()
    assert list(untyped(result.data)) == []


def test_the_signature_vector_verifies_only_with_its_test_key():
    vector = json.loads(upstream("vectors/response-signature.json").read_bytes())
    keys = {"keys": [{"keyId": vector["keyId"], "publicKey": vector["publicKey"]}]}

    found = verify(vector["response"], keys=keys)

    assert found.digest == vector["canonicalSha256"] == sha256(vector["canonicalJson"].encode()).hexdigest()
    assert failure(VerificationError, lambda: verify(vector["response"])).reason == "unknown_key"
