"""The agents that share the owner's wallet. Each has a name, a token and a daily cap in USDC units."""

from typing import NamedTuple

from x402_trust.caps.catalogue import AGENT_DAY
from x402_trust.core import Core
from x402_trust.owner.coverage import warnings_if_misplaced
from x402_trust.owner.levels import wallets_in_view
from x402_trust.store import agents, usage
from x402_trust.store.database import Transaction


class Agent(NamedTuple):
    name: str
    daily: int
    # What the agent has spent from each wallet in the last 24 hours. Its cap applies to each wallet separately.
    spent: dict[str, int]


class NewAgent(NamedTuple):
    # The token cannot be read from the ledger later, so this is the only chance to show it.
    token: str
    warnings: list[str]


async def add(core: Core, name: str, daily: int) -> NewAgent:
    token = await core.database.write(agents.add, name, daily)
    return NewAgent(token, await warnings_if_misplaced(core, "agent", for_one_wallet=False))


async def remove(core: Core, name: str) -> None:
    await core.database.write(agents.remove, name)


async def listing(core: Core) -> list[Agent]:
    def read(db: Transaction) -> list[Agent]:
        wallets = wallets_in_view(db, core)
        return [
            Agent(name, cap, {wallet: usage.read(db, wallet, name).used[AGENT_DAY] for wallet in wallets})
            for name, cap in agents.daily_caps(db).items()
        ]

    return await core.database.read(read)


async def named_by(core: Core, token: str) -> str | None:
    """Return the name of the agent that has this token, or None if no agent has it."""
    return await core.database.read(agents.named_by, token) if token.startswith(agents.TOKEN_PREFIX) else None
