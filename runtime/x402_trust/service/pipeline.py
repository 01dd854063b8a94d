"""The one way that every call takes, whichever face it came through: validate, then ask or buy."""

from collections.abc import Mapping
from typing import Any

import httpx

from x402_trust.base.records import Result
from x402_trust.http.transport import Transport
from x402_trust.payment.payer import Payer
from x402_trust.payment.policy import Budget
from x402_trust.payment.rpc import Rpc
from x402_trust.payment.wallet import Signer, Wallet
from x402_trust.service.connection import Service
from x402_trust.service.decoding import Inspector
from x402_trust.service.purchase import Buyer
from x402_trust.service.request import build, validate
from x402_trust.service.saved import Archive
from x402_trust.service.watches import Watching
from x402_trust.settings import Settings
from x402_trust.store import watches
from x402_trust.store.database import Database
from x402_trust.verification.keys import KeyRing
from x402_trust_api.operations import OPERATIONS


class Pipeline:
    """Building one touches neither the network nor the disk."""

    def __init__(
        self,
        settings: Settings,
        signer: Signer | None = None,
        *,
        network: httpx.AsyncBaseTransport | None = None,
        pinned_keys: Mapping[str, bytes] | None = None,
    ) -> None:
        """`network` and `pinned_keys` are the sandbox's. They replace the real network and the shipped keys."""
        self.settings = settings
        self.sandbox = network is not None
        self.transport = Transport(network)
        self.database = Database(settings._state_path)
        self.rpc = Rpc(settings, self.transport)
        self.payer = Payer(settings, Wallet.of(settings, signer), self.database, self.rpc)
        keys = KeyRing(settings, self.transport, pinned_keys)
        self.inspector = Inspector(keys, warn_only=settings.verify == "warn", sandbox=self.sandbox)
        self.service = Service(settings, self.transport, self.inspector)
        self.archive = Archive(settings.api_base, self.database, self.inspector)
        self.watching = Watching(settings.api_base, self.service, self.database)
        self._buyer = Buyer(settings, self.service, self.payer, self.database, self.inspector, self.archive)

    async def call(self, tool: str, arguments: Mapping[str, object], budget: Budget | None = None) -> Result[Any]:
        """Run one of the service's tools. Requests that are part of one larger call share its `budget`."""
        operation = OPERATIONS[tool]
        valid = validate(operation, arguments)
        if tool in watches.TOOLS and not operation.spends:
            return await self.watching.call(operation, valid)
        request = build(operation, valid, self.settings.api_base)
        if not operation.spends:
            return await self.service.ask(request)
        return await self._buyer.buy(request, budget or Budget(self.settings._limits.per_call))

    async def aclose(self) -> None:
        """Payments in flight finish and are saved first."""
        await self._buyer.drain()
        await self.transport.aclose()
        await self.database.aclose()
