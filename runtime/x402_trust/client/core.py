"""The parts of a client, put together. Building them touches neither the network nor the disk."""

from collections.abc import Callable, Mapping

import httpx

from x402_trust.http.transport import Transport
from x402_trust.payment.payer import Payer
from x402_trust.payment.rpc import Rpc
from x402_trust.payment.wallet import Signer, Wallet
from x402_trust.service.pipeline import Pipeline
from x402_trust.settings import Settings
from x402_trust.store.database import Database
from x402_trust.store.ledger import SqlLedger
from x402_trust.verification.keys import KeyRing


class Core:
    def __init__(
        self,
        settings: Settings,
        signer: Signer | None = None,
        *,
        network: httpx.AsyncBaseTransport | None = None,
        pinned_keys: Mapping[str, bytes] | None = None,
        clean_up: Callable[[], object] = lambda: None,
    ) -> None:
        """The keywords are the sandbox's. They replace the real network and the shipped keys."""
        self.settings = settings
        self.sandbox = network is not None
        self.transport = Transport(network)
        self.database = Database(settings._state_path)
        ledger = SqlLedger(self.database, settings.api_base)
        self.payer = Payer(settings, Wallet.of(settings, signer), ledger, Rpc(settings, self.transport))
        keys = KeyRing(settings, self.transport, pinned_keys)
        self.service = Pipeline(settings, self.transport, self.database, self.payer, keys, sandbox=self.sandbox)
        self.clean_up = clean_up

    @classmethod
    def in_sandbox(cls, settings: Settings) -> "Core":
        from x402_trust.sandbox.wiring import Sandbox

        sandbox = Sandbox(settings)
        return cls(sandbox.settings, network=sandbox, pinned_keys=sandbox.keys, clean_up=sandbox.clean_up)

    async def aclose(self) -> None:
        """Payments in flight finish and are saved first."""
        await self.payer.drain()
        await self.transport.aclose()
        await self.database.aclose()
        self.clean_up()
