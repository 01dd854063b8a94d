"""Keys rotate. A key document may add a key, and never replaces one."""

import json

import pytest

from tests.support.needs import upstream
from tests.support.stage import Loopback, Raw, Response, failure, url
from x402_trust import SettingsError, VerificationError, verify
from x402_trust.verification import keys


def test_the_shipped_keys_are_the_published_ones():
    published = upstream("site/.well-known/x402-trust-keys.json").read_bytes()

    assert keys.shipped_keys() == keys.read_document(published)
    assert len(keys.shipped_keys()) == 3


def test_an_unknown_key_is_looked_up_once_and_kept(stage):
    with Loopback(lambda _: Response(200, stage.key_document)) as publisher:
        client = stage.client(keys=f"{publisher.url}/keys.json")
        assert publisher.seen == []

        assert all(client.ecosystem_stats().verification.verified for _ in range(3))

        assert len(publisher.seen) == 1


def test_a_key_that_stays_unknown_does_not_cause_a_flood(stage):
    with Loopback(lambda _: Raw(503)) as publisher:
        client = stage.client(keys=f"{publisher.url}/keys.json")

        errors = [failure(VerificationError, client.ecosystem_stats) for _ in range(5)]

        assert len(publisher.seen) == 1
    assert {error.reason for error in errors} == {"unknown_key"}
    assert "HTTP 503" in errors[0].message


def test_a_key_added_to_the_file_opens_an_answer_that_was_already_paid_for(stage, client):
    stage.keys_file.write_text('{"keys": []}')
    error = failure(VerificationError, client.trust_score, resource=url(1))
    stage.keys_file.write_text(json.dumps(stage.key_document))

    assert client.saved(id=error.saved_id).verification.verified
    assert len(stage.authorizations) == 1


def test_another_api_base_cannot_vouch_for_itself(stage):
    stage.on_request = lambda seen, serve: Response(200, stage.key_document) if "keys" in seen.target else serve()

    error = failure(VerificationError, stage.client(keys=None).ecosystem_stats)

    assert error.reason == "unknown_key"
    assert "X402_TRUST_KEYS" in error.hint
    assert [seen.target for seen in stage.seen] == ["/trust/stats"]


def test_a_document_cannot_replace_a_shipped_key(stage, client):
    shipped = next(iter(keys.shipped_keys()))
    stage.key_document["keys"][0]["keyId"] = shipped
    stage.keys_file.write_text(json.dumps(stage.key_document))
    forged = stage.service.sign({"schemaType": "x402-trust", "resource": url(1)})
    forged["signature"]["keyId"] = shipped
    stage.on_paid = lambda *_: Response(200, forged)

    assert failure(VerificationError, client.trust_score, resource=url(1)).reason == "bad_signature"
    assert failure(VerificationError, lambda: verify(forged, keys=stage.keys_file)).reason == "bad_signature"


@pytest.mark.parametrize("content", [None, "", "[]", '{"keys": [{"keyId": "a", "publicKey": "short"}]}'])
def test_nothing_is_bought_while_the_key_file_is_unreadable(stage, client, content):
    stage.keys_file.unlink()
    if content is not None:
        stage.keys_file.write_text(content)

    error = failure(SettingsError, client.trust_score, resource=url(1))

    assert "X402_TRUST_KEYS" in error.hint
    assert stage.payments == []


def test_an_answer_that_awaits_its_key_is_not_bought_again(stage, client):
    stage.keys_file.write_text('{"keys": []}')
    first, again = (failure(VerificationError, client.trust_score, resource=url(1)) for _ in range(2))

    assert (again.reason, again.saved_id, again.payment) == ("unknown_key", first.saved_id, None)
    assert failure(VerificationError, client.score_many, resources=[url(1)]).saved_id == first.saved_id
    assert len(stage.authorizations) == 1


def test_a_plan_stops_buying_what_it_cannot_verify(stage, client):
    stage.keys_file.write_text('{"keys": []}')

    scores = client.score_many(resources=[url(n) for n in range(8)])

    assert len(stage.authorizations) == 4
    assert [row.reason for row in scores.missing] == ["unknown_key"] * 4 + ["not_bought"] * 4
