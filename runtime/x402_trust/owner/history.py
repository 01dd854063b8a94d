"""The owner's lists of what has happened: the changes of controls, and what each job and each day has cost."""

from x402_trust.core import Core
from x402_trust.owner.levels import wallets_in_view
from x402_trust.records.owner import AuditEntry, JobRecord
from x402_trust.store import audit, job_budgets, usage
from x402_trust.store.database import Transaction


async def changes(core: Core, offset: int, limit: int) -> list[AuditEntry]:
    return await core.database.read(audit.listing, offset, limit)


async def jobs(core: Core, offset: int, limit: int) -> list[JobRecord]:
    return await core.database.read(job_budgets.listing, core.agent, offset, limit)


async def by_day(core: Core, days: int) -> dict[int, int]:
    """The USDC units that were spent on each of the last days in UTC, by the start of the day, oldest first."""

    def read(db: Transaction) -> dict[int, int]:
        starts = range(db.now_ms - db.now_ms % usage.DAY - (days - 1) * usage.DAY, db.now_ms + 1, usage.DAY)
        of_each = [usage.by_day(db, wallet, starts[0]) for wallet in wallets_in_view(db, core)]
        return {start: sum(spent.get(start, 0) for spent in of_each) for start in starts}

    return await core.database.read(read)
