"""The sandbox is for trying things: it touches nothing real, and nothing real trusts it."""

import subprocess
import sys

from tests.support.needs import ROOT
from tests.support.stage import Raw, failure, url
from x402_trust import Client, PaymentRequiredError, Settings, VerificationError, verify


def test_it_ignores_the_real_service_wallet_keys_and_state(stage, serve):
    host = serve("--sandbox", keys="/no/such/file", allowed_pay_to="0x" + "11" * 20, allowed_chains="84532")

    result = host.call("x402_trust_score", resource=url(1))

    assert (result["paid"], result["verification"]["verified"]) == (True, True)
    assert result["payment"]["payer"].lower() != stage.address.lower()
    assert stage.seen == []
    assert not stage.state_dir.exists()


def test_every_kind_of_result_is_marked(serve):
    host = serve("--sandbox")
    calls = [
        ("x402_ecosystem_stats", {}),
        ("x402_trust_score", {"resource": url(1)}),
        ("x402_trust_score", {"resource": "not a url"}),
        ("x402_watch_create", {"endpoint": url(1)}),
        ("x402_check", {"resource": url(1)}),
        ("x402_score_many", {"resources": [url(1), url(2)]}),
        ("x402_saved", {"id": 1, "pointer": "/score"}),
        *((name, {}) for name in ("x402_saved", "x402_spend", "x402_watch_list")),
    ]

    assert [name for name, arguments in calls if host.call(name, **arguments).get("sandbox") is not True] == []


def test_the_caps_apply_to_play_money():
    with Client.sandbox(Settings(max_total_usd="0.005")) as client:
        assert client.trust_score(resource=url(1)).sandbox

        assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"


def test_its_key_is_trusted_nowhere_else(stage):
    with Client.sandbox() as sandbox:
        content = sandbox.ecosystem_stats().content
        stage.on_request = lambda *_: Raw(200, content)

        assert failure(VerificationError, stage.client(keys=None).ecosystem_stats).reason == "unknown_key"
        assert failure(VerificationError, lambda: verify(content)).reason == "unknown_key"


def test_the_demo_buys_from_one_seller_refuses_another_and_reads_a_stream():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True, timeout=120)

    assert "$0.005" in output
    assert "verified" in output.lower()
    assert "X402_MAX_USD" in output
    assert "Sunny" in output and "The gate denies" in output
    assert "streamed  Once upon a time, an agent paid only once. The end.\n  paid      $0.003" in output
