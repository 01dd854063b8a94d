"""The committed package against the service's captures and what is known of its other answers."""

import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from tests.support.models import untyped
from tests.support.needs import upstream
from x402_trust_api import arguments, models
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

CAPTURES = {
    "stats": models.EcosystemStats,
    "leaderboard": models.Leaderboard,
    "search": models.SearchResults,
    "verified.shape": models.VerifiedProviders,
    "preview": models.TrustPreview,
}


def capture(name):
    return json.loads(upstream(f"responses/{name}.json").read_bytes())


def assert_fully_typed(model, document):
    parsed = model.model_validate(document, strict=True)
    assert list(untyped(parsed)) == []
    assert parsed.model_dump(by_alias=True, exclude_unset=True) == document


@pytest.mark.parametrize(("name", "model"), CAPTURES.items(), ids=CAPTURES)
def test_every_field_of_a_capture_has_a_type(name, model):
    assert_fully_typed(model, capture(name))


def test_the_models_fit_the_published_schema_which_is_older_than_the_captures():
    def fullest(schema):
        schema = schema.get("anyOf", [schema])[0]
        kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
        if kind == "object":
            return {name: fullest(field) for name, field in schema["properties"].items()}
        if kind == "array":
            return [fullest(schema["items"])]
        return schema.get("enum", [{"string": "text", "number": 1, "boolean": True}[kind]])[0]

    document = fullest(json.loads(upstream("site/schemas/x402-trust-preview.schema.json").read_bytes()))
    assert "signature" not in document
    assert_fully_typed(models.TrustPreview, document)


def test_the_fields_of_a_paid_report_have_types():
    report = capture("preview")["samples"][0]["report"]
    report |= {
        "providerVerified": True,
        "providerName": None,
        "providerContact": "a@example.com",
        "sources": ["manual"],
    }
    report["betterAlternative"] = {
        "resource": "r",
        "grade": "A",
        "score": 91.5,
        "similarity": 0.8,
        "endpointPage": "p",
        "note": "n",
    }
    report["freshness"]["liveProbeMs"] = 120
    report["stats"] |= {"payToChangedTs": 1, "payToPrevious": "0x1", "payToChangedDaysAgo": 2.5}
    assert_fully_typed(models.TrustReport, report)
    provenance = {
        "found": True,
        "endpoint_id": 1,
        "probes_30d": 2,
        "probed_at": 3,
        "computed_at": 4,
        "recomputed": False,
    }
    assert_fully_typed(models.BulkRow, report | provenance)


LISTING = {"resource": "r", "score": None, "grade": None, "similarity": 0.7, "amountUsd": 0.01, "endpointPage": "p"}
MATCH = LISTING | {"id": 1, "priceCeiling": False, "providerVerified": True, "providerName": None, "description": None}
RECOMPUTED = {"recomputed_count": 1, "recomputed_ms": 20, "recompute_limit_hit": False, "recompute_limit": 50}
PROBE = {"ok": False, "latencyMs": None, "status": "timeout", "httpStatus": None, "error": "e", "excluded": False}
UNCAPTURED = {
    models.SemanticSearchResults: {"query": "q", "generatedAt": 1, "count": 1, "matches": [MATCH]},
    models.Alternatives: {"count": 1, "alternatives": [LISTING | {"recommendation": "proceed", "network": "base"}]},
    models.BulkScores: {"generated_at": 1, "tier": 10, "requested": 1, "results": [{"resource": "r", "found": False}]}
    | RECOMPUTED,
    models.EndpointHistory: {"probes": [PROBE]},
    models.WatchEvents: {
        "events": [],
        "next_cursor": 0,
        "watch_events": [],
        "watch_events_cursor": "7",
        "watch_expires_at": 1,
    },
    models.Refusal: {"notCharged": False, "reason": "settlement_uncertain", "txHash": "0x1"},
}


@pytest.mark.parametrize(("model", "document"), UNCAPTURED.items(), ids=[model.__name__ for model in UNCAPTURED])
def test_the_known_fields_of_an_answer_without_a_capture_have_types(model, document):
    assert_fully_typed(model, document)


def test_answers_keep_unknown_fields_and_enum_values():
    flag = models.Flag.model_validate({"code": "c", "message": "m", "severity": "fatal", "since": 1})
    assert (flag.severity, flag.model_extra) == ("fatal", {"since": 1})


@pytest.mark.parametrize("wrong", [{"days": 91}, {"days": "7"}, {"days": True}, {"weeks": 1}, {"resource": ""}])
def test_arguments_are_strict(wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        arguments.EndpointHistoryArguments(**{"resource": "https://example.com"} | wrong)


@pytest.mark.parametrize("model", [models.Watch, models.WatchView])
def test_no_repr_or_error_of_a_watch_shows_a_credential(model):
    body = {
        "watch_id": "w1",
        "secret": "hush",
        "delivery": {"webhook_url": "hush"},
        "next_steps": ["hush"],
        "x": "hush",
    }
    watch = model.model_validate(body)
    assert "w1" in repr(watch)
    assert "hush" not in f"{watch!r} {watch} {list(watch.__rich_repr__())}"
    assert watch.model_dump(by_alias=True, exclude_unset=True) == body
    with pytest.raises(ValidationError) as error:
        model.model_validate({"delivery": "hush"})
    assert "hush" not in str(error.value)


def test_no_repr_of_arguments_shows_a_credential():
    edit = arguments.WatchEditArguments(watch_id="w1", secret="hush", webhook_url="hush", slack_url=["hush"])
    assert "hush" not in repr([edit, arguments.WatchRenewArguments(watch_id="w1", payment="hush")])


def test_every_description_says_what_the_tool_costs():
    for tool in (*OPERATIONS.values(), *LOCAL_TOOLS.values()):
        assert (". Costs " in tool.description, ". Free" in tool.description) == (tool.spends, not tool.spends), (
            tool.name
        )


def test_the_models_import_nothing_but_pydantic():
    script = """
import sys
from pydantic import BaseModel, ConfigDict, Field, JsonValue
class Warm(BaseModel):
    field: int
before = set(sys.modules)
import x402_trust_api.models
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"pydantic"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["x402_trust_api"]
