"""Code written against the models survives a regeneration."""

import json

import pytest

from tests.codegen.checkout import DRIFT, STOPPED
from tests.codegen.site import PREVIEW, REPORT, record

STRING = {"type": "string"}


def public(checkout):
    """The attribute of every field of every class, as an importer finds them."""
    models = checkout.load("models")
    classes = {
        name: value for name, value in vars(models).items() if models.ResponseModel in getattr(value, "__mro__", ())[1:]
    }
    for model in classes.values():
        model.model_rebuild()
    return {name: {field.alias: key for key, field in model.model_fields.items()} for name, model in classes.items()}


def test_the_committed_list_is_the_modules_names(checkout):
    listed = json.loads(checkout.read("codegen/public_names.json"))
    assert {name: entry.get("fields", {}) for name, entry in listed.items()} == public(checkout)


@pytest.mark.slow
def test_adding_reordering_and_inlining_rename_nothing(checkout, site):
    site.publish("shop", record(itemPrice={"$ref": "#/$defs/Money"}) | {"$defs": {"Money": record(units=STRING)}})
    checkout.succeed("refresh", site)
    before = public(checkout)
    assert before["ShopItemPrice"] == {"units": "units"}

    # Each newcomer sorts before the name that it would like to have.
    site.publish(
        "shop", record(item=record(price=record(cents=STRING)), itemPrice=record(units=STRING), ItemPrice=STRING)
    )
    site.publish("flag", record(colour=STRING))
    fields = site.get(PREVIEW, f"{REPORT}/properties")
    newcomers = {"ScoreRange": STRING, "aaa": fields["scoreRange"]}
    site.put(PREVIEW, f"{REPORT}/properties", newcomers | dict(reversed(fields.items())))
    checkout.succeed("refresh", site)

    after = public(checkout)
    assert {name: {wire: after[name][wire] for wire in fields} for name, fields in before.items()} == before
    assert after["TrustReport"]["ScoreRange"] == "score_range_2"
    assert (after["ShopItemPrice2"], after["Flag2"]["colour"]) == ({"cents": "cents"}, "colour")


@pytest.mark.slow
def test_a_model_is_not_dropped_until_the_overlay_gives_it_an_alias(checkout, site):
    site.put(PREVIEW, "/properties/sponsor", record(name=STRING))
    checkout.succeed("refresh", site)
    site.put(PREVIEW, "/properties/patron", site.take(PREVIEW, "/properties/sponsor"))

    [error] = checkout.fail(STOPPED, "refresh", site).errors
    assert "the public model TrustPreviewSponsor would be dropped" in error
    assert checkout.fail(DRIFT, "drift", site).errors == [error]

    checkout.edit("codegen/overlay/models.yaml", "aliases: {}", "aliases: {TrustPreviewSponsor: TrustPreviewPatron}")
    checkout.succeed("refresh", site)
    models = checkout.load("models")
    assert models.TrustPreviewSponsor is models.TrustPreviewPatron

    checkout.edit("codegen/overlay/models.yaml", "{TrustPreviewSponsor: TrustPreviewPatron}", "{}")
    assert checkout.fail(STOPPED, "generate").errors == [error]


def test_renaming_a_model_in_the_overlay_needs_an_alias_too(checkout):
    checkout.edit("codegen/overlay/models.yaml", "  Subscores:", "  PartScores:")
    assert "the public model Subscores would be dropped" in checkout.fail(STOPPED, "generate").errors[0]
