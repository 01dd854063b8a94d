"""The budgets of jobs. A budget belongs to one agent, lasts for ever, and can only be lowered."""

from x402_trust.base.money import usd
from x402_trust.caps.cap import JobLimit
from x402_trust.records.owner import JobRecord
from x402_trust.store import audit
from x402_trust.store.database import Transaction
from x402_trust.store.usage import DAY

_ITS_ROWS = f"scope = 'job' AND span = {DAY} AND wallet = '' AND usage.name = job_budgets.job"
_USED = f"(SELECT coalesce(sum({{}}), 0) FROM usage WHERE {_ITS_ROWS})"
_SELECT = f"SELECT *, {_USED.format('units')} AS spent, {_USED.format('calls')} AS payments FROM job_budgets"


def open_or_lower(db: Transaction, job: JobLimit) -> None:
    row = db.execute("SELECT max_units FROM job_budgets WHERE job = ?", (job.key,)).fetchone()
    if job.limit is None or (row["max_units"] <= job.limit if row else not job.may_open):
        return
    db.execute(
        "INSERT INTO job_budgets VALUES (?, ?, ?, ?, ?) ON CONFLICT (job) DO UPDATE SET max_units = excluded.max_units",
        (job.key, job.agent, job.name, job.limit, db.now_ms),
    )
    before = {"maxUsd": float(usd(row["max_units"]))} if row else None
    by = audit.who(job.agent)
    audit.record(db, by, "job_lowered" if row else "job_opened", job.name, before, {"maxUsd": float(usd(job.limit))})


def get(db: Transaction, job: JobLimit) -> JobRecord | None:
    return next(iter(_records(db, "WHERE job = :job", {"job": job.key})), None)


def listing(db: Transaction, agent: str | None, offset: int, limit: int) -> list[JobRecord]:
    """Newest first. An agent sees only its own jobs."""
    condition = "WHERE agent = :agent" if agent else ""
    values: dict[str, object] = {"agent": agent, "offset": offset, "limit": limit}
    return _records(db, f"{condition} ORDER BY created_at DESC, job LIMIT :limit OFFSET :offset", values)


def _records(db: Transaction, rest: str, values: dict[str, object]) -> list[JobRecord]:
    return [
        JobRecord(
            name=row["name"],
            agent=row["agent"],
            max_usd=usd(row["max_units"]),
            spent_usd=usd(int(row["spent"])),
            payments=int(row["payments"]),
            created_at=row["created_at"],
        )
        for row in db.execute(f"{_SELECT} {rest}", values)
    ]
