"""The bundle's entry point, run from the checkout. tests/interop/test_bundle.py runs the packed bundle."""

import sys

import psutil
import pytest

from tests.support.console import PASSWORD, Visitor, free_port
from tests.support.host import Host
from tests.support.needs import ROOT
from tests.support.stage import SHOP, url, wait_for
from x402_trust.base import key_file

pytestmark = pytest.mark.slow


@pytest.fixture
def start(stage):
    def host(**settings):
        env = stage.env(**{"private_key": "", "private_key_file": "${user_config.private_key_file}"} | settings)
        return Host(env, command=[sys.executable, str(ROOT / "bundle" / "main.py")])

    return host


def write_key(path, key):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(key)
    path.chmod(0o600)


def test_an_upgrade_opens_no_port_and_never_pays_from_the_default_wallet(stage, start):
    write_key(key_file.default_path(), stage.private_key)

    with start() as host:
        refused = host.call("x402_trust_score", resource=url(1))
        assert host.call("x402_ecosystem_stats")["schemaType"] == "stats"
        sockets = psutil.Process(host.process.pid).net_connections()

    assert (refused["reason"], "console password" in refused["hint"], stage.payments) == ("no_wallet", True, [])
    assert [each for each in sockets if each.status == psutil.CONN_LISTEN] == []
    assert not key_file.bundle_path().exists()


def test_refusals_lead_to_the_console_and_its_wallet_outlasts_the_password(stage, shop, start):
    console = f"http://127.0.0.1:{(port := free_port())}"
    with start(console_password=PASSWORD, console_port=port, fetch_max_usd="0.05") as host, Visitor(console) as owner:
        refusals = [
            host.call("x402_fetch", url=SHOP),
            host.call("x402_trust_score", resource=url(1)),
            host.call("x402_freeze"),
        ]
        assert all(each["reason"] == "no_wallet" and f"{console}/wallet" in each["hint"] for each in refusals)
        assert f"{console}/wallet, so that the report can be bought" in str(host.call("x402_check", resource=SHOP))
        wait_for(lambda: "console is at" in host.stderr, 60)
        owner.sign_in()
        assert all(owner.read(page) for page in ("/", "/purchases", "/sellers", "/agents", "/audit"))
        owner.submit("/wallet", "/wallet")
        address = host.call("x402_spend")["address"]

    stage.token.balances[address.lower()] = 1_000_000
    with start() as host:
        assert host.call("x402_trust_score", resource=url(1))["payment"]["payer"].lower() == address.lower()


def test_a_wallet_in_the_form_is_used_instead_even_if_its_file_is_missing(stage, start, tmp_path):
    write_key(key_file.bundle_path(), "11" * 32)

    with start(private_key=stage.private_key) as host:
        assert host.call("x402_spend")["address"] == stage.address
    with start(private_key_file=tmp_path / "missing.key") as host:
        assert host.call("x402_trust_score", resource=url(1))["reason"] == "invalid_settings"
