"""Solana for the tests: LiteSVM, with the real token and memo programs, behind a small JSON-RPC node of our own.

LiteSVM runs transactions and has no blocks. So this node counts slots, lets a blockhash expire after 150 of them, keeps
each account's history, and refuses a message that has landed before, as the chain does. The USDC is a mint that we
write into Circle's address.
"""

import base64
import hashlib
import struct
import threading
import time

from solders.account import Account
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.message import MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.token import ID as TOKEN_PROGRAM
from solders.token.associated import get_associated_token_address
from solders.token.state import Mint, TokenAccount, TokenAccountState
from solders.transaction import VersionedTransaction
from solders.transaction_metadata import FailedTransactionMetadata
from x402.mechanisms.svm.constants import USDC_MAINNET_ADDRESS

from tests.support.stage import Loopback
from x402_trust.sandbox.service import Response

USDC = Pubkey.from_string(USDC_MAINNET_ADDRESS)
_LIFETIME = 150
_UNTIL_FINAL = 32
# Slots run ahead of block heights, as they do on the real chain.
_SKIPPED = 1000


class Node(Loopback):
    """Time stands still here, except that each transaction takes a slot, and `pass_blocks` lets more pass."""

    def __init__(self, delay=0):
        self._svm = LiteSVM().with_blockhash_check(False)
        self._lock, self._delay = threading.Lock(), delay
        self._blockhashes, self._messages = {}, set()
        self.slot = 10_000
        # By id, oldest first. Remove one to make the node forget it.
        self.landed = {}
        self.fee_payer = Keypair()
        self._svm.airdrop(self.fee_payer.pubkey(), 10**10)
        self._authority = Keypair()
        self._svm.airdrop(self._authority.pubkey(), 10**10)
        self._create(USDC, Mint(self._authority.pubkey(), 0, 6, True, None))
        super().__init__(self._respond)

    def open_account(self, wallet):
        owner = Pubkey.from_string(wallet)
        self._create(
            _account_of(wallet), TokenAccount(USDC, owner, 0, None, TokenAccountState.Initialized, None, 0, None)
        )

    def close_account(self, wallet):
        self._svm.set_account(_account_of(wallet), Account(0, b"", Pubkey.default()))

    def mint(self, wallet, units):
        """Give USDC, and no SOL, by a transaction that shows in the wallet's history."""
        authority = self._authority.pubkey()
        accounts = [AccountMeta(USDC, False, True), AccountMeta(_account_of(wallet), False, True)]
        mint_to = Instruction(
            TOKEN_PROGRAM, struct.pack("<BQ", 7, units), [*accounts, AccountMeta(authority, True, False)]
        )
        message = MessageV0.try_compile(authority, [mint_to], [], Hash.from_string(self.blockhash()))
        assert self.land(VersionedTransaction(message, [self._authority]))

    def balance(self, wallet):
        return TokenAccount.from_bytes(self._svm.get_account(_account_of(wallet)).data).amount

    def lamports(self, wallet):
        return self._svm.get_balance(Pubkey.from_string(wallet)) or 0

    def pass_blocks(self, count):
        self.slot += count

    def with_fee_payer(self, encoded):
        """A buyer's transaction, signed by the fee payer too. The seller's side can send that whenever it likes."""
        given = VersionedTransaction.from_bytes(base64.b64decode(encoded))
        signature = self.fee_payer.sign_message(to_bytes_versioned(given.message))
        return VersionedTransaction.populate(given.message, [signature, *given.signatures[1:]])

    def land(self, transaction):
        """Whether the transaction has landed and succeeded."""
        if self._refusal(transaction):
            return False
        self._messages.add(bytes(transaction.message))
        self.slot += 1
        keys = transaction.message.account_keys
        before = self._token_balances(keys)
        failed = isinstance(self._svm.send_transaction(transaction), FailedTransactionMetadata)
        error = {"InstructionError": [2, {"Custom": 1}]} if failed else None
        meta = {"err": error, "preTokenBalances": before, "postTokenBalances": self._token_balances(keys)}
        encoded = [base64.b64encode(bytes(transaction)).decode(), "base64"]
        found = {"slot": self.slot, "transaction": encoded, "meta": meta, "keys": list(map(str, keys))}
        self.landed[str(transaction.signatures[0])] = found
        return not failed

    def _create(self, address, state):
        data = bytes(state)
        rent = self._svm.minimum_balance_for_rent_exemption(len(data))
        self._svm.set_account(address, Account(rent, data, TOKEN_PROGRAM))

    def blockhash(self):
        value = str(Hash(hashlib.sha256(str(self.slot).encode()).digest()))
        self._blockhashes[value] = self.slot
        return value

    def _refusal(self, transaction):
        if self._blockhashes.get(str(transaction.message.recent_blockhash), 0) + _LIFETIME <= self.slot:
            return "BlockhashNotFound"
        return "AlreadyProcessed" if bytes(transaction.message) in self._messages else None

    def _token_balances(self, keys):
        accounts = {index: self._svm.get_account(key) for index, key in enumerate(keys)}
        tokens = {n: TokenAccount.from_bytes(a.data) for n, a in accounts.items() if a and len(a.data) == 165}
        return [
            {"accountIndex": n, "mint": str(t.mint), "owner": str(t.owner), "uiTokenAmount": {"amount": str(t.amount)}}
            for n, t in tokens.items()
        ]

    def _respond(self, seen):
        time.sleep(self._delay)
        with self._lock:
            result = self._answer(seen.json["method"], *seen.json.get("params") or [None])
        return Response(200, {"jsonrpc": "2.0", "id": seen.json["id"], "result": result})

    def _answer(self, method, first, *_):
        match method:
            case "getGenesisHash":
                return "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
            case "getEpochInfo":
                return {"absoluteSlot": self.slot - _UNTIL_FINAL, "blockHeight": self.slot - _UNTIL_FINAL - _SKIPPED}
            case "sendTransaction":
                self.land(transaction := VersionedTransaction.from_bytes(base64.b64decode(first)))
                return str(transaction.signatures[0])
            case "getSignaturesForAddress":
                own = [{"signature": name, "slot": t["slot"]} for name, t in self.landed.items() if first in t["keys"]]
                return own[::-1]
            case "getTransaction":
                return self.landed.get(first)
        return {"context": {"slot": self.slot}, "value": self._value(method, first)}

    def _value(self, method, first):
        match method:
            case "getLatestBlockhash":
                return {"blockhash": self.blockhash(), "lastValidBlockHeight": self.slot - _SKIPPED + _LIFETIME}
            case "getAccountInfo":
                account = self._svm.get_account(Pubkey.from_string(first))
                return account and {
                    "data": [base64.b64encode(account.data).decode(), "base64"],
                    "owner": str(account.owner),
                    "lamports": account.lamports,
                    "executable": False,
                    "rentEpoch": 2**64 - 1,
                }
            case "simulateTransaction":
                transaction = VersionedTransaction.from_bytes(base64.b64decode(first))
                failed = isinstance(self._svm.simulate_transaction(transaction), FailedTransactionMetadata)
                return {
                    "err": self._refusal(transaction) or ({"InstructionError": [2, "GenericError"]} if failed else None)
                }
            case "getSignatureStatuses":
                confirmed = {"confirmations": 1, "confirmationStatus": "confirmed", "status": {"Ok": None}}
                found = map(self.landed.get, first)
                return [each and confirmed | {"slot": each["slot"], "err": each["meta"]["err"]} for each in found]
        raise AssertionError(f"The node does not know {method}.")


def _account_of(wallet):
    return get_associated_token_address(Pubkey.from_string(wallet), USDC)
