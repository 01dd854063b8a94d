"""A wallet's budget: caps by hour, day and month that are stored in the ledger, so that every process keeps to them.

Amounts are in USDC units, and a cap of None means no limit.
"""

from collections.abc import Mapping
from typing import NamedTuple

from x402_trust.caps.cap import Periods
from x402_trust.caps.catalogue import WALLET_DAY, WALLET_HOUR, WALLET_MONTH
from x402_trust.core import Core
from x402_trust.owner.coverage import covered_wallet, warnings_if_misplaced
from x402_trust.owner.levels import wallets_in_view
from x402_trust.store import controls, usage
from x402_trust.store.database import Transaction


class WalletBudget(NamedTuple):
    address: str
    stored: Periods
    spent: Periods


class Budget(NamedTuple):
    # For a process without a wallet key, each cap is the lowest that is stored for any wallet.
    stored: Periods
    # The lower of the stored daily cap and this process's X402_MAX_DAILY_USD.
    daily_in_force: int | None
    wallets: list[WalletBudget]


class BudgetChange(NamedTuple):
    # The caps that were replaced or removed, by wallet. Caps that applied to every wallet are listed under None.
    replaced: dict[str | None, Periods]
    warnings: list[str]


async def get(core: Core) -> Budget:
    def read(db: Transaction) -> Budget:
        meters = (WALLET_HOUR, WALLET_DAY, WALLET_MONTH)
        wallets = [
            WalletBudget(each.spender.wallet, each.controls.wallet, Periods(*(each.used[meter] for meter in meters)))
            for each in (usage.read(db, wallet) for wallet in wallets_in_view(db, core))
        ]
        of_each = [wallet.stored for wallet in wallets] or [controls.budget_of(db, controls.EVERY_WALLET)]
        stored = Periods(*(_lowest(*caps) for caps in zip(*of_each, strict=True)))
        return Budget(stored, _lowest(stored.daily, core.payer.limits.daily), wallets)

    return await core.database.read(read)


async def change(core: Core, caps: Mapping[str, int | None]) -> BudgetChange:
    """Store new caps by the names in `Periods`. None removes a cap, and one that is not named stays as it is."""

    def store(db: Transaction, wallet: str) -> dict[str | None, Periods]:
        before = controls.budgets(db) if wallet == controls.EVERY_WALLET else {wallet: controls.budget_of(db, wallet)}
        controls.set_budget(db, wallet, caps, core.actor)
        replaced = {each: Periods(**{name: getattr(old, name) for name in caps}) for each, old in before.items()}
        return {
            None if each == controls.EVERY_WALLET else each: old for each, old in replaced.items() if old != Periods()
        }

    replaced = await core.database.write(store, covered_wallet(core))
    sets_one = any(cap is not None for cap in caps.values())
    return BudgetChange(replaced, await warnings_if_misplaced(core, "cap") if sets_one else [])


def _lowest(*caps: int | None) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)
