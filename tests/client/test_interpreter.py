"""Importing the package, and paying with it, changes nothing in the user's interpreter."""

import os
import subprocess
import sys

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
