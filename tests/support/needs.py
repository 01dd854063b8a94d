"""What some tests need from outside the repository. They skip without it, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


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
