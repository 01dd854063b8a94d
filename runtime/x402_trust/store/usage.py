"""What has been spent, as the caps count it.

Triggers add each payment to the table `usage`, once by minute and once by day in each scope, and take it out again if
it becomes void. A window is then summed from whole days and the minutes before them, so a reading costs the same
however many payments the ledger has.

Most payments are far from every cap. So a payment first reads only an upper bound of each sum, which takes a few rows.
The exact sums are read if a cap would refuse the payment by those bounds.
"""

import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from x402_trust.caps import check
from x402_trust.caps.cap import NO_JOBS, Controls, JobLimit, Jobs, Meter, Periods, Scope, Spender, Usage
from x402_trust.caps.catalogue import CAPS, WALLET_DAY
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment.order import Order
from x402_trust.settings import Limits
from x402_trust.store import agents, controls, holds, retention, withdrawals
from x402_trust.store.database import COUNTED, Transaction

# The two spans of time that a row of the table can cover, in milliseconds.
MINUTE = 60_000
DAY = 86_400_000

# For each scope, as the triggers spell them: the column `wallet` of its rows, and the column `name` from a payment.
_KEYS: dict[Scope, tuple[str, str]] = {
    "wallet": (":wallet", "wallet"),
    "agent": (":wallet", "agent"),
    "host": (":wallet", "coalesce(host, for_host)"),
    "process": ("''", "run"),
    "agent_in_process": ("''", "run || ' ' || agent"),
    "job": ("''", "job"),
    "process_job": ("''", "process_job"),
}
_OWN_REPORTS = (
    "FROM payments INDEXED BY payments_for_host"
    " WHERE for_host = :host AND subject = :subject AND wallet = :wallet AND state != 'void'"
)
_NONCE_OF_THIS_IMPORT = secrets.token_hex(8)


def this_process() -> str:
    """Names this process, so that all its clients share its caps and a forked child has its own."""
    return f"{os.getpid()}-{_NONCE_OF_THIS_IMPORT}"


class Reading(NamedTuple):
    """What counts against one order. The flags tell its reservation what else it has to read or update."""

    usage: Usage
    has_hold: bool
    has_reports: bool
    has_withdrawals: bool
    has_unread_answers: bool


def read(
    db: Transaction,
    wallet: str,
    agent: str | None = None,
    host: str | None = None,
    also: Iterable[Meter] = (),
    jobs: Jobs = NO_JOBS,
) -> Usage:
    """The owner's controls, the wallet's last 24 hours, and the meters of every cap and of `also`."""
    return _read(db, Spender(this_process(), wallet, agent, host, **jobs.keys), jobs, also, None, exact=True).usage


def read_for(db: Transaction, wallet: str, order: Order, *, exact: bool = False) -> Reading:
    """As `read`, with the room that other orders hold. Unless `exact` is set, each sum is only an upper bound.

    An exact reading leaves the order's own reports out of its host's meters.
    """
    spender = Spender(this_process(), wallet, order.agent, order.host, **order.jobs.keys)
    reading = _read(db, spender, order.jobs, (), order.subject, exact=exact)
    if not reading.has_hold:
        return reading
    others = holds.in_force(db)
    own = others.pop((wallet, (order.needed_for or order).identity), None)
    return reading._replace(usage=replace(reading.usage, holds=list(others.values())), has_hold=own is not None)


def refusals(
    db: Transaction, bounds: Reading, order: Order, limits: Limits, amount: int, first: int = 0
) -> list[PaymentRequiredError]:
    """As `check.refusals`, by the exact sums. Each refusal by a cap also says when that cap will have room."""
    # A further report on the same endpoint has a rule of its own, which needs the exact sum of the earlier ones.
    if not ((first and bounds.has_reports) or check.refusals(bounds.usage, limits, amount, first=first)):
        return []
    usage = read_for(db, bounds.usage.spender.wallet, order, exact=True).usage
    if not check.refusals(usage, limits, amount, first=first):
        return []
    history = {level.cap.meter: _history(db, usage, level.cap.meter) for level in check.levels(usage, limits)}
    return check.refusals(replace(usage, history=history), limits, amount, first=first)


