"""The same world, with sellers that are paid on the sandbox's Solana. The service is still paid on Base."""

import base64
import hashlib
import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from nacl.signing import SigningKey
from solders.transaction import VersionedTransaction

from tests.proof.world import RPC_HOST, World
from x402_trust.base import solana
from x402_trust.files import write_private
from x402_trust.methods.solana.transaction import Transfer
from x402_trust.sandbox.solana import LIFETIME_BLOCKS, SolanaChain

_KEY = bytes(range(32)) + bytes(SigningKey(bytes(range(32))).verify_key)
_RPC_PATH = "/solana"
# Each transaction that has been sent, by its reference. Whoever has seen one can make it land.
_seen = {}


class SolanaWorld(World):
    def __init__(self, loop, wallet, balance):
        super().__init__(loop, wallet, balance)
        market, self.payer = self.service.market, solana.address_of(_KEY)
        market.solana = self.chain = _Chain(self)
        self.chain.fund(self.payer, balance)
        for stall in market.stalls:
            stall.endpoint = replace(stall.endpoint, on_solana=True)

    @staticmethod
    def settings():
        path = Path(_directory().name, "solana.json")
        return {"solana_key_file": path, "solana_rpc_url": f"https://{RPC_HOST}{_RPC_PATH}"}

    def can_redeem(self, terms):
        if terms.network != solana.NETWORK:
            return super().can_redeem(terms)
        last_height = int(terms.reference.split("-")[1])
        return terms.reference not in self.books.used_at and self.chain.slot() <= last_height

    def redeem(self, terms):
        if terms.network != solana.NETWORK:
            super().redeem(terms)
        elif self.can_redeem(terms) and self.chain.balance(self.payer) >= terms.amount:
            transaction = _seen[terms.reference]
            self.chain.settle(Transfer.proven_by(transaction, terms.pay_to), transaction)

    def serve(self, request, lag=0):
        if (request.url.host, request.url.path) == (RPC_HOST, _RPC_PATH):
            return 200, {}, json.dumps(self.chain.rpc(json.loads(request.content), lag)).encode()
        return super().serve(request, lag)


def reference_of(encoded):
    """The reference of a transaction, worked out from its bytes. The sandbox's blockhash is its block's number."""
    transaction = base64.b64decode(encoded)
    message = VersionedTransaction.from_bytes(transaction).message
    slot, digest = int.from_bytes(bytes(message.recent_blockhash)), hashlib.sha256(b"\x80" + bytes(message))
    _seen[reference := f"{slot}-{slot + LIFETIME_BLOCKS}-{digest.hexdigest()[:32]}"] = transaction
    return reference


class _Chain(SolanaChain):
    """It keeps its state in the world's books, which outlive a crash of the buyer."""

    def __init__(self, world):
        self._world = world
        super().__init__()

    @property
    def changes(self):
        return self._world.books.on_solana

    @changes.setter
    def changes(self, changes):
        self._world.books.on_solana = changes

    def now(self):
        return self._world.true_time()

    def settle(self, transfer, transaction):
        self._world.books.used_at[reference_of(base64.b64encode(transaction))] = int(self.now())
        return super().settle(transfer, transaction)


@cache
def _directory():
    directory = tempfile.TemporaryDirectory()
    write_private(Path(directory.name, "solana.json"), json.dumps(list(_KEY)).encode())
    return directory
