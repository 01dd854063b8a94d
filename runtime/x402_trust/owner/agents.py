"""The agents that share the owner's wallet. Each has a name, a token and caps, and may have sellers and an expiry."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from x402_trust.base.money import usd
from x402_trust.caps.cap import AgentRules
from x402_trust.caps.catalogue import AGENT_DAY
from x402_trust.core import Core
from x402_trust.owner.coverage import warnings_if_misplaced
from x402_trust.owner.levels import wallets_in_view
from x402_trust.records.owner import AgentRecord
from x402_trust.store import agents, controls, usage
from x402_trust.store.database import Transaction


class Agent(NamedTuple):
    name: str
    rules: AgentRules
    # What the agent has spent from each wallet in the last 24 hours. Its caps apply to each wallet separately.
    spent: dict[str, int]
    # Whether the agent has a freeze of its own. The wallet's freeze stops it too.
    frozen: bool

    def record(self) -> AgentRecord:
        facts = {"name": self.name, **self.rules.to_json(), "spent24hUsd": usd(sum(self.spent.values()))}
        return AgentRecord.model_validate(facts | {"frozen": self.frozen})


class NewAgent(NamedTuple):
    # The token cannot be read from the ledger later, so this is the only chance to show it.
    token: str
    warnings: list[str]


async def add(core: Core, name: str, rules: AgentRules) -> NewAgent:
    token = await core.database.write(agents.add, name, rules, core.actor)
    return NewAgent(token, await warnings_if_misplaced(core, "agent", for_one_wallet=False))


async def change(core: Core, name: str, changes: Mapping[str, Any]) -> Agent:
    def store(db: Transaction) -> Agent:
        agents.change(db, name, changes, core.actor)
        return _with_spending(db, core, name, agents.get(db, name))

    return await core.database.write(store)


async def rotate(core: Core, name: str, grace_seconds: int) -> str:
    return await core.database.write(agents.rotate, name, grace_seconds, core.actor)


async def remove(core: Core, name: str) -> None:
    await core.database.write(agents.remove, name, core.actor)


async def listing(core: Core) -> list[Agent]:
    def read(db: Transaction) -> list[Agent]:
        return [_with_spending(db, core, name, rules) for name, rules in agents.listing(db).items()]

    return await core.database.read(read)


async def names(core: Core) -> list[str]:
    return list(await core.database.read(agents.listing))


async def get(core: Core, name: str) -> Agent:
    return await core.database.read(lambda db: _with_spending(db, core, name, agents.get(db, name)))


async def named_by(core: Core, token: str) -> str | None:
    """Return the name of the agent that has this token, or None if no agent has it."""
    return await core.database.read(agents.named_by, token) if token.startswith(agents.TOKEN_PREFIX) else None


def _with_spending(db: Transaction, core: Core, name: str, rules: AgentRules) -> Agent:
    spent = {wallet: usage.read(db, wallet, name).used[AGENT_DAY] for wallet in wallets_in_view(db, core)}
    return Agent(name, rules, spent, name in controls.frozen_agents(db))
