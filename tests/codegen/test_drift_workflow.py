"""The step of the drift workflow that tells a pull request's reader what was tested, run on a tiny project."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.support.needs import ROOT, program

SKIPS = "import pytest\n@pytest.mark.parametrize('n', 'ab')\ndef test_real(n): pytest.skip('../shared is not here')\n"


@pytest.mark.parametrize(
    ("tests", "result", "skipped"),
    [(SKIPS, "passed", True), (SKIPS + "def test_x(): 1 / 0", "failed", True), ("def test_x(): pass", "passed", False)],
    ids=["skipped", "failed", "all ran"],
)
def test_the_pull_request_names_the_tests_that_were_skipped(tmp_path, tests, result, skipped):
    steps = yaml.safe_load((ROOT / ".github/workflows/drift.yml").read_text())["jobs"]["drift"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == "Test the regenerated code"]
    program("make")
    (tmp_path / "Makefile").write_text(f"lint:\ntest-slow:\ntest:\n\t'{sys.executable}' -m pytest -ra $(ARGS)\n")
    (tmp_path / "test_captures.py").write_text(tests)
    env = {"PATH": os.environ["PATH"], "CI": "true", "RUNNER_TEMP": str(tmp_path)}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    subprocess.run([program("bash"), "-eo", "pipefail", "-c", script], cwd=tmp_path, env=env, check=True)

    report = (tmp_path / "report.md").read_text()
    assert f" {result}." in report
    assert ("2 test_captures.py: ../shared is not here" in report) == ("skipped" in report) == skipped
