"""The commands of docs/start.md, run by a shell in an empty home directory, as they are written."""

import json
import os
import re
import subprocess
from pathlib import Path

from eth_account import Account

from tests.support.commands import COMMAND
from tests.support.host import Host
from tests.support.needs import ROOT
from tests.support.stage import GOODS

SELLER = "https://weather.example.com/v1/forecast"


def test_from_a_new_wallet_to_a_first_purchase_and_a_freeze(stage, internet, tmp_path):
    stage.service.market.stalls.clear()
    stage.seller(SELLER, price=10_000)
    (home := tmp_path / "home").mkdir()
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "start.md").read_text("utf-8"), re.DOTALL))
    env = os.environ | stage.env(private_key=None) | {"HOME": str(home)}
    env["PATH"] = f"{Path(COMMAND).parent}{os.pathsep}{env['PATH']}"

    done = subprocess.run(["bash", "-ec", script], env=env, cwd=home, capture_output=True, text=True, timeout=300)

    assert done.returncode == 0, done.stdout + done.stderr
    key = (home / ".x402-trust" / "wallet.key").read_text().strip()
    assert {paid["from"] for paid in stage.authorizations} == {Account.from_key(key).address}
    assert stage.signed == 15_000 and key[2:] not in done.stdout + done.stderr
    assert "Next: Make a purchase" in done.stdout and GOODS["goods"] in done.stdout

    block, _ = json.JSONDecoder().raw_decode(done.stdout, done.stdout.index('{\n  "mcpServers"'))
    entry = block["mcpServers"]["x402-trust"]
    with Host(stage.env(private_key=None) | entry["env"], command=[entry["command"]]) as host:
        assert host.call("x402_fetch", url=SELLER)["reason"] == "frozen"
        assert host.call("x402_spend")["room"]["dailyUsd"] == 1.985
