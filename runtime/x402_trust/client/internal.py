"""The client as our own server and command line use it. What it adds to `AsyncClient` is not public."""

from collections.abc import Mapping
from typing import Any

from x402_trust.base.records import Result
from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.doctor import Finding, examine
from x402_trust.service.request import Request, build, validate
from x402_trust_api.operations import Operation


class InternalClient(AsyncClient):
    async def call(self, operation: Operation, arguments: dict[str, object]) -> Result[Any]:
        return await self._call(operation.name, arguments)

    def request_for(self, operation: Operation, arguments: Mapping[str, object]) -> Request:
        return build(operation, validate(operation, arguments), self.settings.api_base)

    async def examine(self) -> list[Finding]:
        return await self._engine.run(examine)

    async def keep(self, request: Request, result: Result[Any]) -> int | None:
        """Save a free answer, so that it can be read in parts."""
        return await self._engine.run(lambda core: core.service.saved.keep(request, result))

    async def read_on(self, answer_id: int, previous: Result[Any] | None) -> Result[Any]:
        """As `saved`. If `previous` has the very same bytes, they are not verified again."""
        return await self._engine.run(lambda core: core.service.saved.open(answer_id, previous))
