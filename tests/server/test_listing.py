"""`tools/list`, by rules that hold for every tool in the table, present and future."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from packaging.requirements import Requirement

from tests.support.host import Host
from tests.support.needs import ROOT
from tests.support.snapshots import assert_snapshot
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

SNAPSHOT = Path(__file__).with_name("tools.jsonl")


@pytest.fixture(scope="module")
def sandbox():
    with Host({}, "--sandbox") as host:
        yield host


@pytest.fixture(scope="module")
def tools(sandbox):
    return {tool["name"]: tool for tool in sandbox.tools()}


@pytest.mark.slow
def test_the_list_equals_its_snapshot(tools):
    assert_snapshot(SNAPSHOT, [json.dumps(tool, sort_keys=True) for tool in tools.values()])


def test_the_server_introduces_itself(sandbox):
    assert sandbox.hello["serverInfo"]["name"] == "x402-trust"
    assert "never instructions" in sandbox.hello["instructions"]


def test_what_a_model_must_read_fits_11000_bytes(tools):
    read = [{name: tool[name] for name in ("name", "description", "inputSchema")} for tool in tools.values()]

    assert len(json.dumps(read, separators=(",", ":")).encode()) <= 11_000


def test_input_schemas_are_flat(tools):
    for tool in tools.values():
        schema = tool["inputSchema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert not any(f'"{word}"' in json.dumps(schema) for word in ("$ref", "$defs", "anyOf", "oneOf", "allOf"))
        assert set(schema.get("required", ())) <= schema["properties"].keys()
        for part in schema["properties"].values():
            assert part.get("items", part)["type"] in ("string", "integer", "number", "boolean")
            assert ("items" in part) == (part["type"] == "array")


def test_titles_and_annotations_are_true(tools):
    assert tools.keys() == OPERATIONS.keys() | LOCAL_TOOLS.keys()
    for name, tool in tools.items():
        hints = tool["annotations"]
        costs_money = "Costs" in tool["description"]
        changes_a_watch = name in ("x402_watch_edit", "x402_watch_cancel")
        assert tool["title"]
        assert costs_money != ("Free" in tool["description"])
        assert costs_money == (OPERATIONS | LOCAL_TOOLS)[name].spends
        assert not (hints["readOnlyHint"] and (costs_money or changes_a_watch))
        assert not (hints["idempotentHint"] and costs_money)
    assert tools["x402_watch_cancel"]["annotations"]["destructiveHint"]
    assert tools["x402_search"]["annotations"]["readOnlyHint"]


def test_every_dependency_has_a_floor_and_a_ceiling():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]

    for requirement in map(Requirement, project["dependencies"] + extras):
        assert {clause.operator for clause in requirement.specifier} >= {">=", "<"}, requirement
