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
from eth_account import Account
from packaging.requirements import Requirement

from tests.support.host import Host
from tests.support.needs import ROOT, missing, program, upstream
from tests.support.pages import output_of, shell_blocks
from tests.support.stage import GOODS, Raw, url
from tests.verification.test_captures import CAPTURES, capture, with_one_digit_changed

pytestmark = pytest.mark.slow

OUR_LIBRARIES = Path(sysconfig.get_path("purelib"))
SELLER = "https://weather.example.com/v1/forecast"
MIGRATIONS = ("sqlite/1", "sqlite/2", "sqlite/3", "postgres/2", "postgres/3")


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
    """What `pipx install` does. Returns the directory with our programs."""
    venv.create(home)
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--ignore-installed")
    run(home / "bin" / "python", "-m", "pip", "install", *offline, source, PYTHONPATH=str(OUR_LIBRARIES))
    (libraries,) = home.glob("lib/python*/site-packages")
    (ours,) = metadata.distributions(path=[str(libraries)])
    names = {file.parts[0] for needed in dependencies(ours, {}).values() for file in needed.files}
    for name in names - {"..", "__pycache__"}:
        (libraries / name).symlink_to(OUR_LIBRARIES / name)
    return home / "bin"


def assert_completes_a_paid_call(programs, stage, directory):
    with Host(
        stage.env() | {"PYTHONPATH": ""}, "--sandbox", command=[programs / "x402-trust-mcp"], cwd=directory
    ) as host:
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
def from_a_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture
def from_a_git_url(tmp_path):
    program("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")
    return install(f"git+{ROOT.as_uri()}", tmp_path / "venv")


@pytest.fixture
def newcomer(stage, internet, tmp_path):
    """Runs a script in an empty home directory. It must buy once, from the wallet that it makes, and show no key.

    Gives the server that a host would start from the entry that it printed.
    """
    stage.service.market.stalls.clear()
    stage.seller(SELLER, price=10_000)
    home, env = tmp_path / "home", stage.env(private_key=None, state_dir=None) | {"PYTHONPATH": ""}

    def follow(script, programs):
        output = output_of(script, home, env | {"X402_TRUST_STATE_DIR": ""}, programs=programs)

        key = (home / ".x402-trust" / "wallet.key").read_text().strip()
        assert {paid["from"] for paid in stage.authorizations} == {Account.from_key(key).address}
        assert stage.signed == 15_000 and key[2:] not in output
        assert "Next: Make a purchase" in output and GOODS["goods"] in output
        block, _ = json.JSONDecoder().raw_decode(output, output.index('{\n  "mcpServers"'))
        entry = block["mcpServers"]["x402-trust"]
        assert Path(entry["command"]).parent == programs
        return Host(env | entry["env"], command=[entry["command"]], cwd=home)

    return follow


def test_a_built_wheel_holds_only_the_package_and_works(stage, tmp_path, wheel, from_a_wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert {name.partition("/")[0] for name in names} == {"x402_trust", "x402_trust_api"}
    assert {name for name in names if not name.endswith(".py")} == {
        "x402_trust/py.typed",
        *(str(path.relative_to(ROOT / "runtime")) for path in ROOT.glob("runtime/x402_trust/console/[st]*/*.*")),
        *(f"x402_trust/store/migrations/{script}.sql" for script in MIGRATIONS),
        "x402_trust/verification/pinned_keys.json",
        "x402_trust_api/py.typed",
    }
    assert_completes_a_paid_call(from_a_wheel, stage, tmp_path)


def test_installed_from_a_wheel_the_server_verifies_and_returns_the_real_captures(stage, tmp_path, from_a_wheel):
    upstream()
    env = stage.env(keys=None, private_key=None) | {"PYTHONPATH": ""}
    with Host(env, command=[from_a_wheel / "x402-trust-mcp"], cwd=tmp_path) as host:
        for name, (tool, arguments) in CAPTURES.items():
            stage.on_request = lambda *_, name=name: Raw(200, capture(name))
            assert host.call(tool, **arguments) == json.loads(capture(name))

            stage.on_request = lambda *_, name=name: Raw(200, with_one_digit_changed(capture(name)))
            assert host.call(tool, **arguments)["reason"] == "bad_signature"


@pytest.mark.parametrize("source", ["from_a_wheel", "from_a_git_url"])
def test_the_readme_leads_from_the_install_to_a_first_purchase(request, newcomer, source):
    installing, _, script = shell_blocks("README.md")[0].partition("\n")
    assert installing.startswith("pipx install")

    with newcomer(script, request.getfixturevalue(source)) as host:
        assert host.call("x402_fetch", url=SELLER)["paid"]
        assert host.call("x402_spend")["room"]["dailyUsd"] == 1.975


def test_the_owners_page_leads_from_a_new_wallet_to_a_first_purchase_and_a_freeze(newcomer, from_a_wheel):
    with newcomer("".join(shell_blocks("docs/start.md")), from_a_wheel) as host:
        assert host.call("x402_fetch", url=SELLER)["reason"] == "frozen"
        assert host.call("x402_spend")["room"]["dailyUsd"] == 1.985
