"""What `make bundle` built, unpacked by the official tool and started by its manifest's own command.

No registry is asked: `make test-interop` has put the dependencies into a cache of uv's.
"""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.host import Host
from tests.support.needs import ROOT
from tests.support.stage import url
from x402_trust import Settings, __version__
from x402_trust.settings import VARIABLES

pytestmark = pytest.mark.interop

BUNDLE = ROOT / "dist" / "x402-trust.mcpb"
MCPB = ROOT / ".tools" / "mcpb" / "node_modules" / "@anthropic-ai" / "mcpb" / "dist"


def node(*arguments):
    return subprocess.check_output(["node", *arguments], text=True, timeout=120)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    assert BUNDLE.exists(), "run `make test-interop`"
    directory = tmp_path_factory.mktemp("extensions") / "x402 trust"
    node(MCPB / "cli" / "cli.js", "unpack", BUNDLE, directory)
    return directory


@pytest.fixture
def start(unpacked, stage, tmp_path):
    """Keywords are the fields of the form that the user fills in."""

    def host(**form):
        script = Path(__file__).with_name("bundle_entry.mjs")
        entry = json.loads(node(script, MCPB / "index.js", unpacked, json.dumps(form)))
        machine = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_STATE_HOME": str(tmp_path / "xdg"),
            "UV_CACHE_DIR": str(ROOT / ".tools" / "uv"),
            "UV_OFFLINE": "1",
            "UV_PYTHON": sys.executable,
        }
        env = machine | stage.env(private_key=None) | entry["env"]
        return Host(env, command=[entry["command"], *entry["args"]], cwd=tmp_path)

    return host


def test_the_manifest_is_valid_and_its_form_is_our_settings(unpacked):
    assert "validation passes" in node(MCPB / "cli" / "cli.js", "validate", unpacked / "manifest.json")
    manifest = json.loads((unpacked / "manifest.json").read_text())
    form = manifest["user_config"]

    assert manifest["server"]["mcp_config"]["env"] == {VARIABLES[name]: f"${{user_config.{name}}}" for name in form}
    assert manifest["version"] == __version__ and form["private_key"]["sensitive"]
    assert all(form[cap]["default"] == float(getattr(Settings, cap)) for cap in ("max_usd", "max_total_usd"))


def test_it_holds_the_package_and_nothing_of_the_machine_that_built_it():
    with zipfile.ZipFile(BUNDLE) as archive:
        names = archive.namelist()
        assert not any(str(ROOT).encode() in archive.read(name) for name in names)
        assert not re.search(r"://|x402-trust[\"=<>\[]", archive.read("pyproject.toml").decode())

    assert {name.partition("/")[0] for name in names} == {"manifest.json", "pyproject.toml", "LICENSE", "server"}


def test_with_an_untouched_form_the_free_tools_work(start, stage):
    with start() as host:
        assert "x402_fetch" not in [tool["name"] for tool in host.tools()]
        assert host.call("x402_ecosystem_stats")["schemaType"] == "stats"
        assert host.call("x402_trust_score", resource=url(1))["reason"] == "no_wallet"
        assert "placeholder" not in host.stderr and not stage.payments


def test_with_a_key_it_buys_from_a_seller_within_the_form_s_caps(start, stage, internet):
    stage.seller("https://shop.example.com/item", price=10_000)

    with start(private_key=stage.private_key, fetch_max_usd="0.01", max_daily_usd=0.015) as host:
        bought, refused = (host.call("x402_fetch", url="https://shop.example.com/item") for _ in range(2))

    assert bought["paid"] and "X402_MAX_DAILY_USD" in refused["hint"] and stage.signed == 15_000


def test_with_a_key_file(start, stage, tmp_path):
    (path := tmp_path / "wallet.key").write_text(stage.private_key)
    path.chmod(0o600)

    with start(private_key_file=str(path)) as host:
        assert host.call("x402_trust_score", resource=url(1))["payment"]["payer"].lower() == stage.address.lower()
