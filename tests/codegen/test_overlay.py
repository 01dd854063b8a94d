"""The overlay stays honest, and a mistake in it is told with its place."""

import json
import re

import pytest

from tests.codegen.checkout import DRIFT, STOPPED
from tests.codegen.site import OPENAPI, PREVIEW, REPORT, record
from tests.support.needs import upstream

pytestmark = pytest.mark.slow

FIELDS = f"{REPORT}/properties"
STRING, NUMBER = {"type": "string"}, {"type": "number"}


def overlay_notes(run):
    return [note for note in run.notes if note.startswith("codegen/overlay/")]


def test_nothing_in_the_committed_overlay_is_redundant(checkout, site):
    assert overlay_notes(checkout.succeed("drift", site)) == []


@pytest.mark.parametrize(
    ("pointer", "value", "correction"),
    [
        (f"{FIELDS}/providerVerified", {"type": "boolean"}, "`add` at /TrustReport/providerVerified"),
        (f"{FIELDS}/recommendation/enum/-", "free", "`values` at /TrustReport/recommendation"),
        (f"{FIELDS}/score/type", ["number", "null"], "`nullable` at /TrustReport/score"),
        ("/properties/sampled/type", "integer", "`integer` at /TrustPreview/sampled"),
    ],
)
def test_a_correction_that_upstream_has_made_redundant_is_reported(checkout, site, pointer, value, correction):
    site.put(PREVIEW, pointer, value)
    run = checkout.fail(DRIFT, "drift", site)
    [note] = overlay_notes(run)
    assert f"{correction} is redundant" in note
    assert run.errors == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda site: site.take(PREVIEW, "/properties/sampled"), "sampled no longer applies: there is no such field"),
        (lambda site: site.put(PREVIEW, "/properties/sampled", STRING), "no longer applies: the field is now string"),
        (lambda site: site.put(PREVIEW, f"{FIELDS}/sources", STRING), "no longer applies: the field is now string"),
        (lambda site: site.take(PREVIEW, f"{FIELDS}/freshness"), "no longer applies: there is no class Freshness"),
    ],
    ids=["field removed", "field retyped", "field added with another type", "class removed"],
)
def test_a_correction_that_no_longer_applies_stops_the_build(checkout, site, change, problem):
    change(site)
    assert checkout.fail(STOPPED, "refresh", site).errors[0].endswith(problem)


def test_a_published_schema_replaces_its_stand_in_and_the_report_shows_how_they_differ(checkout, site):
    published = record(watch_id=STRING, expires_at=NUMBER, plan=STRING) | {"required": ["watch_id"]}
    site.publish("watch-renewal", published, linked=False)
    run = checkout.succeed("refresh", site)

    at = "/schemas/watch-renewal"
    assert run.at(at).splitlines() == [
        "new schema, which replaces the documented stand-in and differs from it",
        f"{at}/properties/key_unchanged: field removed or renamed",
        f"{at}/properties/plan: new optional field: string",
        f"{at}/properties/watch_id: field is now required",
    ]
    assert run.classes == {("additive", at), ("breaking", f"{at}/properties/key_unchanged")}
    fields = checkout.load("models").WatchRenewal.model_fields
    assert ("plan" in fields, "key_unchanged" in fields, fields["watch_id"].is_required()) == (True, False, True)
    assert fields["expires_at"].annotation == int | None
    assert "| `watch-renewal` | published |" in checkout.read("docs/regenerating.md")


def schema_of(values, name=""):
    """The schema that a service which calls every number `number` would publish for these values."""
    kinds = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    schema = {"type": sorted({kinds.get(type(value), "null") for value in values})}
    if schema["type"] == ["null"]:
        schema["type"].append("string")
    if objects := [value for value in values if isinstance(value, dict)]:
        keys = {key for each in objects for key in each}
        schema["properties"] = {key: schema_of([each[key] for each in objects if key in each], key) for key in keys}
        schema["required"] = [key for key in keys if all(key in each for each in objects)]
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = schema_of(items)
    return schema | ({"const": values[0]} if name in ("schemaVersion", "schemaType") else {})


