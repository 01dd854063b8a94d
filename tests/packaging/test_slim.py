"""x402-trust-slim as users get it: built, installed alone in a new environment, and run far from the checkout.

No registry is asked. The dependencies that the installed package declares, and no others, are linked in from here.
"""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.manual.test_install import OUR_LIBRARIES, install, run
from tests.support.needs import ROOT, missing, program
from x402_trust import __version__

pytestmark = pytest.mark.slow

BUY = """
import importlib.util, x402_trust

for name in x402_trust.__all__:
    getattr(x402_trust, name)
with x402_trust.Client.sandbox() as client:
    report = client.trust_score(resource="https://rain.example.com/forecast")
    goods = client.fetch("https://weather.example.com/v1/forecast")
    print(x402_trust.__version__, report.verification.verified, goods.payment.state, goods.json()["forecast"])
    assert client.spend().to_json()["spentUsd"] > 0
print([name for name in ("mcp", "typer", "rich", "uvicorn", "eth_account") if importlib.util.find_spec(name)])
"""


def build(project, directory, *options):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, *options, project)
    (wheel,) = directory.glob("*.whl")
    return wheel


def code_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def python(programs, *arguments, **variables):
    env = os.environ | {"PYTHONPATH": ""} | variables
    return subprocess.run(
        [programs / "python", *arguments], cwd=programs.parent, env=env, capture_output=True, text=True, timeout=60
    )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """`build` makes the sdist first, and then makes this wheel from the sdist alone."""
    return build(ROOT / "slim", tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def full_wheel(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("dist"), "--wheel")


@pytest.fixture(scope="module")
def from_a_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture
def from_a_git_url(tmp_path):
    program("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")
    return install(f"git+{ROOT.as_uri()}#subdirectory=slim", tmp_path / "venv")


def test_the_slim_wheel_has_the_same_code_and_version_as_the_full_one(wheel, full_wheel):
    assert wheel.name == full_wheel.name.replace("x402_trust", "x402_trust_slim")
    assert code_in(wheel) == code_in(full_wheel)


@pytest.mark.parametrize("source", ["from_a_wheel", "from_a_git_url"])
def test_installed_alone_it_buys_from_the_sandbox_and_has_no_commands(request, source):
    programs = request.getfixturevalue(source)

    done = python(programs, "-c", BUY)

    assert (done.stderr, done.stdout.splitlines()) == ("", [f"{__version__} True settled Sunny, 21 C", "[]"])
    assert list(programs.glob("x402*")) == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("-c", "import x402_trust.cli"), "The command line needs the package x402-trust"),
        (("-c", "import x402_trust.server"), "The MCP server needs the package x402-trust"),
        (("-m", "x402_trust.server", "--sandbox"), "pipx install ."),
        (("-c", "import x402_trust; x402_trust.Owner().claim('example.com', 'c.zip')"), "need the package eth-account"),
        (("-c", "import x402_trust.guard"), "pip install './slim[x402]'"),
        (("-c", "import x402_trust.testing"), "pip install './slim[testing]'"),
    ],
)
def test_a_part_that_cannot_run_says_what_to_install(from_a_wheel, arguments, advice):
    done = python(from_a_wheel, *arguments)

    assert done.returncode == 1 and advice in done.stderr.splitlines()[-1]


def test_the_server_does_not_run_on_an_mcp_that_another_package_installed(from_a_wheel):
    script = f"import sys; sys.path.append({str(OUR_LIBRARIES)!r}); import mcp, x402_trust.server"

    assert "The MCP server needs the package x402-trust" in python(from_a_wheel, "-c", script).stderr


def test_the_commands_work_where_both_packages_are_installed(wheel, full_wheel, tmp_path):
    programs = install(full_wheel, tmp_path / "venv")
    offline = ("--no-index", "--no-deps", "--ignore-installed")
    run(programs / "python", "-m", "pip", "install", *offline, wheel, PYTHONPATH=str(OUR_LIBRARIES))

    for command in ("x402-trust", "x402-trust-mcp"):
        assert python(programs, programs / command, "--version").stdout == f"{command} {__version__}\n"
