"""Puts the parts of a client together. Apart from loading a signer, this uses neither the network nor the disk."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING

import httpx

from x402_trust.caps.cap import JobLimit, Jobs
from x402_trust.gate.sellers import SellerGate, Turns
from x402_trust.http.transport import Transport
from x402_trust.methods import registry
from x402_trust.methods.evm.named_signer import open_wallet
from x402_trust.methods.evm.rpc import Rpc
from x402_trust.methods.evm.wallet import Signer
from x402_trust.payment.payer import Payer
from x402_trust.sellers.buyer import Buyer
from x402_trust.service.calls import TrustService
from x402_trust.service.decoding import Decoder
from x402_trust.settings import Settings
from x402_trust.store import audit
from x402_trust.store.copying import open_database, place_of
from x402_trust.store.ledger import SqlLedger
from x402_trust.store.saving import Saver
from x402_trust.verification.keys import KeyRing

if TYPE_CHECKING:
    from x402_trust.sandbox.service import SandboxService


class Core:
    """Everything that one client works with in one process: its connections, its database, its payer and its gate."""

    def __init__(
        self,
        settings: Settings,
        signer: Signer | None = None,
        *,
        operator: str | None = None,
        network: httpx.AsyncBaseTransport | None = None,
        pinned_keys: Mapping[str, bytes] | None = None,
        clean_up: Callable[[], object] = lambda: None,
    ) -> None:
        """`operator` is the name under which the audit records the owner's changes.

        Only the sandbox passes the other keyword arguments. They replace the network and the service's signing keys.
        """
        self._operator = operator
        settings, self.wallet = open_wallet(settings, signer)
        self.settings = settings
        self.sandbox = network is not None
        self.transport = Transport(network, settings.timeout_ms / 1000)
        self.database = open_database(place_of(settings))
        self.saver = Saver(self.database, settings.api_base, settings.max_store_bytes)
        ledger = SqlLedger(self.database, self.saver)
        self.rpc = Rpc(settings, self.transport)
        parts = registry.Parts(settings, self.wallet, self.rpc, self.transport)
        self.payer = Payer(settings, [build(parts) for build in registry.METHODS], ledger)
        signing_keys = KeyRing(settings, self.transport, pinned_keys)
        self._decoder = Decoder(signing_keys, warn_only=settings.verify == "warn", sandbox=self.sandbox)
        self._turns = Turns()
        self.clean_up = clean_up
        self._act_as(settings._agent, Jobs(None, settings._job and JobLimit(settings._agent, *settings._job)))

    def acting_as(self, agent: str) -> "Core":
        """Return a copy that acts as this agent. It shares the wallet, the ledger and the connections."""
        core = copy(self)
        core._act_as(agent, self.jobs)
        return core

    def operated_by(self, operator: str) -> "Core":
        """Return a copy that acts as the owner, and whose changes the audit records under this name."""
        core = copy(self)
        core._operator = operator
        core._act_as(None, Jobs())
        return core

    def in_job(self, name: str, limit: int | None) -> "Core":
        """Return a copy whose payments also count for this job. They still count for the one that X402_JOB names."""
        core, job, outer = copy(self), JobLimit(self.agent, name, limit), self.jobs.of_the_process
        if outer and outer.key == job.key:
            lowest = min((each for each in (outer.limit, limit) if each is not None), default=None)
            jobs = Jobs(None, outer._replace(limit=lowest, may_open=outer.limit is not None))
        else:
            jobs = Jobs(job, outer)
        core._act_as(self.agent, jobs)
        return core

    async def open_jobs(self) -> None:
        await self.payer.open_jobs(self.jobs)

    @property
    def actor(self) -> str:
        return self._operator or audit.who(self.agent)

    def _act_as(self, agent: str | None, jobs: Jobs) -> None:
        self.agent, self.jobs = agent, jobs
        self.service = TrustService(
            self.settings, agent, jobs, self.transport, self.database, self.saver, self.payer, self._decoder
        )
        self.buyer = Buyer(self.service, self.transport, SellerGate(self.service, self._turns), self.wallet)

    @classmethod
    def in_sandbox(cls, settings: Settings, service: "SandboxService | None" = None) -> "Core":
        from x402_trust.sandbox.wiring import Sandbox

        sandbox = Sandbox(settings, service)
        return cls(sandbox.settings, network=sandbox, pinned_keys=sandbox.keys, clean_up=sandbox.clean_up)

    async def drain(self) -> None:
        """Wait until every payment in progress has been saved. A stream without a stated end gets a deadline."""
        self.transport.wind_down()
        await self.payer.drain()

    async def aclose(self) -> None:
        """Close the connections and the database, after the payments in progress have finished and been saved."""
        await self.drain()
        await self.payer.unsaved.try_a_last_time()
        await self.transport.aclose()
        self.database.close()
        self.clean_up()
