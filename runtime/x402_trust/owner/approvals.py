"""Listing and answering the questions about payments that need a person's approval."""

from contextlib import suppress

from x402_trust.core import Core
from x402_trust.errors import ArgumentError
from x402_trust.records.approval import Approval, Choice
from x402_trust.store import approvals
from x402_trust.store.database import Transaction


async def listing(core: Core) -> list[Approval]:
    """Return the open questions and the approvals that can still be used, newest first."""
    return await core.database.read(approvals.listing)


async def get(core: Core, approval_id: str) -> Approval:
    return await core.database.read(approvals.get, approval_id)


async def answer(core: Core, approval_id: str, choice: Choice, by: str) -> Approval:
    return await core.database.write(approvals.answer, approval_id, choice, by, core.actor)


async def issue_ticket(core: Core, approval_id: str) -> str | None:
    """Return a secret with which an MCP host can answer this question once, or None if an earlier one is unused."""
    return await core.database.write(approvals.issue_ticket, approval_id)


async def answer_with_ticket(core: Core, ticket: str, choice: Choice | None, by: str) -> None:
    """Use up the ticket, and record the choice if there is one.

    Nothing is recorded if the ticket is forged or already used, or if its question is no longer open.
    """

    def record(db: Transaction) -> None:
        if (approval_id := approvals.use_ticket(db, ticket, core.agent)) and choice:
            with suppress(ArgumentError):
                approvals.answer(db, approval_id, choice, by, core.actor)

    await core.database.write(record)
