"""What has been spent, as the caps count it.

Triggers add each payment to the table `usage`, once by minute and once by day in each scope, and take it out again if
it becomes void. A window is then summed from whole days and the minutes before them, so a reading costs the same
however many payments the ledger has.
"""

import os
import secrets
from collections.abc import Iterable
from functools import lru_cache

from x402_trust.caps.cap import Controls, Meter, Scope, Spender, Usage
from x402_trust.caps.catalogue import CAPS, WALLET_DAY
from x402_trust.store import agents, controls
from x402_trust.store.database import Transaction

# The two spans of time that a row of the table can cover, in milliseconds.
MINUTE = 60_000
DAY = 86_400_000

# For each scope, as the triggers spell them: the column `wallet` of its rows, and the column `name` from a payment.
_KEYS: dict[Scope, tuple[str, str]] = {
    "wallet": (":wallet", "wallet"),
    "agent": (":wallet", "agent"),
    "host": (":wallet", "host"),
    "process": ("''", "run"),
    "agent_in_process": ("''", "run || ' ' || agent"),
}
_NONCE_OF_THIS_IMPORT = secrets.token_hex(8)


def this_process() -> str:
    """Names this process, so that all its clients share its caps and a forked child has its own."""
    return f"{os.getpid()}-{_NONCE_OF_THIS_IMPORT}"


def read(
    db: Transaction, wallet: str, agent: str | None = None, host: str | None = None, also: Iterable[Meter] = ()
) -> Usage:
    """The owner's controls, the wallet's last 24 hours, and the meters of every cap and of `also`.

    They are read in one statement, because every purchase asks for them twice.
    """
    spender = Spender(this_process(), wallet.lower(), agent, host)
    values: dict[str, object] = {"wallet": spender.wallet, "agent": agent}
    sums: dict[Meter, str] = {}
    for meter in dict.fromkeys([WALLET_DAY, *(cap.meter for cap in CAPS), *also]):
        if (name := spender.name_in(meter.scope)) is not None:
            n, start = len(sums), meter.window.start(db.now_ms)
            minute = start - start % MINUTE
            values |= {f"name{n}": name, f"start{n}": start, f"minute{n}": minute, f"day{n}": minute + -minute % DAY}
            sums[meter] = _sum(n, meter.scope, meter.measure, whole_days=start % DAY == 0)
    columns = [controls.FROZEN, controls.BUDGET, agents.DAILY_CAP, *sums.values()]
    frozen, daily, agent_daily, *used = db.execute(f"SELECT {', '.join(columns)}", values).fetchone()
    return Usage(spender, Controls(bool(frozen), daily, agent_daily), dict(zip(sums, map(int, used), strict=True)))


@lru_cache(256)
def _sum(n: int, scope: Scope, measure: str, *, whole_days: bool) -> str:
    """SQL for the nth meter: the whole days, plus the minutes before them, less the part of a minute that is too old.

    That part is looked up among this wallet's payments. So a process that pays from several wallets can have a payment
    counted for up to a minute too long, which is the safe side.
    """
    wallet, name = _KEYS[scope]
    rows = (
        f"SELECT coalesce(sum({measure}), 0) FROM usage WHERE scope = '{scope}' AND wallet = {wallet}"
        f" AND name = :name{n}"
    )
    days = f"({rows} AND span = {DAY} AND starts_at >= :day{n})"
    minutes = f"({rows} AND span = {MINUTE} AND starts_at >= :minute{n} AND starts_at < :day{n})"
    too_old = (
        f"(SELECT coalesce(sum({1 if measure == 'calls' else 'amount'}), 0) FROM payments WHERE wallet = :wallet"
        f" AND created_at >= :minute{n} AND created_at < :start{n} AND state != 'void' AND {name} = :name{n})"
    )
    return days if whole_days else f"{days} + {minutes} - {too_old}"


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
        (wallet.lower(), since - since % DAY, limit),
    )
    return [row["name"] for row in rows]