def _history(db: Transaction, usage: Usage, meter: Meter) -> list[tuple[int, int]]:
    if not (start := meter.window.start(db.now_ms)):
        return []
    span = MINUTE if start % DAY or db.now_ms - start <= DAY else DAY
    rows = db.execute(
        f"SELECT starts_at, {meter.measure} FROM usage WHERE {_rows_of(meter.scope)} AND name = :name AND span = {span}"
        " AND starts_at > :start ORDER BY starts_at",
        {"wallet": usage.spender.wallet, "name": usage.spender.name_in(meter.scope), "start": start},
    )
    later = [(starts_at + span - 1, size) for starts_at, size in rows]
    # The window may begin within a row. What counts of that row is whatever the later rows do not account for.
    return [(start - start % span + span - 1, usage.used[meter] - sum(size for _, size in later)), *later]


def _read(
    db: Transaction, spender: Spender, jobs: Jobs, also: Iterable[Meter], subject: str | None, *, exact: bool
) -> Reading:
    """It is all one statement, because every purchase asks for it. `has_hold` says whether any order has a hold."""
    values: dict[str, object] = {**vars(spender), "subject": subject, "now": db.now_ms}
    may_have_reports = bool(spender.host and subject)
    sums: dict[Meter, str] = {}
    own_sums: dict[Meter, str] = {}
    for meter in dict.fromkeys([WALLET_DAY, *(cap.meter for cap in CAPS), *also]):
        if (name := spender.name_in(meter.scope)) is None:
            continue
        n, start = len(sums), meter.window.start(db.now_ms)
        values[f"name{n}"] = name
        if not exact:
            span = DAY if start % DAY == 0 or db.now_ms - start >= DAY else MINUTE
            values[f"start{n}"] = start - start % span
            sums[meter] = f"({_rows(n, meter.scope, meter.measure, span)} AND starts_at >= :start{n})"
            continue
        minute = start - start % MINUTE
        values |= {f"start{n}": start, f"minute{n}": minute, f"day{n}": minute + -minute % DAY}
        sums[meter] = _exact_sum(n, meter.scope, meter.measure, whole_days=start % DAY == 0)
        if meter.scope == "host" and may_have_reports:
            each = 1 if meter.measure == "calls" else COUNTED
            own_sums[meter] = f"(SELECT coalesce(sum({each}), 0) {_OWN_REPORTS} AND created_at >= :start{n})"

    has_reports = f"EXISTS (SELECT 1 {_OWN_REPORTS})" if may_have_reports else "0"
    flags = [holds.ANY, has_reports, withdrawals.ANY_RECENT, retention.ANY_UNREAD]
    stored, tables = _controls_in_sql(spender)
    columns = ", ".join([*flags, *stored, *sums.values(), *own_sums.values()])
    row = iter(db.execute(f"SELECT {columns} FROM {tables}", values).fetchone())
    found, controls = [bool(flag) for flag in islice(row, len(flags))], _controls(list(islice(row, len(stored))), jobs)
    used = dict(zip(sums, map(int, islice(row, len(sums))), strict=True))
    own = dict(zip(own_sums, map(int, row), strict=True))
    used |= {meter: used[meter] - figure for meter, figure in own.items()}
    return Reading(Usage(spender, controls, used, db.now_ms, own_reports=own), *found)


def _controls_in_sql(spender: Spender) -> tuple[list[str], str]:
    """The columns that `_controls` reads, and their tables. An agent or a job is looked up only if there is one."""
    job_budgets = [
        f"(SELECT max_units FROM job_budgets WHERE job = :{scope})" if name else "NULL"
        for scope, name in (("job", spender.job), ("process_job", spender.process_job))
    ]
    columns = [controls.FROZEN, *controls.BUDGET, *job_budgets]
    if spender.agent is None:
        return columns, controls.WITH_BUDGETS
    of_the_agent = [f"agents.{column}" for column in ("frozen", *agents.RULES)]
    return columns + of_the_agent, f"{controls.WITH_BUDGETS} LEFT JOIN agents ON agents.name = :agent"


