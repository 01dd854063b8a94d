"""What a wallet's owner does to it: answer questions, freeze it, and set its budget and its agents."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from x402_trust.caps.catalogue import AGENT_DAY, WALLET_DAY
from x402_trust.core import Core
from x402_trust.errors import ArgumentError
from x402_trust.owner.levels import wallets_in_view
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry
from x402_trust.records.approval import Approval, Choice
from x402_trust.records.calls import Payment
from x402_trust.store import agents, approvals, controls, statements, usage
from x402_trust.store.database import Transaction

# How long a freeze waits for payments that were signed before it and are still being sent.
_SENDING_SECONDS = 5
_MAX_OUT = 10_000


class Agent(NamedTuple):
    name: str
    daily: int
    # Its last 24 hours with each wallet. The cap applies to each wallet separately.
    spent: dict[str, int]


class WalletBudget(NamedTuple):
    address: str
    stored: int | None
    # The wallet's last 24 hours.
    spent: int


class Budget(NamedTuple):
    # In a shell without a key, this is the lowest that is stored for any wallet.
    stored: int | None
    # The lower of that and this shell's X402_MAX_DAILY_USD.
    in_force: int | None
    wallets: list[WalletBudget]


class Freeze(NamedTuple):
    # The authorizations that are signed, unresolved and not yet expired.
    out: list[Payment]
    # Where the ledger is, and whether any wallet has ever paid from it.
    place: str
    has_paid: bool
    # Set if the freeze may have missed the programs that it was meant for.
    warning: str | None


async def open_approvals(core: Core) -> list[Approval]:
    return await core.database.read(approvals.listing)


async def approval(core: Core, approval_id: str) -> Approval:
    return await core.database.read(approvals.get, approval_id)


async def answer(core: Core, approval_id: str, said: Choice, by: str) -> Approval:
    return await core.database.write(approvals.answer, approval_id, said, by)


async def ticket_for(core: Core, approval_id: str) -> str | None:
    return await core.database.write(approvals.issue_ticket, approval_id)


async def answer_with_ticket(core: Core, ticket: str, said: Choice | None, by: str) -> None:
    """A ticket that is forged or used, or whose question is settled, changes nothing."""

    def record(db: Transaction) -> None:
        if (approval_id := approvals.use_ticket(db, ticket, core.agent)) and said:
            with suppress(ArgumentError):
                approvals.answer(db, approval_id, said, by)

    await core.database.write(record)


async def freeze(core: Core) -> Freeze:
    await core.database.write(controls.freeze, _wallet(core))
    scope, give_up = statements.Scope(core.payer.wallet or None, None), time.monotonic() + _SENDING_SECONDS

    def is_being_sent(entry: Entry) -> bool:
        is_attended = entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, core.database.time())
        return entry.state != "reserved" and not entry.answer_id and is_attended

    while True:
        entries = await core.database.read(statements.unresolved, scope, 0, _MAX_OUT)
        if time.monotonic() > give_up or not any(map(is_being_sent, entries)):
            break
        await asyncio.sleep(0.05)
    now = core.database.time()
    out = [entry.payment for entry in entries if entry.state != "reserved" and entry.terms.expires_at > now]
    has_paid = bool(await core.database.read(usage.paying_wallets))
    return Freeze(out, core.database.place, has_paid, await warning_if_misplaced(core, "freeze"))


async def unfreeze(core: Core) -> bool:
    return await core.database.write(controls.unfreeze, _wallet(core))


async def set_budget(core: Core, daily: int | None) -> dict[str, int]:
    """Returns the budgets that it replaces or removes, by their wallet or under `controls.EVERY_WALLET`."""

    def store(db: Transaction, wallet: str) -> dict[str, int]:
        if wallet == controls.EVERY_WALLET:
            replaced = controls.budgets(db)
        else:
            _, before = controls.of_wallet(db, wallet)
            replaced = {} if before is None else {wallet: before}
        controls.set_budget(db, wallet, daily)
        return replaced

    return await core.database.write(store, _wallet(core))


async def budget(core: Core) -> Budget:
    def read(db: Transaction) -> Budget:
        readings = (usage.read(db, wallet) for wallet in wallets_in_view(db, core))
        wallets = [WalletBudget(each.spender.wallet, each.controls.daily, each.used[WALLET_DAY]) for each in readings]
        stored = (
            _lowest(*(wallet.stored for wallet in wallets)) if wallets else controls.of_wallet(db, _wallet(core))[1]
        )
        return Budget(stored, _lowest(stored, core.payer.limits.daily), wallets)

    return await core.database.read(read)


async def warning_if_misplaced(core: Core, what: str, *, for_one_wallet: bool = True) -> str | None:
    """Warn if `what` was stored in a ledger, or for a wallet, that has never paid.

    That happens when a shell lacks the settings of the server that it is meant to control.
    """
    if core.sandbox:
        return None
    paying, address = await core.database.read(usage.paying_wallets), core.payer.address
    if not paying:
        return (
            f"This ledger ({core.database.place}) has never paid, which is normal for a new installation. If you have "
            f"programs that already pay, they use another ledger, and this {what} does not reach them. In that case, "
            "set X402_TRUST_DATABASE_URL or X402_TRUST_STATE_DIR as they do, and run this command again."
        )
    if for_one_wallet and address and core.payer.wallet not in paying:
        others = paying[0] if len(paying) == 1 else f"{paying[0]} and {len(paying) - 1} more"
        return (
            f"This {what} is only for the wallet {address}, which has never paid from this ledger. It does not cover "
            f"the wallets that have: {others}. To cover every wallet, run this command again with X402_PRIVATE_KEY and "
            "X402_PRIVATE_KEY_FILE unset."
        )
    return None


async def add_agent(core: Core, name: str, daily: int) -> str:
    return await core.database.write(agents.add, name, daily)


async def remove_agent(core: Core, name: str) -> None:
    await core.database.write(agents.remove, name)


async def list_agents(core: Core) -> list[Agent]:
    def read(db: Transaction) -> list[Agent]:
        wallets = wallets_in_view(db, core)
        return [
            Agent(name, cap, {wallet: usage.read(db, wallet, name).used[AGENT_DAY] for wallet in wallets})
            for name, cap in agents.daily_caps(db).items()
        ]

    return await core.database.read(read)


async def agent_with_token(core: Core, token: str) -> str | None:
    return await core.database.read(agents.named_by, token) if token.startswith(agents.TOKEN_PREFIX) else None


def _wallet(core: Core) -> str:
    return core.payer.wallet or controls.EVERY_WALLET


def _lowest(*caps: int | None) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)
