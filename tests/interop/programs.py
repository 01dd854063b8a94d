"""The programs on both sides: other people's, as `make test-interop` installs them, and our server over HTTP."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.host import SERVER
from tests.support.needs import ROOT
from tests.support.stage import wait_for

MODULES = ROOT / ".tools" / "mcp" / "node_modules"


def installed(path):
    if not (MODULES / path).exists():
        pytest.fail(f"{path} is not installed: run `make test-interop`")
    return MODULES / path


def run(name, *arguments, home):
    """In a home of its own, so that it neither reads nor changes a developer's settings and keychain."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "MCP_INSPECTOR_SECRET_STORE": "memory"}
    command = [installed(f".bin/{name}"), *arguments]
    return subprocess.run(
        command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )


@contextmanager
def http_server(env, log, *arguments):
    """Yields the address in its start-up line."""
    command = [*SERVER, "--http", "--port", "0", *arguments]
    with log.open("w") as output, subprocess.Popen(command, env=os.environ | env, stderr=output) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+/mcp", log.read_text())

        try:
            yield wait_for(listening, 60)[0]
        finally:
            process.kill()
