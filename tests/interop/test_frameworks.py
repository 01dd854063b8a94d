"""x402-trust-slim resolves beside the agent frameworks whose version of `mcp` conflicts with our server's.

These tests read metadata from the package index. They install none of the frameworks.
"""

import subprocess
import sys

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.interop

FRAMEWORKS = ["crewai==1.15.44", "langchain-mcp-adapters==0.3.2", "strands-agents==1.70.0"]


def resolve(directory, *requirements):
    """Return the version of each package that an install would choose, as lines of the form `name==version`."""
    options = ("--no-header", "--no-annotate", "--system-certs", "--python", sys.executable)
    done = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "compile", *options, "--cache-dir", ROOT / ".tools/uv", "-"],
        input="\n".join(requirements),
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_adding_the_slim_package_changes_no_version_that_a_framework_chose(tmp_path, framework):
    alone = resolve(tmp_path, framework)

    together = resolve(tmp_path, framework, f"x402-trust-slim @ {(ROOT / 'slim').as_uri()}")

    assert any(line.startswith("mcp==") for line in alone)
    assert any(line.startswith("x402-trust-slim ") for line in together)
    assert set(alone) <= set(together)
