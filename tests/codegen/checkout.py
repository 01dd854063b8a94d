"""A throwaway copy of the repository, and the build step's commands run on it."""

import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from codegen.commands import main
from tests.support.needs import ROOT, program

DRIFT, UNREADABLE, STOPPED = 3, 4, 5

_COPIED = ("codegen", "generated", "docs/tools.md", "docs/regenerating.md", "Makefile", "pyproject.toml", ".gitignore")
PINNED_KEYS = "runtime/x402_trust/verification/pinned_keys.json"
ASYNC_CLIENT = "runtime/x402_trust/client/asynchronous.py"
BLOCKING_METHODS = "runtime/x402_trust/client/blocking_methods.py"


@dataclass
class Run:
    code: int
    status: str
    changes: list
    errors: list
    notes: list
    written: list

    @property
    def classes(self):
        return {(change["class"], change["pointer"]) for change in self.changes}

    def at(self, pointer):
        """Every summary and detail reported for one place, as text."""
        found = [change for change in self.changes if change["pointer"] == pointer]
        return "\n".join(line for change in found for line in (change["summary"], *change["details"]))


class Checkout:
    def __init__(self, root):
        self.root = root
        for name in (*_COPIED, PINNED_KEYS, ASYNC_CLIENT, BLOCKING_METHODS):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, root / name)

    def run(self, command, site=None, *options):
        """The command line, in this process: starting an interpreter would double the time of each test."""
        code, output = self.printed(command, site, "--format", "json", *options)
        return Run(code, **json.loads(output))

    def printed(self, command, site=None, *options):
        # Without --from the command would go to the public site.
        source = [] if command == "generate" else ["--from", site.url]
        with redirect_stdout(io.StringIO()) as output:
            code = main([command, *source, *options], self.root)
        return code, output.getvalue()

    def succeed(self, command, site=None):
        run = self.run(command, site)
        assert run.code == 0, run.errors
        return run

    def fail(self, code, command, site=None, *options):
        """Run a command that must fail and leave every file as it was."""
        before = self.files()
        run = self.run(command, site, *options)
        assert run.code == code, run
        assert self.files() == before
        return run

    def make(self, target, site, *variables):
        # The environment that runs the tests is used as it is, and never installed into.
        command = [
            program("make"),
            "--silent",
            target,
            f"FROM={site.url}",
            f"BIN={Path(sys.executable).parent}",
            "DEV=",
        ]
        environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "PYTHONPATH")}
        return subprocess.run([*command, *variables], cwd=self.root, env=environment, capture_output=True, text=True)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return subprocess.check_output(
            [program("git"), *identity, *arguments], cwd=self.root, env=environment, text=True
        )

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", "Before")

    def files(self, directory=""):
        return {
            path.relative_to(self.root).as_posix(): path.read_bytes()
            for path in (self.root / directory).rglob("*")
            if path.is_file() and not {"__pycache__", ".git"} & set(path.parts)
        }

    def read(self, name):
        return (self.root / name).read_text()

    def output(self):
        """All that a refresh can write, as one text."""
        files = self.files("generated") | self.files("docs") | self.files("codegen/contract")
        return b"\n".join(files.values()).decode() + self.read("codegen/public_names.json")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        (self.root / name).write_text(text.replace(old, new, 1))

    def append(self, name, text):
        (self.root / name).write_text(self.read(name) + text)

    def load(self, name):
        """One of the copy's generated modules, under a name that cannot be confused with the installed one."""
        path = self.root / f"generated/x402_trust_api/{name}.py"
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(f"copy_{uuid4().hex}", path))
        sys.modules[module.__name__] = module
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        return module
