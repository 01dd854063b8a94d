"""Importing the package, and paying with it, changes nothing in the user's interpreter."""

import os
import subprocess
import sys

from tests.support.stage import SHOP

CHECK = """
import decimal, gc, logging, signal, socket, ssl, sys

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return {
        "recursion limit": sys.getrecursionlimit(),
        "switch interval": sys.getswitchinterval(),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": handlers,
        "logging": (logging.root.level, list(logging.root.handlers)),
        "decimal precision": decimal.getcontext().prec,
        "sockets": (socket.getdefaulttimeout(), ssl.SSLContext),
    }

before = state()
import x402_trust, x402_trust.guard
for client in (x402_trust.Client(), x402_trust.Client.sandbox()):
    with client:
        assert client.trust_score(resource="https://api1.example.com/v1/thing").charged
assert state() == before, (state(), before)
"""


def test_importing_and_paying_leave_the_recursion_limit_and_the_rest_as_they_were(stage):
    done = subprocess.run(
        [sys.executable, "-c", CHECK], env=os.environ | stage.env(), capture_output=True, text=True, timeout=60
    )

    assert (done.returncode, done.stderr, stage.signed) == (0, "", 5000)


VERIFY_A_RECEIPT = """
import sys
from x402_trust.cli import main

sys.setrecursionlimit(1234)
try:
    main(["verify", sys.argv[1], "--json"])
finally:
    print("eth_account" in sys.modules, sys.getrecursionlimit(), file=sys.stderr)
"""


def test_verifying_a_receipt_loads_eth_account_and_leaves_the_recursion_limit_as_it_was(stage, shop, cli, tmp_path):
    receipt = tmp_path / "receipt.json"
    assert cli("receipt", stage.buyer().fetch(SHOP).payment.id, "--output", receipt).code == 0

    done = subprocess.run(
        [sys.executable, "-c", VERIFY_A_RECEIPT, receipt], env=os.environ | stage.env(), capture_output=True, text=True
    )

    assert (done.returncode, done.stderr.split()) == (0, ["True", "1234"])
