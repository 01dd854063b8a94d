"""Every call to the trust service goes through here. Its arguments are validated, and then it is sent or bought."""

from collections.abc import Mapping
from typing import Any

from x402_trust.caps.call import CallCap
from x402_trust.caps.cap import Jobs
from x402_trust.http.transport import Transport
from x402_trust.payment.order import Order
from x402_trust.payment.payer import Payer
from x402_trust.records.calls import Result
from x402_trust.service.connection import Connection
from x402_trust.service.decoding import Decoder
from x402_trust.service.purchase import Purchase
from x402_trust.service.request import Request, build, validate
from x402_trust.service.saved import SavedAnswers
from x402_trust.service.watches import Watches
from x402_trust.settings import Settings
from x402_trust.store import watches
from x402_trust.store.database import Database
from x402_trust.store.saving import Saver
from x402_trust_api.operations import OPERATIONS, Operation


class TrustService:
    """The service as one agent uses it, or the wallet's owner if `agent` is None."""

    def __init__(
        self,
        settings: Settings,
        agent: str | None,
        jobs: Jobs,
        transport: Transport,
        database: Database,
        saver: Saver,
        payer: Payer,
        decoder: Decoder,
    ) -> None:
        self.settings = settings
        self.agent = agent
        self.jobs = jobs
        self.sandbox = decoder.sandbox
        self.database = database
        self.payer = payer
        self.decoder = decoder
        self.connection = Connection(settings, transport, decoder)
        self.saved = SavedAnswers(settings.api_base, agent, database, saver, decoder)
        self.watches = Watches(settings.api_base, agent, self.connection, database)

    def now_ms(self) -> int:
        return int(self.database.time() * 1000)

    def request_for(self, operation: Operation, valid: Mapping[str, Any]) -> Request:
        return build(operation, valid, self.settings.api_base, self.agent, self.jobs)

    async def call(
        self, tool: str, arguments: Mapping[str, object], cap: CallCap | None = None, needed_for: Order | None = None
    ) -> Result[Any]:
        """Run one of the service's tools.

        Requests that are part of one larger call share its `cap`. `needed_for` is the purchase that a report is for.
        """
        operation = OPERATIONS[tool]
        valid = validate(operation, arguments)
        if tool in watches.TOOLS and not operation.spends:
            return await self.watches.call(operation, valid)
        if tool == watches.RENEW:
            await self.watches.check_own(operation, valid["watch_id"])
        request = self.request_for(operation, valid)
        if not operation.spends:
            return await self.connection.ask(request)
        purchase = Purchase(
            request, self.settings, self.payer, self.connection, self.decoder, self.saved, self.database, needed_for
        )
        result = await purchase.make(cap or CallCap(self.payer.limits.per_call))
        return await self.watches.naming_others(valid["endpoint"], result) if tool == watches.CREATE else result
