"""The owner's commands, for a program."""

import os
import weakref
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, Self, TypeVar

from x402_trust.base import parsers
from x402_trust.caps.cap import AgentRules, Periods
from x402_trust.client.engine import Engine
from x402_trust.core import Core
from x402_trust.errors import read_argument
from x402_trust.methods.evm.wallet import Signer
from x402_trust.owner import (
    agents,
    approvals,
    budgets,
    claims,
    freeze,
    history,
    operators,
    reconciliation,
    sellers,
    statements,
    withdrawals,
)
from x402_trust.records.approval import Approval
from x402_trust.records.calls import Payment
from x402_trust.records.owner import (
    AgentRecord,
    AuditEntry,
    ClaimRecord,
    JobRecord,
    Operator,
    Reconciliation,
    SellerRecord,
    StoredCaps,
    WithdrawalRecord,
)
from x402_trust.settings import Settings

T = TypeVar("T")
Amount = Decimal | float | str
# For a change: `...` leaves the value as it is, and None removes it.
NewAmount = Amount | None | EllipsisType
Expiry = datetime | timedelta | str | None


class Owner:
    """Does what the wallet's owner does at the command line. Never hand it to a model: it can lift every limit.

    It needs the ledger's settings, but no wallet key. With a key or a `signer`, a freeze and a budget cover that
    wallet; without one, they cover every wallet. `name` says in the audit who acted. The methods block.
    """

    def __init__(
        self, settings: Settings | None = None, *, signer: Signer | None = None, name: str | None = None
    ) -> None:
        operator = None if name is None else read_argument("name", parsers.label, name)
        self._engine = Engine(partial(Core, settings or Settings.from_env(), signer, operator=operator))
        weakref.finalize(self, self._engine.close).atexit = False

    def approvals(self) -> list[Approval]:
        """The open questions and the approvals that can still be used, newest first."""
        return self._engine.block(approvals.listing)

    def approve(self, id: str, always: bool = False) -> Approval:
        """Pass on a person's yes: for one payment, or with `always` for the same terms from now on."""
        return self._engine.block(lambda core: approvals.answer(core, id, "always" if always else "once", "owner"))

    def reject(self, id: str) -> Approval:
        """Pass on a person's no, or withdraw an approval."""
        return self._engine.block(lambda core: approvals.answer(core, id, "no", "owner"))

    def allow(self, url: str, *, pay_to: str, up_to_usd: Amount, days: int = 30) -> Approval:
        """Overrule the gate for one endpoint and payee, up to a price for each purchase. `reject` withdraws it."""
        return self._engine.block(lambda core: approvals.allow(core, url, pay_to, up_to_usd, days, "owner"))

    def freeze(self, agent: str | None = None) -> list[Payment]:
        """Stop every new payment, or only those of one agent.

        Returns the payments that were signed earlier, and that a seller can still redeem.
        """
        name = _or_none("agent", parsers.agent, agent)
        return self._engine.block(lambda core: freeze.freeze(core, name)).outstanding

    def unfreeze(self, agent: str | None = None) -> bool:
        """Lift the wallet's freeze or one agent's, and return whether there was one. Lifting one leaves the other."""
        name = _or_none("agent", parsers.agent, agent)
        return self._engine.block(lambda core: freeze.unfreeze(core, name))

    def budget(self) -> StoredCaps:
        """The wallet's stored caps."""
        return StoredCaps.model_validate(self._engine.block(budgets.get).stored.to_json())

    def set_budget(
        self, *, hourly_usd: NewAmount = ..., daily_usd: NewAmount = ..., monthly_usd: NewAmount = ...
    ) -> StoredCaps:
        """Store the wallet's caps. None removes a cap, and one that you leave out stays as it is."""
        caps = _caps(hourly_usd, daily_usd, monthly_usd)
        self._engine.block(lambda core: budgets.change(core, caps))
        return self.budget()

    def agents(self) -> list[AgentRecord]:
        return [agent.record() for agent in self._engine.block(agents.listing)]

    def add_agent(
        self,
        name: str,
        *,
        hourly_usd: Amount | None = None,
        daily_usd: Amount | None = None,
        monthly_usd: Amount | None = None,
        allow: Sequence[str] | None = None,
        expires: Expiry = None,
    ) -> str:
        """Add an agent with at least one cap, and return its token, which cannot be read again.

        `allow` lists the only hosts that it may buy from. `expires` is a time, a length of time, or text like "30d".
        """
        agent, rules = (
            _agent(name),
            AgentRules(Periods(**_caps(hourly_usd, daily_usd, monthly_usd)), **_rules(allow, expires)),
        )
        return self._engine.block(lambda core: agents.add(core, agent, rules)).token

    def set_agent(
        self,
        name: str,
        *,
        hourly_usd: NewAmount = ...,
        daily_usd: NewAmount = ...,
        monthly_usd: NewAmount = ...,
        allow: Sequence[str] | EllipsisType | None = ...,
        expires: Expiry | EllipsisType = ...,
    ) -> AgentRecord:
        """Change an agent, which keeps its token. None removes a rule, and one that you leave out stays as it is."""
        agent, changes = _agent(name), _caps(hourly_usd, daily_usd, monthly_usd) | _rules(allow, expires)
        return self._engine.block(lambda core: agents.change(core, agent, changes)).record()

    def rotate_agent(self, name: str, *, grace: timedelta | str = "1h") -> str:
        """Return a new token for the agent. The old one works for as long as `grace` says."""
        agent, seconds = _agent(name), read_argument("grace", parsers.duration, grace)
        return self._engine.block(lambda core: agents.rotate(core, agent, seconds))

    def remove_agent(self, name: str) -> None:
        agent = _agent(name)
        self._engine.block(lambda core: agents.remove(core, agent))

    def operators(self) -> list[Operator]:
        return self._engine.block(operators.listing)

    def add_operator(self, name: str, *, role: Literal["viewer", "approver"]) -> str:
        """Let someone into the console, and return their token, which cannot be read again."""
        return self._engine.block(lambda core: operators.add(core, name, role))

    def remove_operator(self, name: str) -> None:
        self._engine.block(lambda core: operators.remove(core, name))

    def jobs(self, *, offset: int = 0, limit: int = 100) -> list[JobRecord]:
        """Each job's budget and cost, newest first."""
        page = _page(offset, limit)
        return self._engine.block(lambda core: history.jobs(core, *page))

    def audit(self, *, offset: int = 0, limit: int = 100) -> list[AuditEntry]:
        """The changes of controls, newest first."""
        page = _page(offset, limit)
        return self._engine.block(lambda core: history.changes(core, *page))

    def withdraw(self, to: str, *, usd: Amount, facilitator: str | None = None) -> WithdrawalRecord:
        """Send USDC to another address, without asking. `usd` is an amount, or "all". This needs the wallet key.

        The money has moved only if the record's `state` is "settled". If it is "unknown", or if the call was
        interrupted, make the same call again: that repeats the withdrawal, and the money moves only once.
        """
        if usd != "all":
            read_argument("usd", parsers.exact_units, usd)
        plan = self._engine.block(lambda core: withdrawals.plan(core, to, None if usd == "all" else usd, facilitator))
        return self._engine.block(lambda core: withdrawals.send(core, plan.to, plan.units, plan.facilitator, plan.key))

    def withdrawals(self) -> list[WithdrawalRecord]:
        """Every withdrawal, newest first."""
        return self._engine.block(withdrawals.listing)

    def reconcile(self, *, since: date | str | None = None, until: date | str | None = None) -> list[Reconciliation]:
        """Check each wallet's books against the chain. A date or a time without a zone is read as UTC."""
        period = _or_none("since", parsers.start_of_period, since), _or_none("until", parsers.end_of_period, until)
        return self._engine.block(lambda core: reconciliation.reconcile(core, *period))

    def sellers(self, *, offset: int = 0, limit: int = 100) -> list[SellerRecord]:
        """What each seller was paid and what came of it. The seller that was paid the most comes first."""
        page = _page(offset, limit)
        return self._engine.block(lambda core: sellers.listing(core, *page))

    def claim(
        self,
        host: str,
        output: str | os.PathLike[str],
        *,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> ClaimRecord:
        """Write a new zip file with a letter and the receipts for what this host charged and never delivered."""
        name = read_argument("host", parsers.host, host)
        period = statements.Period.between(
            _or_none("since", parsers.start_of_period, since), _or_none("until", parsers.end_of_period, until)
        )
        return self._engine.block(lambda core: claims.write(core, name, Path(output), period))

    def close(self) -> None:
        if closing := self._engine.close():
            closing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _agent(name: str) -> str:
    return read_argument("name", parsers.agent, name)


def _page(offset: int, limit: int) -> tuple[int, int]:
    return read_argument("offset", parsers.whole, offset), read_argument("limit", parsers.positive, limit)


def _caps(*amounts: NewAmount) -> dict[str, Any]:
    given = zip(Periods._fields, amounts, strict=True)
    return {period: _or_none(f"{period}_usd", parsers.units, amount) for period, amount in given if amount is not ...}


def _rules(allow: Sequence[str] | EllipsisType | None, expires: Expiry | EllipsisType) -> dict[str, Any]:
    rules: dict[str, Any] = {} if allow is ... else {"sellers": _or_none("allow", parsers.sellers, allow) or ()}
    return rules | ({} if expires is ... else {"expires_at": _or_none("expires", parsers.expiry, expires)})


def _or_none(name: str, read: Callable[[Any], T], value: object) -> T | None:
    return None if value is None else read_argument(name, read, value)
