"""Sends requests to the service, and runs a free call from its request to its verified result."""

from collections.abc import Mapping
from typing import Any

from x402_trust.errors import ServiceError
from x402_trust.http.reply import Reply
from x402_trust.http.status import service_error
from x402_trust.http.transport import Transport
from x402_trust.records.calls import Result
from x402_trust.service.decoding import Decoder
from x402_trust.service.request import Request
from x402_trust.settings import Settings


class Connection:
    def __init__(self, settings: Settings, transport: Transport, decoder: Decoder) -> None:
        self._seconds = settings.timeout_ms / 1000
        self._transport = transport
        self._decoder = decoder

    async def send(self, request: Request, headers: Mapping[str, str] | None = None) -> Reply:
        return await self._transport.send(
            request.route.method,
            request.url,
            body=request.body,
            headers={**request.headers, **(headers or {})},
            seconds=self._seconds * request.operation.timeout_factor,
        )

    async def ask(self, request: Request) -> Result[Any]:
        """Make a free call. This never pays, even if the service asks for a payment."""
        reply = await self.send(request)
        if reply.status == 402:
            raise ServiceError(
                "unexpected_quote",
                f"The service asked for payment for {request.operation.name}, which is listed as free.",
                "Nothing was signed. If its price has changed, upgrade x402-trust.",
                status=402,
            )
        if not reply.ok:
            raise service_error(reply, request.secrets)
        content = b"{}" if reply.status == 204 else reply.body
        return await self._decoder.open(request.operation, request.question, content)
