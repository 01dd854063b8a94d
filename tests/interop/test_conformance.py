"""The MCP conformance suite. It speaks only HTTP and cannot send a token, so the server runs as the sandbox."""

import json
import re
from fnmatch import fnmatch

import pytest

from tests.interop.programs import run
from tests.support.served import Served

pytestmark = pytest.mark.interop

SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
# These need a capability that we do not declare.
UNDECLARED = ["logging-*", "completion-*", "resources-*", "prompts-*"]
# These call tools that only the suite's own example server has, such as `test_simple_text`.
EXAMPLE_TOOLS = ["tools-call-*", "elicitation-*", "json-schema-2020-12", "server-sse-polling"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(stage, tmp_path, scenario):
    with Served(stage.env(), tmp_path / "server.log", "--sandbox") as server:
        done = run(
            "conformance", "server", "--url", server.address, "--scenario", scenario, "-o", "results", home=tmp_path
        )

    assert done.returncode == 0, done.stdout + done.stderr
    (report,) = tmp_path.glob("results/*/checks.json")
    assert {check["status"] for check in json.loads(report.read_text())} - {"INFO"} == {"SUCCESS"}, done.stdout


def test_every_scenario_is_run_or_left_out_for_a_reason(tmp_path):
    listed = re.findall(r"^ +- (\S+)", run("conformance", "list", "--server", home=tmp_path).stdout, re.MULTILINE)

    applicable = {name for name in listed if not any(fnmatch(name, left) for left in UNDECLARED + EXAMPLE_TOOLS)}

    assert applicable == set(SCENARIOS)
