"""A step that fails after a good download leaves every file as it was."""

from pathlib import Path

import pytest

from tests.codegen.checkout import STOPPED
from tests.codegen.site import PREVIEW, record

pytestmark = pytest.mark.slow


@pytest.fixture
def changed(site):
    site.put(PREVIEW, "/properties/rankedAtTs", {"type": "integer"})
    site.publish("badges", record(label={"type": "string"}))
    return site


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{% if %}", "the template arguments.py.jinja"),
        ("{{ nothing }}", "the template arguments.py.jinja"),
        ("def (", "the generated code could not be"),
        ("\nraise RuntimeError\n", "the generated code could not be loaded"),
    ],
    ids=["bad template", "unknown variable", "not Python", "does not load"],
)
def test_output_that_cannot_be_made_or_loaded_is_not_written(checkout, changed, text, problem):
    checkout.append("codegen/templates/arguments.py.jinja", text)
    assert checkout.fail(STOPPED, "refresh", changed).errors[0].startswith(problem)


def fail_at_the_models(monkeypatch, error):
    """Fail once the contract and the docs are in place, and the old models have been moved aside."""
    replace = Path.replace

    def failing(source, destination):
        if source.suffix == ".new" and destination.name == "models.py":
            raise error
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", failing)


def test_a_write_that_fails_half_way_is_undone(checkout, changed, monkeypatch):
    fail_at_the_models(monkeypatch, OSError("No space left on device"))
    run = checkout.fail(STOPPED, "refresh", changed)
    assert run.errors == ["the output could not be written: No space left on device"]


def test_an_interrupted_write_is_undone(checkout, changed, monkeypatch):
    fail_at_the_models(monkeypatch, KeyboardInterrupt())
    before = checkout.files()
    with pytest.raises(KeyboardInterrupt):
        checkout.run("refresh", changed)
    assert checkout.files() == before


@pytest.mark.parametrize("name", ["codegen/contract/manual.json", "codegen/public_names.json", "docs/regenerating.md"])
def test_a_damaged_input_stops_the_build(checkout, changed, name):
    (checkout.root / name).write_text("<<<<<<< HEAD")
    error = checkout.fail(STOPPED, "refresh", changed).errors[0]
    assert Path(name).name in error
    assert "restore it from git" in error
