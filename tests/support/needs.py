"""What some tests need from outside the repository. They skip without it, except in CI, where they fail."""

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAST_WITH_FORMAT = {1: "810b655", 2: "95e2748"}


def missing(reason):
    if os.environ.get("X402_TESTS_MUST_RUN"):
        pytest.fail(f"{reason}, and X402_TESTS_MUST_RUN forbids skipping")
    pytest.skip(reason)


def upstream(name=""):
    """A path under the service's real documents and captures, which are read in place."""
    directory = ROOT.parent / "shared" / "upstream"
    if not directory.is_dir():
        missing("../shared/upstream, with the service's real captures, is not beside this checkout")
    return directory / name


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def released(home, version=1):
    """Unpacks the last release with this format, and gives the variable that makes a process run it."""
    archive = subprocess.run(
        [program("git"), "archive", LAST_WITH_FORMAT[version], "runtime", "generated"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(home, filter="data")
    return {"PYTHONPATH": os.pathsep.join([str(home / "runtime"), str(home / "generated")])}
