"""llms.txt as an input: its facts, its wording, and its agreement with openapi.json and the overlay."""

import pytest

from tests.codegen.checkout import DRIFT, STOPPED, UNREADABLE
from tests.codegen.site import HISTORY, HISTORY_BODY, OPENAPI, PREVIEW, REPORT

pytestmark = pytest.mark.slow

REWORDINGS = [
    ("Tools (free):", "No charge for", "the list of free tools"),
    ("Tools (paid):", "We charge for", "the list of paid tools"),
    ("Tools (paid):", "Tools (paid): x402_search,", "whether x402_search is free or paid"),
    ("## Free endpoints", "## Gratis", 'the routes under the heading "free endpoints"'),
    ("## Paid endpoints", "## Products", 'the routes under the heading "paid endpoints"'),
    ("## Watch management", "## Watches", 'the routes under the heading "watch management"'),
    ("$0.02/call", "two cents", "one price for POST /v1/x402-history"),
    ("$0.02/call", "$0.02/call or $0.01/call", "one price for POST /v1/x402-history"),
    ("≤50 endpoints, $", "fifty for $", "the size and price of the bulk tier 50"),
    ("recommendation is one of", "verdicts are", "the values of recommendation"),
    ("grade is one of", "grades run", "the values of grade"),
    ("a severity of", "a level:", "the values of severity"),
]


@pytest.mark.parametrize(("old", "new", "fact"), REWORDINGS, ids=[new for _, new, _ in REWORDINGS])
def test_wording_that_cannot_be_parsed_names_the_fact(checkout, mirror, old, new, fact):
    mirror.reword(old, new)
    assert checkout.fail(UNREADABLE, "refresh", mirror).errors[0].startswith(f"/llms.txt: cannot find {fact}")


def test_tiers_prices_and_enums_reach_the_package(checkout, mirror):
    last = "(≤500 endpoints, $0.5/call)"
    mirror.reword("200|500}", "200|500|1000}")
    mirror.reword(last, f"{last}\n/v1/x402-trust-bulk-1000 (≤1000 endpoints, $0.8/call)")
    mirror.reword("$0.02/call", "$0.03/call")
    mirror.reword("not-payable, free.", "not-payable, free, retired.")
    checkout.succeed("refresh", mirror)

    operations = checkout.load("operations")
    bulk, history = operations.OPERATIONS["x402_trust_bulk"], operations.OPERATIONS["x402_endpoint_history"]
    assert bulk.routes[-1] == operations.Route("POST", "/v1/x402-trust-bulk-1000", 800_000, 1000)
    assert "$0.045 to $0.80" in bulk.description
    assert checkout.load("arguments").TrustBulkArguments(resources=["x"] * 1000, tier=1000).tier == 1000
    assert history.routes[0].price == 30_000
    assert history.description.endswith("Costs $0.03.")
    assert history.description in checkout.read("docs/tools.md")
    assert operations.ENUMS["recommendation"][-1] == "retired"
    report = checkout.load("models").TrustReport
    report.model_rebuild()
    assert "'retired'" in str(report.model_fields["recommendation"].annotation)


def test_a_price_that_the_documents_disagree_on_is_drift_even_after_a_fetch(checkout, site):
    site.put(OPENAPI, f"{HISTORY}/x-payment-info/price/amount", "0.05")
    checkout.succeed("fetch", site)
    said = checkout.fail(DRIFT, "drift", site).at("/manual/routes/POST ~1v1~1x402-history/price")
    assert said == "llms.txt says $0.02 and openapi.json says $0.05; the package lists $0.05"


def test_enum_values_that_llms_txt_lacks_are_drift_even_after_a_fetch(checkout, site):
    site.put(PREVIEW, f"{REPORT}/properties/grade/enum/-", "E")
    site.put(PREVIEW, "/properties/severity", {"enum": ["mild", "grave"]})
    site.reword("not-payable, free", "not-payable")
    checkout.succeed("fetch", site)
    assert [change["summary"] for change in checkout.fail(DRIFT, "drift", site).changes] == [
        "the schema has E, which llms.txt lacks",
        "the overlay adds free, which llms.txt lacks",
    ]


def test_an_argument_value_that_openapi_json_does_not_take_is_drift_even_after_a_fetch(checkout, site):
    events = checkout.load("operations").OPERATIONS["x402_watch_create"].parameters[1].schema["items"]["enum"]
    body = "/paths/~1v1~1watch-endpoint-30d/post/requestBody/content/application~1json/schema"
    site.put(OPENAPI, f"{body}/properties/events/items", {"enum": [name for name in events if name != "delisting"]})
    checkout.succeed("fetch", site)
    [change] = checkout.fail(DRIFT, "drift", site).changes
    assert change["summary"] == "x402_watch_create offers delisting, which openapi.json does not take"


def test_a_tool_that_only_the_overlay_has_is_reported_with_its_entry(checkout, site):
    site.reword("x402_endpoint_history, ", "")
    run = checkout.fail(DRIFT, "drift", site)
    assert ("breaking", "/manual/tools/x402_endpoint_history") in run.classes
    assert run.at("/manual/tools/x402_endpoint_history").endswith(
        "remove this from `service` in codegen/overlay/tools.yaml\n"
        "  x402_endpoint_history:\n"
        "    route: POST /v1/x402-history"
    )


def test_a_paid_tool_with_a_free_route_is_reported(checkout, site):
    site.reword("x402_search, ", "")
    site.reword("Tools (paid): ", "Tools (paid): x402_search, ")
    assert checkout.fail(DRIFT, "drift", site).at("/manual/tools/x402_search").splitlines() == [
        "was free, is now paid",
        "llms.txt calls the tool paid, but its route is free",
    ]


def test_an_argument_that_openapi_json_does_not_take_is_drift_even_after_a_fetch(checkout, site):
    site.take(OPENAPI, f"{HISTORY_BODY}/properties/days")
    checkout.succeed("fetch", site)
    said = checkout.fail(DRIFT, "drift", site).at("/openapi/routes/POST ~1v1~1x402-history/body/properties/days")
    assert said == "x402_endpoint_history sends this argument, which openapi.json lacks"


def test_a_required_argument_that_the_overlay_lacks_stops_the_build(checkout, site):
    site.put(OPENAPI, f"{HISTORY_BODY}/required/-", "days")
    assert "POST /v1/x402-history requires days" in checkout.fail(STOPPED, "refresh", site).errors[0]


def test_a_route_that_the_site_no_longer_lists_stops_the_build(checkout, site):
    site.reword("GET /trust/stats", "GET /trust/totals")
    assert "the site does not list GET /trust/stats" in checkout.fail(STOPPED, "refresh", site).errors[0]
