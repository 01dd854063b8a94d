"""A local chain with Base's id, and our stand-in token at USDC's address."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import vyper
from eth_account import Account
from web3 import Web3
from x402.mechanisms.evm import FacilitatorWeb3Signer

from tests.support.needs import ROOT
from tests.support.stage import wait_for
from x402_trust.base.chains import BASE


def compile_token():
    source = Path(__file__).with_name("token.vy").read_text()
    return vyper.compile_code(source, output_formats=["abi", "bytecode_runtime"])


@contextmanager
def anvil(log):
    """Yields the URL of a new, empty chain."""
    # The binary itself: the package's launcher would stand between us and the process that we must stop.
    binary = next(ROOT.glob(".tools/anvil/node_modules/@foundry-rs/anvil-*/bin/anvil"), None)
    if binary is None:
        pytest.fail("anvil is not installed: run `make test-chain`")
    command = [binary, "--host", "127.0.0.1", "--port", "0", "--chain-id", str(BASE.id), "--accounts", "1"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"Listening on (\S+)\n", log.read_text())

        try:
            yield f"http://{wait_for(listening)[1]}"
        finally:
            process.kill()


class Chain:
    """The chain as the tests see it, through web3 and never through the code under test."""

    def __init__(self, url, token):
        self.url = url
        self._web3 = Web3(Web3.HTTPProvider(url))
        (self._anyone,) = self._web3.eth.accounts
        self._command("anvil_setCode", BASE.usdc, token["bytecode_runtime"])
        self._token = self._web3.eth.contract(BASE.usdc, abi=token["abi"])

    def _command(self, method, *params):
        self._web3.manager.request_blocking(method, params)

    def _send(self, call, sender=None):
        receipt = self._web3.eth.wait_for_transaction_receipt(call.transact({"from": sender or self._anyone}))
        assert receipt.status == 1
        return receipt.transactionHash.to_0x_hex()

    def set_eth(self, address, wei):
        self._command("anvil_setBalance", address, hex(wei))

    def eth(self, address):
        return self._web3.eth.get_balance(address)

    def transfer(self, sender, receiver, units):
        """What a wallet app does for someone who has the sender's key. Returns the transaction's hash."""
        had = self.eth(sender)
        self.set_eth(sender, 10**18)
        self._command("anvil_impersonateAccount", sender)
        transaction = self._send(self._token.functions.transfer(receiver, units), sender)
        self.set_eth(sender, had)
        return transaction

    def mine(self, blocks):
        """Add empty blocks, in which no time passes."""
        self._command("anvil_mine", hex(blocks), "0x0")

    def facilitator_wallet(self):
        account = Account.create()
        self.set_eth(account.address, 10**18)
        return FacilitatorWeb3Signer(account.key.hex(), self.url)

    def mint(self, address, units):
        self._send(self._token.functions.mint(address, units))

    def redeem(self, payment):
        """What anyone who has seen a payment can do with it."""
        terms, signature = payment["payload"]["authorization"], Web3.to_bytes(hexstr=payment["payload"]["signature"])
        parties = [Web3.to_checksum_address(terms[name]) for name in ("from", "to")]
        numbers = [int(terms[name]) for name in ("value", "validAfter", "validBefore")]
        v, r, s = signature[64], signature[:32], signature[32:64]
        self._send(self._token.functions.transferWithAuthorization(*parties, *numbers, terms["nonce"], v, r, s))

    def mine_at(self, timestamp):
        self._command("evm_setNextBlockTimestamp", timestamp)
        self._command("evm_mine")

    def balance(self, address):
        return self._token.functions.balanceOf(Web3.to_checksum_address(address)).call()

    def is_used(self, payer, nonce):
        return self._token.functions.authorizationState(Web3.to_checksum_address(payer), nonce).call()

    def transactions(self):
        """The hash of every transfer but the mints, oldest first."""
        events = self._token.events.Transfer.get_logs(from_block=0)
        return [event.transactionHash.to_0x_hex() for event in events if int(next(iter(event.args.values())), 16)]
