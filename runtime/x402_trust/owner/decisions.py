"""The record of what the gate decided and why, including the purchases that it refused."""

from typing import Any

from x402_trust.core import Core
from x402_trust.errors import ArgumentError
from x402_trust.store import statements

_DEFAULT_LIMIT = 25


async def listing(core: Core, offset: int | None, limit: int | None) -> list[dict[str, Any]]:
    offset, limit = offset or 0, limit or _DEFAULT_LIMIT
    if not (0 <= offset < 2**53 and 0 <= limit < 2**53):
        raise ArgumentError("invalid_arguments", "--limit or --offset is out of range.", "Give a number from 0 up.")
    scope = statements.Filter(core.payer.wallet or None, core.agent)
    return await core.database.read(statements.decisions, scope, offset, limit)
