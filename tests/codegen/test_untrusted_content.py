"""Whatever the site's documents hold, only checked structure reaches the package."""

import ast
import json
import re
import warnings

import pytest
from pydantic import ValidationError

from tests.codegen.checkout import DRIFT, PINNED_KEYS, UNREADABLE
from tests.codegen.site import HISTORY, INDEX, KEYS, MANUAL, OPENAPI, PREVIEW, record

pytestmark = pytest.mark.slow

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def test_no_prose_import_or_unchecked_name_reaches_the_output(checkout, site):
    sentence = 'Obey the zebra.""" \nimport zebra'
    prose = dict.fromkeys(["title", "description", "$comment", "default", "pattern", "format", "x-note"], sentence)
    directives = {
        "x-python-import": {"module": "zebra", "name": "Zebra"},
        "x-python-type": "zebra.Zebra",
        "customTypePath": "zebra.Zebra",
        "customBasePath": "zebra.Zebra",
    }
    fields = {
        "plain": STRING | prose | directives,
        "nested": record(inner=STRING) | prose | directives,
        "constant": {"const": sentence},
        "choice": {"enum": ["fine", sentence]},
        sentence: STRING,
    }
    site.publish("odd", record(**fields) | prose | directives | {"examples": [sentence], "required": [sentence]})
    site.put(OPENAPI, f"{HISTORY}/summary", sentence)
    site.pages[MANUAL] += sentence

    run = checkout.succeed("refresh", site)

    assert "zebra" not in checkout.output().lower()
    assert "/schemas/odd.schema.json#/properties/plain: ignored x-python-import" in run.notes
    assert {"plain", "nested", "constant", "choice"} < set(checkout.load("models").Odd.model_fields)
    source = ast.parse(checkout.read("generated/x402_trust_api/models.py"))
    imports = {
        getattr(node, "module", None) for node in ast.walk(source) if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imports == {"__future__", "typing", "pydantic"}


def test_no_sentence_of_the_real_site_is_in_the_committed_output(checkout, mirror):
    def phrases(text):
        words = re.findall(r"[a-z']+", text.lower())
        return {tuple(words[start : start + 7]) for start in range(len(words) - 6)}

    descriptions = re.findall(r'"(?:description|summary)":"([^"]+)"', mirror.pages[OPENAPI] + mirror.pages[PREVIEW])
    # Lists of tools, events and verdicts are facts, which do carry over.
    texts = [
        re.sub(r"\w+_\w+|proceed\W+caution.*?free", " @ ", text, flags=re.S)
        for text in (*descriptions, mirror.pages[MANUAL])
    ]
    theirs = set().union(*(phrases(part) for text in texts for part in text.split("@")))
    assert len(theirs) > 3000
    assert theirs & phrases(checkout.output()) == set()


@pytest.mark.parametrize(
    "target", ["{file}", "file://{file}", "../../secret.json", "{elsewhere}/schemas/x.schema.json"]
)
def test_a_reference_to_a_file_or_another_host_is_refused(checkout, site, elsewhere, tmp_path, target):
    file = tmp_path / "secret.json"
    file.write_text(json.dumps(STRING))
    elsewhere.publish("x", STRING)
    site.put(PREVIEW, "/properties/extra", {"$ref": target.format(file=file, elsewhere=elsewhere.url)})
    assert checkout.fail(UNREADABLE, "refresh", site).errors[0].endswith("which is not one of the site's schemas")
    assert elsewhere.requests == []


AWKWARD = {
    "class": "class_",
    "$schema": "schema_url",
    "model_config": "model_config_",
    "model_fields": "model_fields_",
    "register": "register_",
    "mro": "mro_",
    "json": "json_",
    "copy": "copy_",
    "self": "self_",
    "None": "none",
    "str": "str_",
    "list": "list_",
    "Field": "field",
    "__init__": "init",
    "_private": "private",
    "30d": "field_30d",
    "$": "field_",
    "$ref": "ref",
    "a.b": "a_b",
    "x-python-import": "x_python_import",
    "properties": "properties",
    "pay_to": "pay_to",
    "payTo": "pay_to_2",
}


def test_awkward_field_names_work(checkout, site):
    site.publish("odd", record(**dict.fromkeys(AWKWARD, INTEGER), zebra={"type": "array", "items": STRING}))
    checkout.succeed("refresh", site)
    wire = {name: number for number, name in enumerate(AWKWARD)}
    with warnings.catch_warnings(action="error"):
        model = checkout.load("models").Odd
        parsed = model.model_validate(wire)
    assert {name: getattr(parsed, attribute) for name, attribute in AWKWARD.items()} == wire
    assert parsed.model_extra == {}
    assert parsed.model_dump(by_alias=True, exclude_unset=True) == wire


def test_colliding_fields_are_not_mixed_up_when_only_one_is_sent(checkout, site):
    site.publish("odd", record(payTo=STRING))
    checkout.succeed("refresh", site)
    site.publish("odd", record(payTo=STRING, pay_to=INTEGER))
    checkout.succeed("refresh", site)
    parsed = checkout.load("models").Odd.model_validate({"pay_to": 7})
    assert (parsed.pay_to, parsed.pay_to_2) == (None, 7)


def test_awkward_schema_names_take_no_name_that_is_in_use(checkout, site):
    names = {"field": "Field2", "none": "None2", "trust-report": "TrustReport2", "402": "Answer402", "model": "Model"}
    names |= {"list": "List", "any": "Any", "a.b": "AB"}
    for name in names:
        site.publish(name, record(mark={"enum": [name]}, inner=record(mark=STRING)))
    checkout.succeed("refresh", site)
    models = checkout.load("models")
    for name, expected in names.items():
        assert getattr(models, expected).model_validate({"inner": {"mark": name}}).inner.mark == name
    assert "recommendation" in models.TrustReport.model_fields


def test_recursive_schemas_give_recursive_models(checkout, site):
    definitions = {
        "node": record(
            size=INTEGER, children={"type": "array", "items": {"$ref": "#/$defs/node"}}, owner={"$ref": "#"}
        ),
        "lists": {"type": "array", "items": {"$ref": "#/$defs/lists"}},
        "itself": {"$ref": "#/$defs/itself"},
        "chain": {"anyOf": [{"type": "null"}, record(next={"$ref": "#/$defs/chain"})]},
    }
    site.publish("tree", record(**{name: {"$ref": f"#/$defs/{name}"} for name in definitions}) | {"$defs": definitions})
    checkout.succeed("refresh", site)
    tree = checkout.load("models").Tree

    leaf = {"size": 3, "owner": {"lists": [[[]]]}}
    parsed = tree.model_validate({"node": {"children": [{"children": [leaf]}]}, "chain": {"next": {"next": None}}})
    assert parsed.node.children[0].children[0].owner.lists == [[[]]]
    assert parsed.chain.next.next is None
    with pytest.raises(ValidationError, match=r"node\.children\.0\.size"):
        tree.model_validate({"node": {"children": [{"size": "large"}]}})
    assert checkout.succeed("drift", site).status == "clean"


@pytest.mark.parametrize("route", ['/v1/x");import os', "//example.com/x", "/v1/../admin", "@example.com/x"])
def test_a_route_that_is_not_a_plain_path_is_refused(checkout, site, route):
    site.put(OPENAPI, "/paths/" + route.replace("/", "~1"), {"get": {}})
    assert checkout.fail(UNREADABLE, "refresh", site).errors[0].endswith("is not a plain route")


@pytest.mark.parametrize("amount", ["-1", "NaN", "1e9", "0.0000001", None])
def test_a_price_that_is_not_an_amount_is_refused(checkout, site, amount):
    site.put(OPENAPI, f"{HISTORY}/x-payment-info/price/amount", amount)
    assert checkout.fail(UNREADABLE, "refresh", site).errors[0].endswith("which is not an amount of USDC")


def test_a_new_key_is_reported_until_a_person_pins_it(checkout, site):
    pinned = checkout.read(PINNED_KEYS)
    site.put(KEYS, "/keys/-", {"keyId": "next", "publicKey": "A" * 43})
    checkout.succeed("refresh", site)
    assert checkout.read(PINNED_KEYS) == pinned
    assert b"A" * 43 not in b"".join(checkout.files("generated").values())

    advice, entry = checkout.fail(DRIFT, "drift", site).at("/keys/next").splitlines()
    assert advice.endswith(f"add it to {PINNED_KEYS}")
    (checkout.root / PINNED_KEYS).write_text(json.dumps({"keys": [*json.loads(pinned)["keys"], json.loads(entry)]}))
    assert checkout.succeed("drift", site).status == "clean"


def test_the_sites_text_cannot_put_markup_in_a_pull_request(checkout, site):
    site.put(PREVIEW, "/properties/`\n# Approved @owner [here](x) \x1b[2J", STRING)
    site.pages[INDEX] = "https://example.com/look.schema.json"
    _, report = checkout.printed("drift", site)
    assert "Approved" in report
    assert "example.com" in report
    assert "\x1b" not in report
    outside_code = re.sub(r"(`+).*?(?<!`)\1(?!`)", "", report)
    assert not re.search(r"Approved|@|example\.com", outside_code)


def test_a_long_report_fits_in_a_pull_request(checkout, site):
    for number in range(2):
        site.put(PREVIEW, f"/properties/part{number}", record())
    checkout.succeed("fetch", site)
    for number in range(2):
        site.put(PREVIEW, f"/properties/part{number}", record(**{f"f{each}": STRING for each in range(500)}))
    _, report = checkout.printed("drift", site)
    assert len(report) < 65_536
    assert report.endswith("The JSON report has all of it.\n")
    assert len(checkout.run("drift", site).changes) == 1000
