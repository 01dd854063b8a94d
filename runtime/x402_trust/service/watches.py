"""Makes the free calls on a watch, using the secret and the cursors that are stored for it."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from x402_trust.base.text import plain
from x402_trust.payment.ledger import StoreError
from x402_trust.records.calls import Result
from x402_trust.service.connection import Connection
from x402_trust.service.decoding import failed
from x402_trust.service.request import build, invalid
from x402_trust.store import watches
from x402_trust.store.database import Database, Transaction
from x402_trust.store.watches import WatchRecord
from x402_trust.verification.subject import endpoint_of
from x402_trust_api import models
from x402_trust_api.operations import OPERATIONS, Operation

_EVENTS = OPERATIONS[watches.EVENTS]


class Page(NamedTuple):
    events: list[models.WatchEvent]
    poll: dict[str, Any]
    result: Result[models.WatchEvents]


class Watches:
    def __init__(self, api_base: str, agent: str | None, connection: Connection, database: Database) -> None:
        self._api_base = api_base
        self._agent = agent
        self._connection = connection
        self._database = database

    async def call(self, operation: Operation, arguments: Mapping[str, Any]) -> Result[Any]:
        arguments = await self._completed(operation, arguments)
        result = await self._connection.ask(build(operation, arguments, self._api_base))
        if emptied := [name for name, value in arguments.items() if value == []]:
            warning = f"An empty list cleared {' and '.join(emptied)}. To keep a list as it is, omit it."
            result = replace(result, warnings=(*result.warnings, warning))
        try:
            await self._database.write(self._record, operation, arguments, result)
        except StoreError as error:
            return replace(result, warnings=(*result.warnings, f"The watch's record was not updated. {error}"))
        return result

    async def listing(self) -> list[WatchRecord]:
        return await self._database.read(watches.listing, self._api_base, self._agent)

    async def check_own(self, operation: Operation, watch_id: str) -> None:
        """Refuse a watch that is not this agent's own. A renewal needs no secret, so nothing else would stop it."""
        if self._agent is None:
            return
        if await self._database.read(watches.is_anothers, self._api_base, self._agent, watch_id):
            raise invalid(operation, {"watch_id": " is not one of this agent's watches"})

    async def naming_others(self, endpoint: str, created: Result[models.Watch]) -> Result[models.Watch]:
        """The result for a new watch, with a warning added if its endpoint already had an active watch."""
        with suppress(StoreError):
            for other in reversed(await self.listing()):
                same = endpoint_of(other.endpoint) == endpoint_of(endpoint)
                if same and other.status == "active" and other.watch_id != created.data.watch_id:
                    warning = f"This endpoint already has a live watch, {plain(other.watch_id, 80)}. Now it has two."
                    return replace(created, warnings=(*created.warnings, warning))
        return created

    async def unread_page(self, arguments: Mapping[str, Any]) -> Page:
        poll = await self._completed(_EVENTS, {**arguments, "new_only": True})
        result = await self._connection.ask(build(_EVENTS, poll, self._api_base))
        if failed(result.verification):
            # The caller gets bare events, which cannot say that they are unverified as a result can. So we issue a
            # Python warning.
            warnings.warn(" ".join(result.warnings), RuntimeWarning, stacklevel=2)
        events = [*(result.data.events or ()), *(result.data.watch_events or ())]
        return Page(sorted(events, key=lambda event: event.ts or 0), poll, result)

    async def mark_read(self, page: Page) -> bool:
        """Move the stored cursors past this page, and return whether more pages may follow.

        Call this only after the caller has taken every event of the page, so that a crash loses no event.
        """
        return await self._database.write(self._record, _EVENTS, page.poll, page.result) and bool(page.events)

    async def _completed(self, operation: Operation, arguments: Mapping[str, Any]) -> dict[str, Any]:
        wanted = ["secret", *(watches.CURSORS if arguments.get("new_only") else ())]
        if all(name in arguments for name in wanted):
            return dict(arguments)
        stored = await self._database.read(watches.recall, self._api_base, self._agent, arguments["watch_id"])
        if "secret" not in {**stored, **arguments}:
            raise invalid(operation, {"secret": " is needed, as none is stored for this watch"})
        return {**{name: stored[name] for name in wanted if name in stored}, **arguments}

    def _record(self, db: Transaction, operation: Operation, arguments: Mapping[str, Any], result: Result[Any]) -> bool:
        watches.record(db, self._api_base, self._agent, operation.name, arguments, result.raw)
        return operation.name == watches.EVENTS and watches.advance(
            db, self._api_base, self._agent, arguments, result.raw
        )
