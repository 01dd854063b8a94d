"""The owner's lists of what has happened: the changes of controls, and what each job has cost."""

from x402_trust.core import Core
from x402_trust.records.owner import AuditEntry, JobRecord
from x402_trust.store import audit, job_budgets


async def changes(core: Core, offset: int, limit: int) -> list[AuditEntry]:
    return await core.database.read(audit.listing, offset, limit)


async def jobs(core: Core, offset: int, limit: int) -> list[JobRecord]:
    return await core.database.read(job_budgets.listing, core.agent, offset, limit)
