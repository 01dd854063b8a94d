"""An overview of a wallet: its balance, what it has spent, and how much is left under each cap.

A process without a wallet key gets the overview of every wallet in the ledger.
"""

import asyncio
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from pydantic import Field, PrivateAttr

from x402_trust.base.chains import CHAINS, Chain, name_of
from x402_trust.base.money import usd
from x402_trust.caps import check, restarts
from x402_trust.caps.cap import Meter, Usage
from x402_trust.caps.catalogue import AGENT_DAY, PROCESS_CALLS, PROCESS_TOTAL, WALLET_DAY
from x402_trust.caps.check import Level
from x402_trust.caps.windows import LIFETIME
from x402_trust.core import Core
from x402_trust.owner.levels import levels_in_view, reconcile, wallets_in_view
from x402_trust.payment.failures import on_repeating
from x402_trust.payment.ledger import Entry
from x402_trust.payment.method import RpcError
from x402_trust.records.calls import Payment, Record, Usd
from x402_trust.store import controls, payments, usage
from x402_trust.store.database import Transaction

UNDELIVERED_DAYS = 7
_LISTED = 10
_AGENT_METERS = (Meter("agent_in_process", LIFETIME), Meter("agent_in_process", LIFETIME, "calls"))
_WITHOUT_A_WALLET_KEY = (
    "Neither X402_PRIVATE_KEY_FILE nor X402_PRIVATE_KEY is set here, so these figures are those of every wallet in the "
    "ledger. A program that pays may have further caps in its own X402_MAX_* variables, which cannot be seen from here."
)


class Caps(Record):
    """One figure for each kind of cap. None means that there is no such limit."""

    per_call_usd: Usd
    total_usd: Usd | None
    calls: int | None
    daily_usd: Usd | None


class CapLevel(Record):
    """One cap that is in force, and how much of it is used.

    `limit`, `used` and `left` are in `unit`, which is "usd" or "calls". `reason` is the reason code of a refusal by
    this cap, and `set_by` is the variable or the command that sets the cap. `wallet` is None for a cap that belongs to
    no single wallet.
    """

    name: str
    reason: str
    set_by: str
    wallet: str | None
    unit: str
    limit: Usd
    used: Usd
    left: Usd


class WalletSpend(Record):
    """One wallet of the ledger. `balance_usd` is None if it is unknown."""

    address: str
    balance_usd: Usd | None
    spent_24h_usd: Usd = Field(alias="spent24hUsd")
    frozen: bool


class OtherWallet(Record):
    """A second wallet, on another kind of network, that pays under the same caps. `balance_usd` is None if unknown."""

    address: str
    network: str
    balance_usd: Usd | None


