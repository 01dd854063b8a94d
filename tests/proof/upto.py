"""The same world, with sellers that are paid by usage. The service is still paid by EIP-3009."""

from contextlib import suppress
from dataclasses import replace

from tests.proof.world import World, WorldsToken
from x402_trust.methods.evm.permit2 import NONCE_BITMAP
from x402_trust.methods.upto.messages import CappedTransfer, Permit
from x402_trust.sandbox.chain import Rejected
from x402_trust.sandbox.permit2 import Capped


class _Token(WorldsToken):
    """It keeps its history and its allowances in the world's books, which outlive a crash of the buyer."""

    def __init__(self, world):
        super().__init__(world)
        world.books.of_the_token = (self.history, self.allowances)

    def restore(self):
        super().restore()
        self.history, self.allowances = self._world.books.of_the_token

    def settle(self, terms):
        transaction = super().settle(terms)
        self.history[-1] = self.history[-1]._replace(block=self.now())
        return transaction

    def rpc_at(self, call, lag):
        head, first = self.now() - lag, call["params"][0] if call["params"] else None
        known = [each for each in self.history if each.block <= head]
        if call["method"] == "eth_getLogs" and int(first["toBlock"], 16) > head:
            return {"error": {"message": "unknown block"}}
        if call["method"].startswith("eth_getTransaction") and all(each.transaction != first for each in known):
            return {"result": None}
        if call["method"] == "eth_call" and first["data"].startswith(NONCE_BITMAP):
            block = call["params"][1]
            if (asked := head if block == "latest" else int(block, 16)) > head:
                return {"error": {"message": "unknown block"}}
            used = [(each.terms.payer, each.terms.nonce) for each in known if each.block <= asked]
            return {"result": hex(self.allowances.read(first["data"], used))}
        return self.rpc(call) if len(call["params"]) == 1 else super().rpc_at(call, lag)


class UptoWorld(World):
    """A seller charges nothing, a part of its maximum or all of it. The time of the sale decides which."""

    shares = (0, 0.25, 0.75, 1)

    def __init__(self, loop, wallet, balance):
        super().__init__(loop, wallet, balance)
        for stall in self.service.market.stalls:
            stall.endpoint = replace(stall.endpoint, scheme="upto")
            stall.charge = lambda _, maximum=stall.endpoint.price: int(maximum * self._share())

    @staticmethod
    def settings():
        return {"fetch_schemes": "exact,upto"}

    def new_token(self):
        return _Token(self)

    def redeem(self, terms):
        """A seller that redeems late takes the whole maximum, and is lucky enough to hold the wallet's next permit."""
        if not terms.by_usage:
            return super().redeem(terms)
        transfer = CappedTransfer.of(terms)
        permit = Permit(transfer, self.token.allowances.next_permit[terms.payer])
        with suppress(Rejected):
            return self.token.charge(Capped(transfer, terms.payer, permit), terms.amount)

    def _share(self):
        return self.shares[int(self.loop.time() * 1_000_003) % len(self.shares)]


class UptoWorldThatCharges(UptoWorld):
    shares = (0.75,)
