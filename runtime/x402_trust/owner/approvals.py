"""Listing and answering the questions about payments that need a person's approval, and the owner's `allow`."""

from contextlib import suppress

from x402_trust.base import parsers, urls
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, read_argument
from x402_trust.methods.addresses import spelling
from x402_trust.owner.coverage import covered_wallet
from x402_trust.records.approval import Approval, Choice
from x402_trust.store import allowances, approvals
from x402_trust.store.allowances import Allowed
from x402_trust.store.database import Transaction

_MOST_DAYS = 365


async def listing(core: Core) -> list[Approval]:
    """Return the open questions and the approvals that can still be used, newest first."""
    return await core.database.read(approvals.listing)


async def get(core: Core, approval_id: str) -> Approval:
    return await core.database.read(approvals.get, approval_id)


async def answer(core: Core, approval_id: str, choice: Choice, by: str) -> Approval:
    return await core.database.write(approvals.answer, approval_id, choice, by, core.actor)


async def allow(core: Core, url: object, pay_to: object, up_to_usd: object, days: object, by: str) -> Approval:
    """Overrule the gate for one endpoint and payee. The arguments are checked here, as a person typed them."""
    allowed = Allowed(
        read_argument("The URL", _endpoint, url),
        read_argument("The payee", _payee, pay_to),
        read_argument("The highest price", _price, up_to_usd),
        read_argument("The number of days", _days, days),
    )
    return await core.database.write(allowances.add, covered_wallet(core), allowed, by, core.actor)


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


def _endpoint(value: object) -> str:
    """Parts that an allowance could not honour are refused. Dropping them would allow more than the owner wrote."""
    url = urls.parse(text := str(value).strip(), credentials=True)
    endpoint = urls.without_secrets(url)
    if url.userinfo or text != urls.without_query(text) or endpoint != urls.spelling(text):
        raise ValueError(
            "must have no query, fragment, path parameter or password, because `allow` covers every request to the "
            "endpoint"
        )
    if "*" in endpoint:
        raise ValueError("cannot have a wildcard: name one endpoint, or a template such as /users/:id")
    return urls.with_braces(endpoint)


def _payee(value: object) -> str:
    if not parsers.is_a_payee(address := spelling(str(value).strip())):
        raise ValueError("must be one address: 0x and 40 hex digits, or a Solana address")
    return address


def _price(value: object) -> int:
    if not (units := parsers.units(value)):
        raise ValueError("must be at least $0.000001")
    return units


def _days(value: object) -> int:
    if not 1 <= (days := parsers.whole(value)) <= _MOST_DAYS:
        raise ValueError(f"must be from 1 to {_MOST_DAYS}")
    return days
