"""The packed bundle: its manifest, its content, and the server that it starts."""

import json
import re
import zipfile

import pytest

from tests.support.bundle import BUNDLE, MCPB, node
from tests.support.listener import Listener
from tests.support.needs import ROOT
from tests.support.stage import url, wait_for
from x402_trust import Settings, __version__
from x402_trust.base.variables import VARIABLES

pytestmark = pytest.mark.interop


def test_the_manifest_is_valid_and_its_form_is_our_settings(unpacked):
    assert "validation passes" in node(MCPB / "cli" / "cli.js", "validate", unpacked / "manifest.json")
    manifest = json.loads((unpacked / "manifest.json").read_text())
    form = manifest["user_config"]

    assert manifest["server"]["mcp_config"]["env"] == {VARIABLES[name]: f"${{user_config.{name}}}" for name in form}
    assert manifest["version"] == __version__
    assert {name for name in form if form[name].get("sensitive")} == {"private_key", "console_password", "notify_url"}
    assert all(form[cap]["default"] == float(getattr(Settings, cap)) for cap in ("max_usd", "max_total_usd"))


def test_it_holds_the_package_and_nothing_of_the_machine_that_built_it():
    with zipfile.ZipFile(BUNDLE) as archive:
        names = archive.namelist()
        assert not any(str(ROOT).encode() in archive.read(name) for name in names)
        assert not re.search(r"://|x402-trust[\"=<>\[]", archive.read("pyproject.toml").decode())

    assert {name.partition("/")[0] for name in names} == {"manifest.json", "pyproject.toml", "LICENSE", "server"}


def test_with_an_untouched_form_the_free_tools_work(bundle, stage):
    with bundle() as host:
        assert "x402_fetch" not in [tool["name"] for tool in host.tools()]
        assert host.call("x402_ecosystem_stats")["schemaType"] == "stats"
        assert host.call("x402_trust_score", resource=url(1))["reason"] == "no_wallet"
        assert "placeholder" not in host.stderr and not stage.payments


def test_with_a_key_it_buys_from_a_seller_within_the_form_s_caps(bundle, stage, internet):
    stage.seller("https://shop.example.com/item", price=10_000)

    with bundle(private_key=stage.private_key, fetch_max_usd="0.01", max_daily_usd=0.015) as host:
        bought, refused = (host.call("x402_fetch", url="https://shop.example.com/item") for _ in range(2))

    assert bought["paid"] and "X402_MAX_DAILY_USD" in refused["hint"] and stage.signed == 15_000


def test_with_a_key_file(bundle, stage, tmp_path):
    (path := tmp_path / "wallet.key").write_text(stage.private_key)
    path.chmod(0o600)

    with bundle(private_key_file=str(path)) as host:
        assert host.call("x402_trust_score", resource=url(1))["payment"]["payer"].lower() == stage.address.lower()


def test_it_has_what_alerts_need(bundle, stage):
    with Listener() as listener, bundle(private_key=stage.private_key, notify_url=listener.address) as host:
        assert host.call("x402_freeze")["frozen"]

        wait_for(lambda: "frozen" in listener.text.lower(), 60)
