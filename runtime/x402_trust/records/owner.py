"""What the owner's commands and `Owner` return. Times are epoch milliseconds, and a cap of None means no limit."""

from typing import Any

from pydantic import Field

from x402_trust.records.calls import Record, Usd


class StoredCaps(Record):
    """Caps for the last 60 minutes, the last 24 hours, and the calendar month in UTC."""

    hourly_usd: Usd | None
    daily_usd: Usd | None
    monthly_usd: Usd | None


class AgentRecord(StoredCaps):
    """An agent. If `allow` lists hosts, it may buy only from them and their subdomains."""

    name: str
    allow: list[str]
    expires_at: int | None
    spent_24h_usd: Usd = Field(alias="spent24hUsd")


class JobRecord(Record):
    """A job's budget, and what the job has cost so far. `agent` is None for a job of the wallet's owner."""

    name: str
    agent: str | None
    max_usd: Usd
    spent_usd: Usd
    payments: int
    created_at: int


class AuditEntry(Record):
    """One change of a control. `before` is None if the control was new, and `after` is None if it was removed."""

    id: int
    at: int
    by: str
    action: str
    subject: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None
