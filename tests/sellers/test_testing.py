"""`x402_trust.testing`, as a user's own tests use it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

USERS_TESTS = """
import asyncio, httpx, pytest
from x402_trust import PaymentRequiredError

pytest_plugins = ["x402_trust.testing"]

def test_my_seller(x402_sandbox, x402_client):
    answer = lambda request: httpx.Response(200, text=request.url.path)
    url = x402_sandbox.add_seller("https://api.test.org/users/{id}", answer, price_usd=0.02)
    x402_sandbox.assert_nothing_paid()
    assert [x402_client.fetch(f"https://api.test.org/users/{n}").text for n in (1, 2)] == ["/users/1", "/users/2"]
    x402_sandbox.assert_paid(url, times=2, total_usd="0.04")
    for wrong in ({}, {"times": 2, "total_usd": 1}):
        pytest.raises(AssertionError, x402_sandbox.assert_paid, url, **wrong)
    pytest.raises(AssertionError, x402_sandbox.assert_nothing_paid)

@pytest.mark.parametrize("seller, reason", [
    ({"verdict": "avoid"}, "gate_denied"), ({"pay_to": "0x" + "1" * 40}, "gate_denied"),
    ({"verdict": "caution"}, "approval_required"),
    ({"method": "post", "needs": ["q"]}, "invalid_input"), ({"price_usd": "0.06"}, "call_cap"),
])
def test_refusals(x402_sandbox, x402_client, seller, reason):
    with pytest.raises(PaymentRequiredError) as refusal:
        x402_client.fetch(x402_sandbox.add_seller("https://api.test.org/a", **seller))
    assert (refusal.value.reason, x402_sandbox.paid) == (reason, [])

def test_async_with_caps_and_a_person(x402_sandbox):
    url = x402_sandbox.add_seller("https://api.test.org/a", [1], price_usd="0.30", verdict="caution")
    client = x402_sandbox.async_client(fetch_max_usd="0.50", approve=lambda approval: "once")
    assert asyncio.run(client.fetch(url)).json() == [1]
"""


def test_a_users_tests_pass_and_touch_nothing_of_their_real_settings(stage, tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, env=stage.env(), capture_output=True, text=True
    )

    assert "7 passed" in done.stdout, done.stdout
    assert stage.seen == [] and not stage.state_dir.exists()
