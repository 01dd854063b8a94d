"""The free calls on a watch, with the secret and the cursors that are stored for it."""

import warnings
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from sqlite3 import Connection
from typing import Any

from x402_trust.base.records import Result
from x402_trust.service.connection import Service
from x402_trust.service.decoding import failed
from x402_trust.service.request import build, invalid
from x402_trust.store import watches
from x402_trust.store.database import Database, StoreError
from x402_trust_api import models
from x402_trust_api.operations import OPERATIONS, Operation


class Watching:
    def __init__(self, api_base: str, service: Service, database: Database) -> None:
        self._api_base = api_base
        self._service = service
        self._database = database

    async def call(self, operation: Operation, arguments: Mapping[str, Any]) -> Result[Any]:
        arguments = await self._completed(operation, arguments)
        result = await self._service.ask(build(operation, arguments, self._api_base))
        if emptied := [name for name, value in arguments.items() if value == []]:
            warning = f"An empty list cleared {' and '.join(emptied)}. To keep a list as it is, omit it."
            result = replace(result, warnings=(*result.warnings, warning))
        try:
            await self._database.write(self._record, operation, arguments, result)
        except StoreError as error:
            return replace(result, warnings=(*result.warnings, f"The watch's record was not updated. {error}"))
        return result

    async def new_events(self, arguments: Mapping[str, Any]) -> AsyncGenerator[models.WatchEvent]:
        """Page after page. A page counts as read once all of it has been taken, so a crash loses no event."""
        operation = OPERATIONS[watches.EVENTS]
        while True:
            poll = await self._completed(operation, {**arguments, "new_only": True})
            result: Result[models.WatchEvents] = await self._service.ask(build(operation, poll, self._api_base))
            if failed(result.verification):
                # An event has no place for the mark that a result would carry.
                warnings.warn(" ".join(result.warnings), RuntimeWarning, stacklevel=2)
            events = [*(result.data.events or ()), *(result.data.watch_events or ())]
            for event in sorted(events, key=lambda event: event.ts or 0):
                yield event
            moved = await self._database.write(self._record, operation, poll, result)
            if not (events and moved):
                return

    async def _completed(self, operation: Operation, arguments: Mapping[str, Any]) -> dict[str, Any]:
        wanted = ["secret", *(watches.CURSORS if arguments.get("new_only") else ())]
        if all(name in arguments for name in wanted):
            return dict(arguments)
        stored = await self._database.read(watches.recall, self._api_base, arguments["watch_id"])
        if "secret" not in {**stored, **arguments}:
            raise invalid(operation, "secret is needed, as none is stored for this watch_id (see x402_watch_list)")
        return {**{name: stored[name] for name in wanted if name in stored}, **arguments}

    def _record(self, db: Connection, operation: Operation, arguments: Mapping[str, Any], result: Result[Any]) -> bool:
        watches.record(db, self._api_base, operation.name, arguments, result.raw)
        return operation.name == watches.EVENTS and watches.advance(db, self._api_base, arguments, result.raw)