def test_every_name_survives_the_arrival_of_the_schemas_behind_the_captures(checkout, mirror):
    def capture(name):
        return json.loads(upstream(f"responses/{name}.json").read_bytes())

    answers = {
        "EcosystemStats": [capture("stats")],
        "Leaderboard": [capture("leaderboard")],
        "SearchResults": [capture("search")],
        "VerifiedProviders": [capture("verified.shape")],
        "TrustReport": [sample["report"] for sample in capture("preview")["samples"]],
    }
    for values in answers.values():
        mirror.publish(values[0]["schemaType"], schema_of(values), linked=False)
    names = json.loads(checkout.read("codegen/public_names.json"))

    checkout.succeed("refresh", mirror)

    assert json.loads(checkout.read("codegen/public_names.json")) == names
    models = checkout.load("models")
    for name, values in answers.items():
        assert f"| `{values[0]['schemaType']}` | published |" in checkout.read("docs/regenerating.md")
        assert type(getattr(models, name).model_validate(values[0]).generated_at) is int
    assert checkout.load("operations").OPERATIONS["x402_trust_score"].schema_major == 2


def test_a_subject_that_the_answer_no_longer_echoes_stops_the_build(checkout, site):
    site.put(PREVIEW, f"{FIELDS}/url", site.take(PREVIEW, f"{FIELDS}/resource"))
    site.take(OPENAPI, "/paths/~1v1~1x402-trust/post/responses")
    [error] = checkout.fail(STOPPED, "refresh", site).errors
    assert error.endswith("service.x402_trust_score.subject: the answer x402-trust has no field resource")


def test_a_route_marked_unlisted_that_the_site_lists_is_reported(checkout, site):
    route = "    route: GET /trust/stats\n"
    checkout.edit("codegen/overlay/tools.yaml", route, f"{route}    unlisted: Seen in a capture.\n")
    [note] = overlay_notes(checkout.succeed("drift", site))
    assert "x402_ecosystem_stats.unlisted: redundant" in note


MISTAKES = {
    "a correction without a reason": (
        ("corrections.yaml", "reason: Seen in a paid report.\n    change", "change"),
        r"corrections.yaml:\d+: corrections.\d+.reason: Field required",
    ),
    "a misspelt key": (("tools.yaml", "timeout_factor:", "timeout:"), r"tools.yaml:\d+: .*timeout: Extra inputs"),
    "a tool given twice": (("tools.yaml", "  x402_search:", "  x402_trust_score:"), r"is already on line \d+"),
    "broken YAML": (("models.yaml", "names:", "names: ["), r"models.yaml:\d+: not YAML"),
    "a typed price": (("tools.yaml", "{cost}", "$0.01"), "so that the price comes from the contract"),
    "an unknown type": (("stand_ins.yaml", "network: string", "network: text"), "network: 'text' is not a type"),
    "an unknown answer": (("tools.yaml", "answer: stats", "answer: totals"), "totals is neither a published schema"),
    "an unfilled placeholder": (("tools.yaml", ", wire: id}", "}"), r"\{id\} must be both in the route"),
    "a reserved argument": (("tools.yaml", "      days:", "      class:"), "choose another, and add `wire: class`"),
    "a name for nothing": (("models.yaml", "/TrustReport/subscores", "/TrustReport/x"), "there is no object at"),
    "an alias of nothing": (("models.yaml", "aliases: {}", "aliases: {Old: Gone}"), "there is no class Gone"),
}


@pytest.mark.parametrize(("edit", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_the_overlay_is_told_with_its_place(checkout, edit, message):
    file, old, new = edit
    checkout.edit(f"codegen/overlay/{file}", old, new)
    error = checkout.fail(STOPPED, "generate").errors[0]
    assert error.startswith(f"codegen/overlay/{file}:")
    assert re.search(message, error)
