"""Finding every schema, without leaving the origin."""

import json

import pytest

from tests.codegen.checkout import DRIFT, STOPPED, UNREADABLE
from tests.codegen.site import INDEX, KEYS, MANUAL, OPENAPI, PREVIEW, record, reply, serve

pytestmark = pytest.mark.slow

BADGES = record(label={"type": "string"})
FOUND = {("additive", "/schemas/badges")}

INDEXES = {
    "a path": '<a href="/schemas/badges.schema.json">Badges</a>',
    "a file name": "<a href=badges.schema.json>Badges</a>",
    "a path relative to the index": "<a href='schemas/badges.schema.json'>Badges</a>",
    "a dotted path": '<a href="./schemas/badges.schema.json?v=2#top">Badges</a>',
    "the official host": '<a href="https://x402-trust.com/schemas/badges.schema.json">Badges</a>',
    "Markdown": "- [Badges](/schemas/badges.schema.json).",
    "JSON": r'{"all": ["https:\/\/x402-trust.com\/schemas\/badges.schema.json"]}',
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_any_link_in_the_index_is_followed(checkout, site, index):
    site.publish("badges", BADGES, linked=False)
    site.pages[INDEX] = index
    assert checkout.fail(DRIFT, "drift", site).classes == FOUND


def test_a_link_may_lead_outside_the_schemas_directory(checkout, site):
    site.pages[INDEX] = reply(301, Location="/schemas/")
    site.pages["/schemas/"] = '<a href="/static/v2/badges.schema.json">badges.schema.json</a>'
    site.pages["/static/v2/badges.schema.json"] = json.dumps(BADGES)
    assert checkout.fail(DRIFT, "drift", site).classes == FOUND


def test_a_dead_link_does_not_hide_a_schema_at_its_usual_path(checkout, site):
    site.pages[INDEX] = '<a href="/old/x402-trust-preview.schema.json">Preview</a>'
    assert checkout.succeed("drift", site).status == "clean"


@pytest.mark.parametrize("mention", ["See /schemas/badges.schema.json.", '- schemaType: a name, e.g. "badges".\n\n'])
def test_a_name_in_llms_txt_is_looked_up(checkout, site, mention):
    site.publish("badges", BADGES, linked=False)
    site.pages[MANUAL] += mention
    assert checkout.fail(DRIFT, "drift", site).classes == FOUND


@pytest.mark.parametrize("field", [{"const": "badges"}, {"type": "string", "description": "Its name (badges)."}])
def test_a_name_in_openapi_json_is_looked_up(checkout, site, field):
    site.publish("badges", BADGES, linked=False)
    site.put(OPENAPI, "/components", {"schemas": {"Badges": record(schemaType=field)}})
    assert checkout.fail(DRIFT, "drift", site).classes == FOUND


def test_every_known_schema_type_is_looked_up(checkout, site):
    checkout.succeed("drift", site)
    known = checkout.load("operations").SCHEMA_TYPES
    assert {"stats", "facilitators", "watch-view"} < known
    assert {f"/schemas/{name}.schema.json" for name in known} <= set(site.requests)


def test_a_missing_index_and_a_schema_that_we_never_had_are_notes(checkout, site):
    site.pages[MANUAL] += "See /schemas/badges.schema.json."
    run = checkout.succeed("drift", site)
    assert run.notes[0].startswith("/schemas is not on the site")
    assert run.notes[1].startswith("no schema is published for badges, ")


@pytest.mark.parametrize("command", ["fetch", "refresh"])
@pytest.mark.parametrize(("path", "file"), [(PREVIEW, "schemas/x402-trust-preview.json"), (KEYS, "keys.json")])
def test_a_document_that_we_have_is_never_dropped_for_a_404(checkout, site, command, path, file):
    del site.pages[path]
    run = checkout.fail(STOPPED, command, site)
    assert [change["class"] for change in run.changes] == ["breaking"]
    assert run.errors[0].startswith(f"codegen/contract/{file}: the site no longer publishes this")


def test_a_site_under_a_path_prefix_is_read(checkout, site):
    site.pages[INDEX] = '<a href="/mirror/schemas/badges.schema.json">Badges</a>'
    site.publish("badges", BADGES, linked=False)
    with serve({f"/mirror{path}": page for path, page in site.pages.items()}) as prefixed:
        prefixed.url += "/mirror/"
        assert checkout.fail(DRIFT, "drift", prefixed).classes == FOUND


def test_a_document_of_shared_definitions_serves_the_schemas_that_refer_to_it(checkout, site):
    site.publish("common", {"$defs": {"badge": BADGES}})
    site.publish("badges", record(best={"$ref": "common.schema.json#/$defs/badge"}))
    assert checkout.succeed("refresh", site).classes == FOUND
    assert checkout.load("models").Badges.model_validate({"best": {"label": "gold"}}).best.label == "gold"


def test_a_link_to_another_origin_is_noted_and_not_followed(checkout, site, elsewhere):
    elsewhere.publish("badges", BADGES)
    link = f"{elsewhere.url}/schemas/badges.schema.json"
    site.pages[INDEX] = f'<a href="{link}">one</a> <a href="{link.removeprefix("http:")}">two</a>'
    run = checkout.succeed("drift", site)
    assert sum(note.startswith("did not follow") for note in run.notes) == 2
    assert elsewhere.requests == []


def test_a_redirect_to_another_origin_is_refused(checkout, site, elsewhere):
    elsewhere.pages[PREVIEW] = site.pages[PREVIEW]
    site.pages[PREVIEW] = reply(302, Location=elsewhere.url + PREVIEW)
    assert "if the site has moved, give that as FROM" in checkout.fail(UNREADABLE, "refresh", site).errors[0]
    assert elsewhere.requests == []
