"""The wallet on Solana in the owner's commands: making it, showing it, its receipts, and keeping its key secret."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solders.keypair import Keypair
from solders.pubkey import Pubkey

from tests.support.listener import Listener
from tests.support.stage import SHOP, Raw
from x402_trust import Settings
from x402_trust import settings as settings_module
from x402_trust.base import solana
from x402_trust.sandbox.service import SOLANA_RPC_PATH

pytestmark = pytest.mark.slow

OTHER = "9xQeWvG816bUx9EPjHmaT23yvVM2ZWbrrpZb9PusVFin"


@pytest.fixture
def wallet(stage):
    return stage.solana_wallet()


@pytest.fixture
def purchase(stage, internet, wallet):
    stage.seller(on_solana=True)
    with stage.buyer() as buyer:
        return buyer.fetch(SHOP).payment


@given(st.integers(0, 32), st.binary(min_size=32, max_size=32))
def test_base58_agrees_with_solders(zeros, rest):
    raw = (bytes(zeros) + rest)[:32]

    assert solana.base58(raw) == str(Pubkey(raw))
    assert solana.is_address(str(Pubkey(raw))) and solana.bytes_of(str(Pubkey(raw))) == raw


def test_wallet_new_writes_a_private_file_that_solanas_tools_read_and_never_overwrites_it(cli, tmp_path):
    path = tmp_path / "new.json"

    made, content = cli("wallet", "new", "--solana", "--file", path), path.read_text()
    again = cli("wallet", "new", "--solana", "--file", path)

    assert str(Keypair.from_json(content).pubkey()) in made.words
    assert f"export X402_SOLANA_KEY_FILE={path}" in made.out
    assert path.stat().st_mode & 0o777 == 0o600
    assert again.code and "X402_SOLANA_KEY_FILE" in again.err and path.read_text() == content


def test_the_file_of_wallet_new_turns_nothing_on_until_it_is_named(cli):
    assert cli("wallet", "new", "--solana", "--json").json["network"] == solana.NETWORK
    assert "otherWallets" not in cli("wallet", "show", "--json").json


def test_wallet_show_doctor_and_config_cover_it(stage, cli, wallet):
    shown, as_json = cli("wallet", "show"), cli("wallet", "show", "--json").json

    assert f"Wallet on Solana {wallet}" in shown.words and "Balance on Solana $1.00" in shown.words
    assert "spl-token transfer" in shown.words
    assert as_json["otherWallets"] == [{"address": wallet, "network": solana.NETWORK, "balanceUsd": 1}]
    assert f"{wallet} has $1.00 in USDC" in cli("doctor").words
    env = cli("config", "cursor").json["mcpServers"]["x402-trust"]["env"]
    assert env["X402_SOLANA_KEY_FILE"] == str(stage.solana_key_file)


def test_a_node_that_fails_gives_no_balance_and_fails_doctor(stage, cli, wallet):
    stage.on_rpc = lambda seen, serve: Raw(500) if seen.target == SOLANA_RPC_PATH else serve()
    shown, doctor = cli("wallet", "show"), cli("doctor")

    assert "Balance on Solana unknown" in shown.words and "X402_SOLANA_RPC_URL" in shown.err
    assert doctor.code and "X402_SOLANA_RPC_URL" in doctor.words


def test_reconcile_says_what_it_leaves_out(cli, purchase):
    (books,) = cli("reconcile", "--json").json["wallets"]

    assert books["totals"]["paymentsUsd"] == 0.005
    assert "Solana is left out" in cli("reconcile").words
    assert books["leftOut"][0].endswith("the ledger has 1 payment there, for $0.01.")


def test_a_low_balance_on_solana_is_an_alert_about_that_wallet(stage, internet, wallet):
    stage.seller(on_solana=True)
    stage.solana.fund(wallet, 20_000)
    with Listener() as listener:
        with stage.buyer(notify_url=listener.address) as buyer:
            buyer.fetch(SHOP)
        bodies = [seen.json["message"] for seen in listener.seen]

    assert [body for body in bodies if "in USDC" in body and wallet in body] == bodies != []


def flipped(transaction, place):
    raw = bytearray(base64.b64decode(transaction))
    raw[place] ^= 1
    return base64.b64encode(raw).decode()


def test_a_receipt_proves_the_transfer_offline_and_no_changed_one_does(stage, cli, purchase, tmp_path):
    path = tmp_path / "receipt.json"
    cli("receipt", purchase.id, "--output", path)
    receipt = json.loads(path.read_text())
    transaction = receipt["authorization"]["transaction"]

    def verify(**changes):
        both = {name: value for name, value in changes.items() if name != "transaction"}
        parts = {"authorization": receipt["authorization"] | changes, "payment": receipt["payment"] | both}
        path.write_text(json.dumps(receipt | parts))
        return cli("verify", path)

    assert f"{purchase.payer} signed $0.01 to {purchase.pay_to} on Solana" in verify().words
    changes = [{"amount": 1}, {"payTo": OTHER}, {"payTo": "0"}, {"payer": OTHER}, {"nonce": "1-2-" + "0" * 32}]
    changes += [{"transaction": each} for each in (flipped(transaction, 70), flipped(transaction, -9), "é", "AAAA")]
    assert ["did not sign" in verify(**change).err for change in changes] == [True] * len(changes)


@pytest.mark.parametrize("form", ["base58", "numbers", "numbers with spaces"])
def test_the_key_is_repeated_nowhere(stage, cli, wallet, form):
    numbers = json.loads(stage.solana_key_file.read_text())
    text = {"base58": str(Keypair.from_bytes(bytes(numbers))), "numbers": stage.solana_key_file.read_text()}
    key = text.get(form, json.dumps(numbers))

    runs = [cli("search", key), cli("wallet", "show", *key.split()), cli("doctor", solana_key_file=key)]
    runs += [cli("config", "cursor", solana_key_file=key), cli("config", "cursor", keys=key)]

    assert ["holds the wallet key" in run.err for run in runs[:2]] == [True, True]
    assert "looks like a key" in runs[2].words
    squeezed = ["".join((run.out + run.err).split()) for run in runs]
    assert not any("".join(key.split())[1:40] in shown for shown in squeezed)
    assert "solana" not in repr(stage.settings()).replace(str(stage.state_dir.parent), "")
    assert not any(key[1:40].encode() in seen.target.encode() + seen.body for seen in stage.seen)


@pytest.mark.parametrize(
    "change",
    [
        lambda n: n[:32],
        lambda n: [*n[:63], n[63] ^ 1],
        lambda n: [256, *n[1:]],
        lambda n: {"key": n},
        lambda n: "0x" + "11" * 32,
    ],
)
def test_a_file_that_is_no_solana_key_turns_auto_pay_off(stage, wallet, change):
    stage.solana_key_file.write_text(json.dumps(change(json.loads(stage.solana_key_file.read_text()))))

    (problem,) = stage.settings().problems

    assert problem.startswith("X402_SOLANA_KEY_FILE names a file that is not a Solana key.")


def test_so_does_a_file_that_others_can_read_or_a_missing_extra(stage, wallet, monkeypatch):
    stage.solana_key_file.chmod(0o644)
    assert "chmod 600" in stage.settings().problems[0]

    monkeypatch.setattr(settings_module, "find_spec", lambda _: None)
    assert "needs the extra `solana`" in stage.settings().problems[0]
    assert not Settings().problems


def test_the_sandbox_uses_neither_the_users_key_nor_the_users_node(stage, cli, wallet):
    bought = cli("--sandbox", "fetch", "https://tides.example.com/v1/table", "--json").json
    (shown,) = cli("--sandbox", "wallet", "show", "--json").json["otherWallets"]

    assert bought["payment"]["network"] == solana.NETWORK and shown["address"] != wallet
    assert stage.seen == []
