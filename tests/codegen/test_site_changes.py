"""What the service might do to its site, and the class that each change gets."""

import json
import re

import pytest

from tests.codegen.checkout import DRIFT, UNREADABLE
from tests.codegen.site import HISTORY, HISTORY_BODY, KEYS, MANUAL, OPENAPI, PREVIEW, REPORT, record, reply

SCHEMA = "/schemas/x402-trust-preview"
FIELDS = f"{REPORT}/properties"
API_HISTORY = "/openapi/routes/POST ~1v1~1x402-history"
MANUAL_HISTORY = "/manual/routes/POST ~1v1~1x402-history"
STRING = {"type": "string"}


def put(path, pointer, value):
    return lambda site: site.put(path, pointer, value)


def page(path, content):
    return lambda site: site.pages.update({path: content})


def reword(old, new):
    return lambda site: site.reword(old, new)


def rename_field(site):
    site.put(PREVIEW, "/properties/mcpUrl", site.take(PREVIEW, "/properties/mcp"))


def require_argument(site):
    site.put(OPENAPI, f"{HISTORY_BODY}/properties/region", STRING)
    site.put(OPENAPI, f"{HISTORY_BODY}/required/-", "region")


def move_route(site):
    site.put(OPENAPI, "/paths/~1v2~1x402-history", site.take(OPENAPI, "/paths/~1v1~1x402-history"))
    site.reword("/v1/x402-history", "/v2/x402-history")


def raise_price(site):
    site.put(OPENAPI, f"{HISTORY}/x-payment-info/price/amount", "0.030000")
    site.reword("$0.02/call", "$0.03/call")


def publish_renewal(site):
    fields = record(watch_id=STRING, expires_at={"type": "number"}, key_unchanged={"type": "boolean"}, plan=STRING)
    site.publish("watch-renewal", fields, linked=False)


