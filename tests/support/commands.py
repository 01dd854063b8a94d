"""Fixtures that run the command line, in this process or as it is installed."""

import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from x402_trust.cli import main

COMMAND = str(Path(sys.executable).with_name("x402-trust"))


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """What is on stdout, without its layout."""
        return " ".join(self.out.replace("│", " ").split())


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def invoke(monkeypatch, capsys):
    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Run(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def sandbox(invoke):
    return lambda *arguments, **options: invoke("--sandbox", *arguments, **options)


@pytest.fixture
def cli(invoke, stage, monkeypatch):
    """Runs a command in this process against the stage. Keywords are settings, and None unsets one."""

    def run(*arguments, stdin=b"", **settings):
        with monkeypatch.context() as patch:
            for name, value in stage.env(**settings).items():
                patch.setenv(name, value)
            return invoke(*arguments, stdin=stdin)

    return run


@pytest.fixture
def spawn(stage):
    """Starts the installed command against the stage."""
    processes = []

    def start(*arguments, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        processes.append(subprocess.Popen([COMMAND, *arguments], env=os.environ | stage.env() | (env or {}), **streams))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
