"""A wallet's budget: a daily cap that is stored in the ledger, so that every process has to keep to it.

Amounts are in USDC units, and a cap of None means no limit.
"""

from typing import NamedTuple

from x402_trust.caps.catalogue import WALLET_DAY
from x402_trust.core import Core
from x402_trust.owner.coverage import covered_wallet, warnings_if_misplaced
from x402_trust.owner.levels import wallets_in_view
from x402_trust.store import controls, usage
from x402_trust.store.database import Transaction


class WalletBudget(NamedTuple):
    address: str
    stored: int | None
    # What the wallet has spent in the last 24 hours.
    spent: int


class Budget(NamedTuple):
    # The stored cap. For a process without a wallet key, it is the lowest cap that is stored for any wallet.
    stored: int | None
    # The lower of the stored cap and this process's X402_MAX_DAILY_USD.
    in_force: int | None
    wallets: list[WalletBudget]


class BudgetChange(NamedTuple):
    # The caps that were replaced or removed, by wallet. A cap that applied to every wallet is listed under None.
    replaced: dict[str | None, int]
    warnings: list[str]


async def get(core: Core) -> Budget:
    def read(db: Transaction) -> Budget:
        readings = (usage.read(db, wallet) for wallet in wallets_in_view(db, core))
        wallets = [WalletBudget(each.spender.wallet, each.controls.daily, each.used[WALLET_DAY]) for each in readings]
        if wallets:
            stored = _lowest(*(wallet.stored for wallet in wallets))
        else:
            _, stored = controls.of_wallet(db, covered_wallet(core))
        return Budget(stored, _lowest(stored, core.payer.limits.daily), wallets)

    return await core.database.read(read)


async def change(core: Core, daily: int | None) -> BudgetChange:
    """Store a new daily cap, or remove the stored one if `daily` is None."""

    def store(db: Transaction, wallet: str) -> dict[str | None, int]:
        if wallet == controls.EVERY_WALLET:
            replaced = controls.budgets(db)
        else:
            _, before = controls.of_wallet(db, wallet)
            replaced = {} if before is None else {wallet: before}
        controls.set_budget(db, wallet, daily)
        return {None if each == controls.EVERY_WALLET else each: cap for each, cap in replaced.items()}

    replaced = await core.database.write(store, covered_wallet(core))
    return BudgetChange(replaced, [] if daily is None else await warnings_if_misplaced(core, "cap"))


def _lowest(*caps: int | None) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)
