"""Other people's programs, as `make test-interop` installs them."""

import os
import subprocess

import pytest

from tests.support.needs import ROOT

MODULES = ROOT / ".tools" / "mcp" / "node_modules"
SELLER_MODULES = ROOT / ".tools" / "sellers" / "node_modules"


def installed(path, modules=MODULES):
    if not (modules / path).exists():
        pytest.fail(f"{path} is not installed: run `make test-interop`")
    return modules / path


def run(name, *arguments, home):
    """In a home of its own, so that it neither reads nor changes a developer's settings and keychain."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "MCP_INSPECTOR_SECRET_STORE": "memory"}
    command = [installed(f".bin/{name}"), *arguments]
    return subprocess.run(
        command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
