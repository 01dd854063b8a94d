"""A signed answer that departs from the schema is still handed over: a purchase is never lost to a model."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.stage import url
from x402_trust.sandbox import catalogue

URL = "https://weather.example.com/v1/forecast"


@pytest.mark.parametrize(
    ("edit", "warning"),
    [
        (lambda answer: answer.update(brandNew={"a": [1]}), None),
        (lambda answer: answer["stats"].update(brandNew=1), None),
        (lambda answer: answer.update(score=None, grade=None), None),
        (lambda answer: answer.update(recommendation="quarantine"), "/recommendation: the value 'quarantine' is new"),
        (lambda answer: answer.pop("recommendation"), "/recommendation"),
        (lambda answer: answer.update(score="high"), "/score"),
        (lambda answer: answer.update(stats=[]), "/stats"),
        (lambda answer: answer.update(schemaVersion="3.0.0"), "version 2"),
    ],
)
def test_a_departure_is_at_most_a_warning(stage, client, edit, warning):
    expected = {}
    stage.edit_answer = lambda answer: (edit(answer), expected.update(answer))

    result = client.trust_score(resource=URL)

    assert result.verification.verified
    assert result.raw == expected | {"signature": result.raw["signature"]}
    assert result.data.resource == URL
    assert [warning in text for text in result.warnings] == ([True] if warning else [])


def test_one_odd_row_costs_no_other(stage, client):
    stage.edit_answer = lambda answer: answer["results"][1].update(score={"odd": True})

    result = client.trust_bulk(resources=[url(0), url(1), url(2)])

    assert [row.score is None for row in result.data.results] == [False, True, False]
    assert "/results/1/score" in result.warnings[0]


@pytest.mark.slow
def test_the_server_leaves_a_free_body_verifiable_and_warns_beside_it(stage, serve):
    stage.edit_answer = lambda answer: answer.update(endpointsListed="many")

    body, notes = serve().result("x402_ecosystem_stats")["content"]

    assert '"endpointsListed":"many"' in body["text"]
    assert "warnings" not in body["text"]
    assert "/endpointsListed" in notes["text"]


@pytest.mark.slow
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(sorted(catalogue.report(URL, 0).keys() - {"schemaType", "resource"})),
    value=st.sampled_from([None, True, -1, 0.5, "", "x", [], [None], [[]], [{}], {}, {"code": []}]),
)
def test_any_value_in_any_field_is_handed_over_and_can_be_judged(stage, client, name, value):
    stage.edit_answer = lambda answer: answer.update({name: value})

    assert client.trust_score(resource=URL, fresh=True).raw[name] == value
    assert client.check(resource=URL, amount=5000, network="base").report is not None
    assert len(client.score_many(resources=[URL]).rows) == 1


@pytest.mark.parametrize("odd", ["", 7, None, "api1.example.com/v1/thing"])
def test_a_row_whose_url_is_unreadable_costs_no_other(stage, client, odd):
    stage.edit_answer = lambda answer: answer["results"][1].update(resource=odd)

    scores = client.score_many(resources=[url(0), url(1), url(2)], bulk_only=True)

    assert ([row.resource for row in scores.rows], len(scores.missing)) == ([url(0), url(2)], 1)