def _controls(values: Sequence[Any], jobs: Jobs) -> Controls:
    frozen, hourly, daily, monthly, job, process_job, *of_the_agent = values
    agent_frozen, rules = (of_the_agent[0], agents.rules_of(of_the_agent[1:])) if of_the_agent else (False, None)
    budgets = _budget(jobs.own, job), _budget(jobs.of_the_process, process_job)
    return Controls(bool(frozen), Periods(hourly, daily, monthly), rules, *budgets, bool(agent_frozen))


def _budget(job: JobLimit | None, stored: int | None) -> int:
    given = job.limit if job and (job.may_open or stored is not None) else None
    return min((limit for limit in (given, stored) if limit is not None), default=0)


def _rows_of(scope: Scope) -> str:
    """SQL for the rows of `usage` that count this scope. A job has the same rows, whoever has named it."""
    return f"scope = '{'job' if scope == 'process_job' else scope}' AND wallet = {_KEYS[scope][0]}"


def _rows(n: int, scope: Scope, measure: str, span: int) -> str:
    """SQL that sums the nth meter's rows of one span. The caller adds the times."""
    return (
        f"SELECT coalesce(sum({measure}), 0) FROM usage WHERE {_rows_of(scope)} AND name = :name{n} AND span = {span}"
    )


def _exact_sum(n: int, scope: Scope, measure: str, *, whole_days: bool) -> str:
    """SQL for the nth meter: the whole days, plus the minutes before them, less the part of a minute that is too old.

    That part is looked up among this wallet's payments. So a process that pays from several wallets can have a payment
    counted for up to a minute too long, which is the safe side.
    """
    name = _KEYS[scope][1]
    days = f"({_rows(n, scope, measure, DAY)} AND starts_at >= :day{n})"
    minutes = f"({_rows(n, scope, measure, MINUTE)} AND starts_at >= :minute{n} AND starts_at < :day{n})"
    too_old = (
        f"(SELECT coalesce(sum({1 if measure == 'calls' else COUNTED}), 0) FROM payments WHERE wallet = :wallet"
        f" AND created_at >= :minute{n} AND created_at < :start{n} AND state != 'void' AND {name} = :name{n})"
    )
    return days if whole_days else f"{days} + {minutes} - {too_old}"


def by_day(db: Transaction, wallet: str, since: int) -> dict[int, int]:
    """What the wallet has spent on each day in UTC, by the start of the day."""
    rows = db.execute(
        f"SELECT starts_at, units FROM usage WHERE {_rows_of('wallet')} AND name = :wallet AND span = {DAY}"
        " AND starts_at >= :since",
        {"wallet": wallet, "since": since},
    )
    return {row["starts_at"]: row["units"] for row in rows}


def paying_wallets(db: Transaction, agent: str | None = None) -> list[str]:
    """The wallets that have ever paid, or that this agent has paid from. The most recently used come first."""
    rows = db.execute(
        f"SELECT wallet FROM usage WHERE scope = :scope AND span = {DAY} AND name = coalesce(:agent, name)"
        " AND calls > 0 GROUP BY wallet ORDER BY max(starts_at) DESC, wallet",
        {"scope": "agent" if agent else "wallet", "agent": agent},
    )
    return [row["wallet"] for row in rows]


def busiest_hosts(db: Transaction, wallet: str, since: int, limit: int) -> list[str]:
    """The hosts that the wallet has paid the most, from the start of the day of `since`."""
    rows = db.execute(
        f"SELECT name FROM usage WHERE scope = 'host' AND span = {DAY} AND wallet = ? AND starts_at >= ? AND calls > 0"
        " GROUP BY name ORDER BY sum(units) DESC, name LIMIT ?",
        (wallet, since - since % DAY, limit),
    )
    return [row["name"] for row in rows]
