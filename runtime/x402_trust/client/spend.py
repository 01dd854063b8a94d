"""The account of a wallet: its balance, what was spent, and the room that is left."""

import asyncio
from typing import NamedTuple

from pydantic import Field

from x402_trust.base.chains import CHAINS
from x402_trust.base.money import usd
from x402_trust.base.records import Payment, Record, Usd
from x402_trust.client.core import Core
from x402_trust.payment import policy
from x402_trust.payment.outcome import on_repeating
from x402_trust.payment.rpc import RpcError
from x402_trust.settings import Limits
from x402_trust.store import payments
from x402_trust.store.database import Transaction

_LISTED = 10


class Caps(Record):
    """An amount under each cap. None is no limit."""

    per_call_usd: Usd
    total_usd: Usd | None
    calls: int | None
    daily_usd: Usd | None


class Spend(Record):
    """The sums count every payment that is not void. `unknown` lists the newest of the `unknown_count` unresolved.

    For an `agent`, the sums and the payments are its own, and the daily cap is the one that it would reach first.
    """

    address: str | None
    auto_pay: bool
    network: str | None
    balance_usd: Usd | None
    spent_usd: Usd
    paid_calls: int
    spent_24h_usd: Usd = Field(alias="spent24hUsd")
    caps: Caps
    room: Caps
    recent: list[Payment]
    unknown: list[Payment]
    unknown_count: int
    warnings: list[str]
    sandbox: bool
    frozen: bool = False
    agent: str | None = None


class Gauges(NamedTuple):
    """The wallet at a glance, for monitoring. Amounts are in USDC units."""

    in_this_run: int
    in_a_day: int
    unresolved: int
    frozen: bool


async def gauges(core: Core) -> Gauges:
    def read(db: Transaction, wallet: str) -> Gauges:
        spent = payments.spent(db, wallet)
        return Gauges(spent.total, spent.daily, payments.count_unresolved(db, wallet, None), spent.frozen)

    return await core.database.read(read, core.payer.address)


async def account(core: Core) -> Spend:
    payer, limits, rpc = core.payer, core.payer.limits, core.payer.rpc
    address = payer.address or None
    chain = CHAINS[limits.chains[0]] if limits.chains else None
    off = payer.why_off()
    warnings = [*([str(off)] if off else []), *core.settings.warnings]

    async def read_balance() -> int | None:
        try:
            return await rpc.balance(chain, address) if address and chain else None
        except RpcError as error:
            warnings.append(f"The balance is unknown: the RPC {error}. See X402_BASE_RPC_URL.")
            return None

    def read_ledger(
        db: Transaction, wallet: str
    ) -> tuple[policy.Spent, tuple[int, int], list[Payment], list[Payment], int]:
        recent, unknown = (
            [entry.payment for entry in entries(db, wallet, core.agent, _LISTED)]
            for entries in (payments.recent, payments.unresolved)
        )
        spent, own = payments.spent(db, wallet, None, core.agent), payments.in_this_run(db, core.agent)
        return spent, own, recent, unknown, payments.count_unresolved(db, wallet, core.agent)

    balance = asyncio.create_task(read_balance())
    try:
        if address:
            await payer.reconciler.free_room(address, in_flight=True)
        spent, (total, calls), recent, unknown, unknown_count = await core.database.read(read_ledger, address or "")
        warnings += await calls_to_repeat(core)
        units = await balance
    finally:
        balance.cancel()
    if spent.frozen:
        warnings.append("This wallet is frozen, and pays nothing until `x402-trust unfreeze`.")
    daily_cap, daily_room = _daily(limits, spent)
    return Spend(
        address=address,
        auto_pay=off is None and not spent.frozen,
        frozen=spent.frozen,
        agent=core.agent,
        network=chain.network if chain else None,
        balance_usd=None if units is None else usd(units),
        spent_usd=usd(total),
        paid_calls=calls,
        spent24hUsd=usd((spent.agent or spent).daily),
        caps=_room(limits, policy.Spent(0, 0, 0), daily_cap),
        room=_room(limits, spent, daily_room),
        recent=recent,
        unknown=unknown,
        unknown_count=unknown_count,
        warnings=warnings,
        sandbox=core.sandbox,
    )


async def calls_to_repeat(core: Core) -> list[str]:
    """A sentence for each call that has paid and whose caller has had no answer, with what a repeat would do."""
    return [
        f"The call {entry.payment.tool} for {entry.payment.subject} sent a payment, and no caller had its answer. "
        + (
            "Repeat it to get the saved answer free."
            if entry.answer_id
            else on_repeating(entry.payment, core.database.time())
        )
        for entry in await core.database.read(payments.to_repeat, core.payer.address, core.agent, _LISTED)
    ]


def _daily(limits: Limits, spent: policy.Spent) -> tuple[int | None, int | None]:
    """The daily cap with the least room under it, and that room."""
    caps = [
        (spent.daily_cap(limits), spent.daily),
        *([(spent.agent.cap or 0, spent.agent.daily)] if spent.agent else []),
    ]
    rooms = [(cap, max(0, cap - used)) for cap, used in caps if cap is not None]
    return min(rooms, key=lambda pair: pair[1]) if rooms else (None, None)


def _room(limits: Limits, spent: policy.Spent, daily: int | None) -> Caps:
    return Caps(
        per_call_usd=usd(limits.per_call),
        total_usd=None if limits.total is None else usd(max(0, limits.total - spent.total)),
        calls=None if limits.calls is None else max(0, limits.calls - spent.calls),
        daily_usd=None if daily is None else usd(daily),
    )
