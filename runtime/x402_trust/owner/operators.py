"""The people whom the owner lets into the console, and what each role may do there."""

from typing import Literal

from x402_trust.base import parsers
from x402_trust.core import Core
from x402_trust.errors import read_argument
from x402_trust.records.approval import Approval
from x402_trust.records.owner import Operator
from x402_trust.records.reasons import NEEDS_THE_OWNER
from x402_trust.store import operators

# "manage" is everything else: caps, agents, unfreezing, sellers' answers, and the wallet.
Right = Literal["view", "answer", "freeze", "manage"]
OWNER = "owner"

_RIGHTS: dict[str, tuple[Right, ...]] = {
    "viewer": ("view",),
    "approver": ("view", "answer", "freeze"),
    OWNER: ("view", "answer", "freeze", "manage"),
}


def may(role: str, right: Right) -> bool:
    """A role from a later release may do nothing."""
    return right in _RIGHTS.get(role, ())


def right_to_answer(approval: Approval) -> Right:
    """Only the owner withdraws an approval, or answers a question that no form or callback may answer either."""
    return "answer" if approval.status == "pending" and NEEDS_THE_OWNER not in approval.reasons else "manage"


async def add(core: Core, name: object, role: object) -> str:
    """Return the new operator's token, which cannot be read again."""
    checked = _name(name), read_argument("The role", parsers.one_of("viewer", "approver"), role)
    return await core.database.write(operators.add, *checked, core.actor)


async def remove(core: Core, name: object) -> None:
    await core.database.write(operators.remove, _name(name), core.actor)


async def listing(core: Core) -> list[Operator]:
    return await core.database.read(operators.listing)


async def with_token(core: Core, token: str) -> Operator | None:
    return await core.database.read(operators.with_token, token)


def _name(name: object) -> str:
    return read_argument("The name", parsers.agent, name)