class Spend(Record):
    """What a wallet has spent, and what it may still spend. The sums count every payment that is not void.

    `caps` holds the limits, and `room` holds what is left under each of them. `levels` lists every cap that is in
    force, including the agents' caps and those of the sellers' hosts that are closest to their limit.

    `unknown_count` payments have an outcome that is not known yet, and `unknown` lists the newest of them.
    `undelivered_count` payments of the last 7 days were charged and brought no answer. `undelivered` lists the newest
    of them, and `undelivered_usd` is what they all cost.

    `address` and `balance_usd` are those of the wallet on Base. `other_wallets` has the wallet on Solana, if one is
    set. All other figures cover both.

    If `agent` is set, the sums and the payments are that agent's own. The daily cap is then the agent's or the
    wallet's, whichever the agent would reach first, and `frozen` is also true if only the agent is frozen.
    `frozen_agents` names the agents that have a freeze of their own. An agent is not told of the others.

    Without a wallet key, `address` is None. The figure for 24 hours and the lists of payments then cover all the
    `wallets`, and `frozen` says whether all of them are frozen. `levels` leaves out this process's own caps, because
    this process pays nothing.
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
    frozen_agents: list[str] = Field(default_factory=list)
    agent: str | None = None
    levels: list[CapLevel] = Field(default_factory=list)
    wallets: list[WalletSpend] = Field(default_factory=list)
    undelivered: list[Payment] = Field(default_factory=list)
    undelivered_count: int = 0
    undelivered_usd: Usd = Decimal(0)
    other_wallets: list[OtherWallet] = Field(default_factory=list, exclude_if=lambda wallets: not wallets)
    # The usage figures from which `room` was calculated. The planner checks a plan against them.
    _usage: Usage = PrivateAttr()


async def account(core: Core) -> Spend:
    payer, limits, address = core.payer, core.payer.limits, core.payer.address or None
    chain = CHAINS[limits.chains[0]] if limits.chains else None
    wallets = await core.database.read(wallets_in_view, core)

    def read(db: Transaction) -> tuple[Usage, list[Usage], list[Level], dict[str, Any]]:
        own = usage.read(db, payer.wallet, core.agent, also=_AGENT_METERS, jobs=core.jobs)
        each = [own] if address else [usage.read(db, wallet, core.agent) for wallet in wallets]
        levels = [level for reading in each or [own] for level in levels_in_view(db, core, reading)]
        frozen_agents = [name for name in controls.frozen_agents(db) if core.agent in (None, name)]
        return own, each, levels, _payments(db, wallets, core.agent) | {"frozen_agents": frozen_agents}

    reading_balances = asyncio.create_task(_balances(core, chain, wallets[:_LISTED]))
    reading_others = asyncio.create_task(_other_wallets(core))
    try:
        await reconcile(core, wallets)
        own, each, levels, listed = await core.database.read(read)
        to_repeat = await calls_to_repeat(core)
        balances, unknown_balances = await reading_balances
        others, unknown_others = await reading_others
    finally:
        reading_balances.cancel()
        reading_others.cancel()

    off, day = payer.why_off(), AGENT_DAY if core.agent else WALLET_DAY
    total, calls = _AGENT_METERS if core.agent else (PROCESS_TOTAL, PROCESS_CALLS)
    spend = Spend(
        address=address,
        auto_pay=off is None and not check.blocks(own),
        frozen=own.controls.agent_frozen or all(reading.controls.frozen for reading in each or [own]),
        agent=core.agent,
        network=chain.network if chain else None,
        balance_usd=balances.get(own.spender.wallet),
        spent_usd=usd(own.used[total]),
        paid_calls=own.used[calls],
        spent24hUsd=usd(sum(reading.used[day] for reading in each)),
        caps=_caps(core, each or [own], lambda level: level.limit),
        room=_caps(core, each or [own], lambda level: level.left),
        levels=list(map(_described, levels)),
        wallets=[
            WalletSpend(
                address=address or reading.spender.wallet,
                balance_usd=balances.get(reading.spender.wallet),
                spent24hUsd=usd(reading.used[day]),
                frozen=reading.controls.frozen,
            )
            for reading in each
        ],
        warnings=[
            *([_WITHOUT_A_WALLET_KEY if wallets and off.reason == "no_wallet" else str(off)] if off else []),
            *core.settings.warnings,
            *(restarts.warnings(own, limits) if address else []),
            *unknown_balances,
            *unknown_others,
            *to_repeat,
            *dict.fromkeys(warning for reading in each or [own] for warning in _blocked(reading, address)),
        ],
        sandbox=core.sandbox,
        other_wallets=others,
        **listed,
    )
    spend._usage = own
    return spend


async def calls_to_repeat(core: Core) -> list[str]:
    """Describe each call that sent a payment but whose caller never got the answer, and say what a repeat would do."""
    return [
        f"The call {entry.payment.tool} for {entry.payment.subject} sent a payment, and no caller had its answer. "
        + (
            "Repeat it to get the saved answer free."
            if entry.answer_id
            else on_repeating(entry.payment, core.payer.seconds_to_repeat(entry.terms))
        )
        for entry in await core.database.read(payments.to_repeat, core.payer.wallet, core.agent, _LISTED)
    ]


async def _balances(core: Core, chain: Chain | None, wallets: list[str]) -> tuple[dict[str, Decimal], set[str]]:
    """Return the balances that the RPC reports, and warnings for those that it could not report."""
    balances, warnings = {}, set()

    async def read(chain: Chain, wallet: str) -> None:
        try:
            balances[wallet] = usd(await core.rpc.balance(chain, wallet))
        except RpcError as error:
            warnings.add(f"The balance is unknown: the RPC {error}. See X402_BASE_RPC_URL.")

    if chain:
        await asyncio.gather(*(read(chain, wallet) for wallet in wallets))
    return balances, warnings


async def _other_wallets(core: Core) -> tuple[list[OtherWallet], list[str]]:
    """Like `_balances`, for the wallets other than the one that pays the service."""
    wallets, warnings = [], []
    for method, network in core.payer.other_wallets:
        try:
            balance = usd(await method.balance(network))
        except RpcError as error:
            balance = None
            warnings.append(f"The balance on {name_of(network)} is unknown: the RPC {error}. See {method.rpc_setting}.")
        wallets.append(OtherWallet(address=method.payer, network=network, balance_usd=balance))
    return wallets, warnings


def _payments(db: Transaction, wallets: list[str], agent: str | None) -> dict[str, Any]:
    """Return the fields of `Spend` that list and count payments."""

    def newest(lists: Iterable[list[Entry]]) -> list[Payment]:
        found = (entry.payment for entries in lists for entry in entries)
        return sorted(found, key=lambda payment: (payment.created_at, payment.id), reverse=True)[:_LISTED]

    since = db.now_ms - UNDELIVERED_DAYS * usage.DAY
    without_goods = [payments.total_without_goods(db, wallet, agent, since) for wallet in wallets]
    return {
        "recent": newest(payments.recent(db, wallet, agent, _LISTED) for wallet in wallets),
        "unknown": newest(payments.unresolved(db, wallet, agent, _LISTED) for wallet in wallets),
        "unknown_count": sum(payments.count_unresolved(db, wallet, agent) for wallet in wallets),
        "undelivered": newest(payments.without_goods(db, wallet, agent, since, _LISTED) for wallet in wallets),
        "undelivered_count": sum(count for count, _ in without_goods),
        "undelivered_usd": usd(sum(amount for _, amount in without_goods)),
    }


def _caps(core: Core, readings: list[Usage], figure: Callable[[Level], int]) -> Caps:
    """Fill each field of `Caps`. Where several caps of one kind apply, use the one that has the least left."""
    levels = [level for reading in readings for level in check.levels(reading, core.payer.limits)]

    def tightest(*meters: Meter) -> int | None:
        of_the_kind = [level for level in levels if level.cap.meter in meters]
        return figure(min(of_the_kind, key=lambda level: level.left)) if of_the_kind else None

    total, daily = tightest(PROCESS_TOTAL), 0 if readings[0].agent_is_unknown else tightest(WALLET_DAY, AGENT_DAY)
    return Caps(
        per_call_usd=usd(core.payer.limits.per_call),
        total_usd=None if total is None else usd(total),
        calls=tightest(PROCESS_CALLS),
        daily_usd=None if daily is None else usd(daily),
    )


def _described(level: Level) -> CapLevel:
    figure: Callable[[int], Decimal] = Decimal if level.counts_calls else usd
    return CapLevel(
        name=level.name,
        reason=level.cap.reason,
        set_by=level.cap.set_by,
        wallet=None if level.cap.meter.scope in ("process", "job", "process_job") else level.spender.wallet or None,
        unit="calls" if level.counts_calls else "usd",
        limit=figure(level.limit),
        used=figure(level.used),
        left=figure(level.left),
    )


def _blocked(reading: Usage, address: str | None) -> list[str]:
    wallet = reading.spender.wallet
    subject = "This wallet" if address else f"The wallet {wallet}" if wallet else "Every wallet"
    return [
        f"{subject} is frozen, and pays nothing until `x402-trust unfreeze`."
        if block.message == check.frozen().message
        else str(block)
        for block in check.blocks(reading)
    ]
