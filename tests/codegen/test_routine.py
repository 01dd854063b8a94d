"""The commands as a maintainer types them."""

import json
import shutil

import pytest

from tests.codegen.site import OPENAPI, PREVIEW, serve

pytestmark = pytest.mark.slow


def test_refresh_from_the_unchanged_site_leaves_git_clean_on_any_port_twice_running(checkout, mirror):
    checkout.commit()
    with serve(mirror.pages) as second:
        for source in (mirror, second):
            done = checkout.make("refresh", source)
            assert (done.returncode, done.stdout.splitlines()[0]) == (0, "# No drift")
            assert checkout.git("status", "--porcelain") == ""
            assert PREVIEW in source.requests


def test_a_new_field_fails_drift_and_refresh_types_it_without_its_description(checkout, mirror):
    mirror.put(PREVIEW, "/properties/rankedAtTs", {"type": "integer", "description": "When the zebras were ranked."})
    checkout.commit()

    drift = checkout.make("drift", mirror)
    assert drift.returncode != 0
    assert "## Additive\n\n- `/schemas/x402-trust-preview/properties/rankedAtTs`: new optional field" in drift.stdout
    assert checkout.git("status", "--porcelain") == ""

    assert checkout.make("refresh", mirror).returncode == 0
    assert checkout.git("diff", "--name-only").split() == [
        "codegen/contract/schemas/x402-trust-preview.json",
        "codegen/public_names.json",
        "generated/x402_trust_api/models.py",
    ]
    model = checkout.load("models").TrustPreview
    model.model_rebuild()
    field = model.model_fields["ranked_at_ts"]
    assert (field.alias, field.annotation) == ("rankedAtTs", int | None)
    assert "zebras" not in checkout.output()
    assert checkout.succeed("drift", mirror).status == "clean"


def test_an_unreadable_site_is_another_failure_than_drift(checkout, site):
    del site.pages[OPENAPI]
    markdown = checkout.make("drift", site)
    assert markdown.returncode != 0
    assert markdown.stdout.startswith("# The site could not be read")
    assert json.loads(checkout.make("drift", site, "FORMAT=json").stdout)["status"] == "unreadable"


def test_fetch_and_generate_rebuild_the_committed_files_from_nothing(checkout, mirror):
    committed = checkout.files()
    for directory in ("codegen/contract", "generated"):
        shutil.rmtree(checkout.root / directory)

    assert checkout.make("fetch", mirror).returncode == 0
    assert not (checkout.root / "generated").exists()
    mirror.requests.clear()
    assert checkout.make("generate", mirror).returncode == 0
    assert mirror.requests == []
    assert checkout.files() == committed


def test_generate_repairs_its_own_output(checkout):
    committed = checkout.files()
    (checkout.root / "generated/x402_trust_api/models.py").write_text("not python at all")
    (checkout.root / "generated/x402_trust_api/stray.py").write_text("")
    checkout.edit("docs/regenerating.md", "| `stats` |", "| `totals` |")
    assert checkout.succeed("generate").written == [
        "docs/regenerating.md",
        "generated/x402_trust_api/models.py",
        "generated/x402_trust_api/stray.py",
    ]
    assert checkout.files() == committed


def test_the_invented_site_makes_the_committed_contract(checkout, site):
    run = checkout.succeed("fetch", site)
    assert (run.changes, run.written) == ([], [])
