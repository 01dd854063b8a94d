"""The package as users get it: installed into a new environment, and run far from the checkout.

No registry is asked. The dependencies that the installed package declares, and no others, are linked in from here.
"""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.host import Host
from tests.support.needs import ROOT, missing, program, upstream
from tests.support.stage import Raw, url
from tests.verification.test_captures import CAPTURES, capture, with_one_digit_changed

OUR_LIBRARIES = Path(sysconfig.get_path("purelib"))


def run(*command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def dependencies(distribution, found, extras=()):
    for requirement in map(Requirement, distribution.requires or ()):
        wanted = not requirement.marker or any(requirement.marker.evaluate({"extra": e}) for e in ("", *extras))
        key = (requirement.name, *sorted(requirement.extras))
        if wanted and key not in found:
            found[key] = metadata.distribution(requirement.name)
            dependencies(found[key], found, requirement.extras)
    return found


def install(source, home):
    """Returns the server's command."""
    venv.create(home)
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--ignore-installed")
    run(home / "bin" / "python", "-m", "pip", "install", *offline, source, PYTHONPATH=str(OUR_LIBRARIES))
    (libraries,) = home.glob("lib/python*/site-packages")
    (ours,) = metadata.distributions(path=[str(libraries)])
    names = {file.parts[0] for needed in dependencies(ours, {}).values() for file in needed.files}
    for name in names - {"..", "__pycache__"}:
        (libraries / name).symlink_to(OUR_LIBRARIES / name)
    return [home / "bin" / "x402-trust-mcp"]


def assert_completes_a_paid_call(command, stage, directory):
    with Host(stage.env() | {"PYTHONPATH": ""}, "--sandbox", command=command, cwd=directory) as host:
        answer = host.call("x402_trust_score", resource=url(1))
        spend = host.call("x402_spend")
    assert (answer["paid"], answer["sandbox"], answer["verification"]["verified"]) == (True, True, True)
    assert (answer["payment"]["state"], spend["spentUsd"]) == ("settled", 0.005)
    assert stage.seen == []


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist := tmp_path_factory.mktemp("dist"), ROOT)
    (built,) = dist.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


def test_a_built_wheel_holds_only_the_package_and_works(stage, tmp_path, wheel, installed):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert {name.partition("/")[0] for name in names} == {"x402_trust", "x402_trust_api"}
    assert {name for name in names if not name.endswith(".py")} == {
        "x402_trust/py.typed",
        *(f"x402_trust/store/migrations/{script}.sql" for script in (1, 2, "postgres")),
        "x402_trust/verification/pinned_keys.json",
        "x402_trust_api/py.typed",
    }
    assert_completes_a_paid_call(installed, stage, tmp_path)


def test_installed_from_a_wheel_the_server_verifies_and_returns_the_real_captures(stage, tmp_path, installed):
    upstream()
    env = stage.env(keys=None, private_key=None) | {"PYTHONPATH": ""}
    with Host(env, command=installed, cwd=tmp_path) as host:
        for name, (tool, arguments) in CAPTURES.items():
            stage.on_request = lambda *_, name=name: Raw(200, capture(name))
            assert host.call(tool, **arguments) == json.loads(capture(name))

            stage.on_request = lambda *_, name=name: Raw(200, with_one_digit_changed(capture(name)))
            assert host.call(tool, **arguments)["reason"] == "bad_signature"


def test_the_last_commit_installs_from_a_git_url_and_works(stage, tmp_path):
    program("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")

    assert_completes_a_paid_call(install(f"git+{ROOT.as_uri()}", tmp_path / "venv"), stage, tmp_path)
