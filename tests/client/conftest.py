import os
import signal
import subprocess
import sys
from contextlib import suppress
from textwrap import dedent

import pytest

PRELUDE = """
import asyncio, os, sys, threading, time
from x402_trust import AsyncClient, Client, X402TrustError

def url(n):
    return f"https://api{n}.example.com/v1/thing"
"""


class Program(subprocess.Popen):
    """A user's program, in a process group of its own. It waits for the test with `input()`."""

    def __init__(self, arguments, env, cwd):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([sys.executable, *arguments], env=env, cwd=cwd, text=True, start_new_session=True, **pipes)

    def go_on(self):
        print(file=self.stdin, flush=True)

    def is_still_running(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0.5)
        return self.returncode is None

    def output(self):
        """The words that it printed, once it has ended well and without a complaint."""
        out, err = self.communicate(timeout=40)
        assert (self.returncode, err) == (0, "")
        return out.split()


@pytest.fixture
def program(stage, tmp_path):
    """Starts the source as app.py against the stage, or Python with `arguments` beside it. Keywords are settings."""
    programs = []

    def start(source, *arguments, **settings):
        (tmp_path / "app.py").write_text(PRELUDE + dedent(source))
        env = os.environ | stage.env(**settings) | {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
        programs.append(Program(["-u", *(arguments or ["app.py"])], env, tmp_path))
        return programs[-1]

    yield start
    for started in programs:
        with started, suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
