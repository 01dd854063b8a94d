"""What `make bundle` built, unpacked by the official tool and started by its manifest's own command.

No registry is asked: `make bundle-cache` has put the dependencies into a cache of uv's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.host import Host
from tests.support.needs import ROOT

BUNDLE = ROOT / "dist" / "x402-trust.mcpb"
MCPB = ROOT / ".tools" / "mcpb" / "node_modules" / "@anthropic-ai" / "mcpb" / "dist"


def node(*arguments):
    return subprocess.check_output(["node", *arguments], text=True, timeout=120)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    assert BUNDLE.exists(), "run `make bundle-cache`"
    directory = tmp_path_factory.mktemp("extensions") / "x402 trust"
    node(MCPB / "cli" / "cli.js", "unpack", BUNDLE, directory)
    return directory


@pytest.fixture
def bundle(unpacked, stage, tmp_path):
    """Starts the bundle. Keywords are the fields of the form that the user fills in, and `variables` adds others."""

    def host(variables=None, /, **form):
        script = Path(__file__).with_name("bundle_entry.mjs")
        entry = json.loads(node(script, MCPB / "index.js", unpacked, json.dumps(form)))
        machine = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_STATE_HOME": str(tmp_path / "xdg"),
            "UV_CACHE_DIR": str(ROOT / ".tools" / "uv"),
            "UV_OFFLINE": "1",
            "UV_PYTHON": sys.executable,
        }
        env = machine | stage.env(private_key=None) | entry["env"] | (variables or {})
        return Host(env, command=[entry["command"], *entry["args"]], cwd=tmp_path)

    return host