CHANGES = {
    "a new optional field": (
        put(PREVIEW, f"{FIELDS}/region", STRING),
        {("additive", f"{SCHEMA}{FIELDS}/region")},
    ),
    "a new optional argument": (
        put(OPENAPI, f"{HISTORY_BODY}/properties/region", STRING),
        {("additive", f"{API_HISTORY}/body/properties/region")},
    ),
    "a new query argument in llms.txt": (
        reword("&limit=&offset=", "&limit=&offset=&sort="),
        {("additive", "/manual/routes/GET ~1trust~1search/query")},
    ),
    "a new schema": (
        lambda site: site.publish("badges", record(label=STRING)),
        {("additive", "/schemas/badges")},
    ),
    "a schema with x-python-import": (
        put(PREVIEW, "/properties/hook", STRING | {"x-python-import": {"module": "os", "name": "system"}}),
        {("additive", f"{SCHEMA}/properties/hook")},
    ),
    "a recursive schema": (
        put(PREVIEW, "/properties/previous", {"$ref": "#"}),
        {("additive", f"{SCHEMA}/properties/previous")},
    ),
    "a published schema that replaces a stand-in": (publish_renewal, {("additive", "/schemas/watch-renewal")}),
    "a new enum value in a schema": (
        put(PREVIEW, f"{FIELDS}/grade/enum/-", "E"),
        {("review", f"{SCHEMA}{FIELDS}/grade/enum")},
    ),
    "a new enum value in llms.txt": (
        reword("not-payable, free.", "not-payable, free, retired."),
        {("review", "/manual/enums/recommendation")},
    ),
    "a new price": (raise_price, {("review", f"{API_HISTORY}/price"), ("review", f"{MANUAL_HISTORY}/price")}),
    "a new price for a tier": (
        reword("$0.045/call", "$0.04/call"),
        {("review", "/manual/routes/POST ~1v1~1x402-trust-bulk-10/price")},
    ),
    "a new tool": (
        reword("x402_watch_renew.", "x402_watch_renew, x402_uptime."),
        {("review", "/manual/tools/x402_uptime")},
    ),
    "a new signing key": (
        put(KEYS, "/keys/-", {"keyId": "next", "publicKey": "A" * 43}),
        {("review", "/keys/next")},
    ),
    "a new minor version": (
        put(PREVIEW, "/properties/schemaVersion/const", "1.1.0"),
        {("review", f"{SCHEMA}/properties/schemaVersion/const")},
    ),
    "a removed field": (
        lambda site: site.take(PREVIEW, f"{FIELDS}/templated"),
        {("breaking", f"{SCHEMA}{FIELDS}/templated")},
    ),
    "a renamed field": (
        rename_field,
        {("breaking", f"{SCHEMA}/properties/mcp"), ("additive", f"{SCHEMA}/properties/mcpUrl")},
    ),
    "a retyped field": (
        put(PREVIEW, f"{FIELDS}/confidence", STRING),
        {("breaking", f"{SCHEMA}{FIELDS}/confidence")},
    ),
    "retyped items of a list": (
        put(PREVIEW, f"{FIELDS}/flags/items", {"type": "integer"}),
        {("breaking", f"{SCHEMA}{FIELDS}/flags/items")},
    ),
    "a removed enum value": (
        put(PREVIEW, f"{FIELDS}/grade/enum", ["A", "B", "C", "F", "?"]),
        {("breaking", f"{SCHEMA}{FIELDS}/grade/enum")},
    ),
    "a new required argument": (require_argument, {("breaking", f"{API_HISTORY}/body/properties/region")}),
    "an optional argument that becomes required": (
        put(OPENAPI, f"{HISTORY_BODY}/required/-", "days"),
        {("breaking", f"{API_HISTORY}/body/properties/days")},
    ),
    "a moved route": (
        move_route,
        {("breaking", at) for at in (API_HISTORY, MANUAL_HISTORY)}
        | {("review", at.replace("v1", "v2")) for at in (API_HISTORY, MANUAL_HISTORY)},
    ),
    "a new major version of a schema": (
        put(PREVIEW, "/properties/schemaVersion/const", "2.0.0"),
        {("breaking", f"{SCHEMA}/properties/schemaVersion/const")},
    ),
    "a new major version of the API": (put(OPENAPI, "/info/version", "3.0.0"), {("breaking", "/openapi/version")}),
    "a 404 for a schema that we have": (page(PREVIEW, reply(404)), {("breaking", SCHEMA)}),
    "another key under a known id": (
        put(KEYS, "/keys/0/publicKey", "A" * 43),
        {("breaking", "/keys/x402trust-2026-09-20")},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_change_gets_its_class(checkout, mirror, change, expected):
    change(mirror)
    assert checkout.fail(DRIFT, "drift", mirror).classes == expected


def truncate(path, keep=0.5):
    return lambda site: site.pages.update({path: site.pages[path][: int(len(site.pages[path]) * keep)]})


BREAKAGES = {
    "an HTML error page for openapi.json": (page(OPENAPI, "<!doctype html><h1>Bad gateway</h1>"), OPENAPI),
    "an HTML error page for llms.txt": (page(MANUAL, "<!doctype html><h1>Bad gateway</h1>"), MANUAL),
    "a JSON error for openapi.json": (page(OPENAPI, '{"error": "busy"}'), OPENAPI),
    "a JSON error for a schema": (page(PREVIEW, '{"error": "busy"}'), PREVIEW),
    "a truncated openapi.json": (truncate(OPENAPI), OPENAPI),
    "a truncated schema": (truncate(PREVIEW), PREVIEW),
    "a truncated llms.txt": (truncate(MANUAL), MANUAL),
    "a connection cut short": (page(KEYS, reply(200, b"{}", Content_Length="500")), KEYS),
    "a 503 for a schema": (page(PREVIEW, reply(503)), PREVIEW),
    "an empty key document": (page(KEYS, '{"keys": []}'), KEYS),
    "bytes that are not text": (page(MANUAL, b"\xff\xfe\x00"), MANUAL),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["drift", "refresh"])
@pytest.mark.parametrize(("breakage", "path"), BREAKAGES.values(), ids=BREAKAGES)
def test_a_broken_site_is_unreadable_and_nothing_is_written(checkout, mirror, breakage, path, command):
    # A change that would be written, if anything were.
    raise_price(mirror)
    breakage(mirror)
    run = checkout.fail(UNREADABLE, command, mirror)
    assert (run.status, run.changes) == ("unreadable", [])
    assert run.errors[0].startswith(path)


def rewritten(value):
    """The same JSON with other prose, and with every key and every set-like list in reverse."""
    if isinstance(value, list):
        return [rewritten(each) for each in reversed(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: "Other words." if key in ("description", "summary", "title") and isinstance(each, str) else rewritten(each)
        for key, each in reversed(value.items())
    }


def rewrite_documents(site):
    for path in (OPENAPI, PREVIEW, KEYS):
        site.pages[path] = json.dumps(rewritten(site.get(path)), indent=3)


def unwrap_manual(site):
    site.pages[MANUAL] = re.sub(r"\n  +", " ", site.pages[MANUAL]).replace("\n", "\r\n")


def extract_report(site):
    site.put(PREVIEW, "/$defs", {"Anything": site.get(PREVIEW, REPORT)})
    site.put(PREVIEW, REPORT, {"$ref": "#/$defs/Anything"})


NO_DRIFT = {
    "other prose and key order": rewrite_documents,
    "other prose in llms.txt": reword("## Free endpoints", "## News\n\n- We moved office.\n\n## Free endpoints"),
    "other line breaks in llms.txt": unwrap_manual,
    "an enum in another order": reword("one of A, B, C", "one of B, A, C"),
    "a definition moved to $defs": extract_report,
    "another spelling of nullable": put(PREVIEW, f"{FIELDS}/serviceName", {"anyOf": [{"type": "null"}, STRING]}),
    "the schema's new host": lambda site: site.pages.update(
        {PREVIEW: site.pages[PREVIEW].replace("x402.fuchss.app", "x402-trust.com")}
    ),
}


@pytest.mark.parametrize("change", NO_DRIFT.values(), ids=NO_DRIFT)
def test_what_is_no_drift_changes_no_file(checkout, mirror, change):
    before = dict(mirror.pages)
    change(mirror)
    assert mirror.pages != before
    assert checkout.succeed("drift", mirror).status == "clean"
    assert checkout.succeed("fetch", mirror).written == []


def test_markdown_has_the_three_classes_gravest_first(checkout, mirror):
    rename_field(mirror)
    raise_price(mirror)
    code, report = checkout.printed("drift", mirror)
    assert code == DRIFT
    assert report.partition("\n## Notes")[0].split("\n\n") == [
        "# The service has changed",
        "## Breaking",
        f"- `{SCHEMA}/properties/mcp`: field removed or renamed",
        "## Review",
        "\n".join(f"- `{at}/price`: price was $0.02, is now $0.03" for at in (MANUAL_HISTORY, API_HISTORY)),
        "## Additive",
        f"- `{SCHEMA}/properties/mcpUrl`: new optional field: string\n",
    ]
