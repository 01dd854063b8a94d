"""Stopping every new payment of a wallet or of one agent, and allowing payments again."""

import asyncio
import time
from typing import NamedTuple

from x402_trust.caps import check
from x402_trust.core import Core
from x402_trust.owner.coverage import (
    covered_wallet,
    require_the_bundles_wallet,
    require_the_owner,
    warnings_if_misplaced,
)
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry
from x402_trust.records.calls import Payment
from x402_trust.store import controls, statements, usage

# How long a freeze waits for payments that were signed before it and are still being sent.
_SENDING_SECONDS = 5
_MAX_OUTSTANDING = 10_000


class Freeze(NamedTuple):
    # The payments that a seller can still redeem: they are signed, unresolved and not yet expired.
    outstanding: list[Payment]
    # Where the ledger is, and whether any wallet has ever paid from it.
    place: str
    has_paid: bool
    # There is a warning if the freeze may have missed the programs that it was meant to stop.
    warnings: list[str]
    # The wallets that have paid from this ledger, and that the freeze does not cover.
    not_covered: list[str]


async def freeze(core: Core, agent: str | None = None) -> Freeze:
    """Freeze the wallet. With `agent`, freeze only that agent, whichever wallet it pays from."""
    if agent is None:
        require_the_bundles_wallet(core)
        # A freeze must work even if the wallet cannot be opened. It then covers every wallet.
        await core.database.write(controls.freeze, core.payer.wallet or controls.EVERY_WALLET, core.actor)
    else:
        await core.database.write(controls.set_agent_frozen, agent, True, core.actor)
    scope = statements.Filter(None if agent else core.payer.wallet or None, agent)
    give_up = time.monotonic() + _SENDING_SECONDS

    def is_being_sent(entry: Entry) -> bool:
        is_attended = entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, core.database.time())
        return entry.state != "reserved" and not entry.answer_id and is_attended

    while True:
        entries = await core.database.read(statements.unresolved, scope, 0, _MAX_OUTSTANDING)
        if time.monotonic() > give_up or not any(map(is_being_sent, entries)):
            break
        await asyncio.sleep(0.05)
    now = core.database.time()
    outstanding = [entry.payment for entry in entries if entry.state != "reserved" and entry.terms.expires_at > now]
    paying = await core.database.read(usage.paying_wallets)
    not_covered = [wallet for wallet in paying if scope.wallet not in (None, wallet)]
    warnings = await warnings_if_misplaced(core, "freeze", for_one_wallet=agent is None)
    return Freeze(outstanding, core.database.place, bool(paying), warnings, not_covered)


async def unfreeze(core: Core, agent: str | None = None) -> bool:
    """Lift the wallet's freeze or this agent's, and return whether there was one. Lifting one leaves the other."""
    if agent is not None:
        if core.agent:
            require_the_owner(core, "lift an agent's freeze")
        return await core.database.write(controls.set_agent_frozen, agent, False, core.actor)
    return await core.database.write(controls.unfreeze, covered_wallet(core), core.actor)


async def still_frozen(core: Core, agent: str | None = None) -> list[str]:
    """Describe the freezes that `unfreeze` with the same argument leaves in place."""
    if agent is not None:
        refusal = await core.payer.ledger.refusal_if_frozen(core.payer.wallet, None)
        return [str(refusal)] if refusal else []
    return [str(check.frozen(name)) for name in await core.database.read(controls.frozen_agents)]
