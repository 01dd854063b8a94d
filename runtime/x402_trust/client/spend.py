"""The account of a wallet: its balance, what was spent, and the room that is left."""

import asyncio
import time
from sqlite3 import Connection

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

_LISTED = 10


class Caps(Record):
    """An amount under each cap. None is no limit."""

    per_call_usd: Usd
    total_usd: Usd | None
    calls: int | None
    daily_usd: Usd | None


class Spend(Record):
    """The sums count every payment that is not void. `unknown` lists the newest of the `unknown_count` unresolved."""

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

    def read_ledger(db: Connection, wallet: str) -> tuple[policy.Spent, list[Payment], list[Payment], int]:
        recent, unknown = (
            [entry.payment for entry in entries(db, wallet, _LISTED)]
            for entries in (payments.recent, payments.unresolved)
        )
        return payments.spent(db, wallet, None), recent, unknown, payments.count_unresolved(db, wallet)

    balance = asyncio.create_task(read_balance())
    try:
        if address:
            await payer.reconciler.free_room(address, in_flight=True)
        spent, recent, unknown, unknown_count = await core.database.read(read_ledger, address or "")
        warnings += await calls_to_repeat(core)
        units = await balance
    finally:
        balance.cancel()
    return Spend(
        address=address,
        auto_pay=off is None,
        network=chain.network if chain else None,
        balance_usd=None if units is None else usd(units),
        spent_usd=usd(spent.total),
        paid_calls=spent.calls,
        spent24hUsd=usd(spent.daily),
        caps=_room(limits, policy.Spent(0, 0, 0)),
        room=_room(limits, spent),
        recent=recent,
        unknown=unknown,
        unknown_count=unknown_count,
        warnings=warnings,
        sandbox=core.sandbox,
    )


async def calls_to_repeat(core: Core) -> list[str]:
    """A sentence for each call that has paid and whose caller has had no answer, with what a repeat would do."""
    now = time.time()
    return [
        f"The call {entry.payment.tool} for {entry.payment.subject} sent a payment, and no caller had its answer. "
        + ("Repeat it to get the saved answer free." if entry.answer_id else on_repeating(entry.payment, now))
        for entry in await core.database.read(payments.to_repeat, core.payer.address, int(now), _LISTED)
    ]


def _room(limits: Limits, spent: policy.Spent) -> Caps:
    return Caps(
        per_call_usd=usd(limits.per_call),
        total_usd=None if limits.total is None else usd(max(0, limits.total - spent.total)),
        calls=None if limits.calls is None else max(0, limits.calls - spent.calls),
        daily_usd=None if limits.daily is None else usd(max(0, limits.daily - spent.daily)),
    )
