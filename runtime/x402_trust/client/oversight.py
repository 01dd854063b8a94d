"""What a wallet's owner does to it: answer questions, freeze it, and set its budget and its agents."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from x402_trust.base.records import Payment
from x402_trust.client.core import Core
from x402_trust.errors import ArgumentError
from x402_trust.payment.ledger import PATIENCE_SECONDS, Entry
from x402_trust.store import agents, approvals, controls, payments, statements
from x402_trust.store.approvals import Answer, Approval
from x402_trust.store.database import Transaction

# How long a freeze waits for payments that were signed before it and are still being sent.
_SENDING_SECONDS = 5
_MAX_OUT = 10_000


class Agent(NamedTuple):
    name: str
    daily: int
    # None in a shell that does not know the wallet.
    spent: int | None


class Budget(NamedTuple):
    stored: int | None
    # The lower of that and X402_MAX_DAILY_USD.
    in_force: int | None


async def open_approvals(core: Core) -> list[Approval]:
    return await core.database.read(approvals.listing)


async def approval(core: Core, approval_id: str) -> Approval:
    return await core.database.read(approvals.get, approval_id)


async def answer(core: Core, approval_id: str, said: Answer, by: str) -> Approval:
    return await core.database.write(approvals.answer, approval_id, said, by)


async def ticket_for(core: Core, approval_id: str) -> str | None:
    return await core.database.write(approvals.issue_ticket, approval_id)


async def answer_with_ticket(core: Core, ticket: str, said: Answer | None, by: str) -> None:
    """A ticket that is forged or used, or whose question is settled, changes nothing."""

    def record(db: Transaction) -> None:
        if (approval_id := approvals.use_ticket(db, ticket, core.agent)) and said:
            with suppress(ArgumentError):
                approvals.answer(db, approval_id, said, by)

    await core.database.write(record)


async def freeze(core: Core) -> tuple[list[Payment], str]:
    """Returns the authorizations that are out (signed, unresolved and not yet expired), and where the state is."""
    await core.database.write(controls.freeze, _wallet(core))
    scope, give_up = statements.Scope(core.payer.address.lower() or None, None), time.monotonic() + _SENDING_SECONDS

    def is_being_sent(entry: Entry) -> bool:
        is_attended = entry.attended_within(PATIENCE_SECONDS, core.database.time())
        return entry.state != "reserved" and not entry.answer_id and is_attended

    while True:
        entries = await core.database.read(statements.unresolved, scope, 0, _MAX_OUT)
        if time.monotonic() > give_up or not any(map(is_being_sent, entries)):
            signed = (entry.payment for entry in entries if entry.state != "reserved")
            return [
                payment for payment in signed if (payment.valid_before or 0) > core.database.time()
            ], core.database.place
        await asyncio.sleep(0.05)


async def unfreeze(core: Core) -> bool:
    return await core.database.write(controls.unfreeze, _wallet(core))


async def set_budget(core: Core, daily: int | None) -> None:
    await core.database.write(controls.set_budget, _wallet(core), daily)


async def budget(core: Core) -> Budget:
    spent = await core.database.read(payments.spent, _wallet(core))
    return Budget(spent.budget, spent.daily_cap(core.payer.limits))


async def add_agent(core: Core, name: str, daily: int) -> str:
    return await core.database.write(agents.add, name, daily)


async def remove_agent(core: Core, name: str) -> None:
    await core.database.write(agents.remove, name)


async def list_agents(core: Core) -> list[Agent]:
    def read(db: Transaction, wallet: str) -> list[Agent]:
        caps = agents.daily_caps(db).items()
        spent = {name: payments.spent(db, wallet, None, name).agent for name, _ in caps} if wallet else {}
        return [Agent(name, cap, share.daily if (share := spent.get(name)) else None) for name, cap in caps]

    return await core.database.read(read, core.payer.address)


async def agent_with_token(core: Core, token: str) -> str | None:
    return await core.database.read(agents.named_by, token) if token.startswith(agents.TOKEN_PREFIX) else None


def _wallet(core: Core) -> str:
    return core.payer.address or controls.EVERY_WALLET
