"""Statements of where the money went: every payment of a period, and exact totals by host, agent or day."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from x402_trust.base.money import UNITS_PER_USD, usd
from x402_trust.base.text import escape_formulas
from x402_trust.core import Core
from x402_trust.errors import ArgumentError
from x402_trust.payment.ledger import Entry
from x402_trust.payment.reconciler import MAX_ENTRIES
from x402_trust.store import payments, statements
from x402_trust.store.statements import Line

COLUMNS = (
    *("id", "time", "outcome", "amount_usd", "amount", "agent", "host", "tool", "subject"),
    *("network", "payer", "payee", "nonce", "transaction", "delivered", "http_status", "max_amount_usd"),
)
OWNER = "(owner)"
_FOREVER = 2**62

_GROUPS: dict[str | None, Callable[[Line], str]] = {
    None: lambda line: "",
    "host": lambda line: line.host or urlsplit(line.api_base).hostname or "",
    "agent": lambda line: line.agent or OWNER,
    "day": lambda line: time.strftime("%Y-%m-%d", time.gmtime(line.created_at // 1000)),
}
# A payment that is reserved or sent may still be charged, so an export shows its outcome as "unknown" too.
_OUTCOMES = {"settled": "settled", "void": "void"}


class Period(NamedTuple):
    """A span of time, in epoch milliseconds."""

    since: int
    until: int

    @classmethod
    def between(cls, since: int | None, until: int | None) -> "Period":
        """None leaves that end of the period open."""
        period = cls(since or 0, _FOREVER if until is None else until)
        if period.since >= period.until:
            raise ArgumentError(
                "invalid_arguments",
                "The start (--since) is not before the end (--until).",
                "Give the earlier date first.",
            )
        return period


@dataclass
class Total:
    """Sums in USDC units. Void payments moved no money and are not counted.

    `undelivered` is the part of `settled` for which no answer came.
    """

    settled: int = 0
    payments: int = 0
    unknown: int = 0
    unknown_payments: int = 0
    undelivered: int = 0
    undelivered_payments: int = 0

    def add(self, line: Line) -> None:
        if line.state == "settled":
            self.settled, self.payments = self.settled + line.amount, self.payments + 1
            if not line.delivered:
                self.undelivered += line.amount
                self.undelivered_payments += 1
        else:
            self.unknown, self.unknown_payments = self.unknown + line.amount, self.unknown_payments + 1

    def to_json(self) -> dict[str, float]:
        return {
            "settledUsd": float(usd(self.settled)),
            "settled": self.settled,
            "payments": self.payments,
            "unknownUsd": float(usd(self.unknown)),
            "unknown": self.unknown,
            "unknownPayments": self.unknown_payments,
            "undeliveredUsd": float(usd(self.undelivered)),
            "undelivered": self.undelivered,
            "undeliveredPayments": self.undelivered_payments,
        }


async def statement(
    core: Core,
    period: Period,
    by: str | None,
    export: Callable[[Iterable[tuple[Any, ...]]], object] | None,
    *,
    only_undelivered: bool = False,
) -> tuple[Total, dict[str, Total]]:
    """Return the total for the period, and a total for each group if `by` is "host", "agent" or "day".

    `export` is called with one page of payments at a time, oldest first. Each payment is a row of `COLUMNS`.
    """
    scope = statements.Filter(core.payer.wallet or None, core.agent, *period)
    await _reconcile(core, scope)
    total, groups, group_of = Total(), defaultdict[str, Total](Total), _GROUPS[by]
    for after in range(0, await core.database.read(payments.newest_id), statements.PAGE):
        lines = await core.database.read(statements.page, scope, after)
        if only_undelivered:
            lines = [line for line in lines if line.state == "settled" and not line.delivered]
        for line in lines:
            if line.state != "void":
                total.add(line)
                groups[group_of(line)].add(line)
        if export:
            export(map(row_of, lines))
    return total, dict(sorted(groups.items())) if by else {}


async def undelivered(core: Core, period: Period) -> list[Entry]:
    """The payments of the period that were charged and brought no answer, oldest first."""
    scope = statements.Filter(core.payer.wallet or None, core.agent, *period)
    await _reconcile(core, scope)
    return await core.database.read(statements.undelivered, scope)


async def _reconcile(core: Core, scope: statements.Filter) -> None:
    """Ask the chain about unresolved payments, and repeat until a round resolves none of them."""
    before: list[int] = []
    while entries := await core.database.read(statements.unresolved, scope, 0, MAX_ENTRIES):
        if before == (before := [entry.id for entry in entries]):
            return
        await core.payer.reconciler.resolve(entries)


def row_of(line: Line) -> tuple[Any, ...]:
    """A payment as a row of `COLUMNS`."""
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(line.created_at // 1000))
    return (
        *(line.id, moment, _OUTCOMES.get(line.state, "unknown"), _decimal(line.amount), line.amount, line.agent),
        *(_GROUPS["host"](line), line.tool, line.subject, line.network),
        *(line.payer, line.pay_to, line.nonce, line.tx_hash, line.delivered, line.answer_status),
        None if line.max_amount is None else _decimal(line.max_amount),
    )


def _decimal(units: int) -> str:
    whole, fraction = divmod(units, UNITS_PER_USD)
    return f"{whole}.{fraction:06}"


def csv_field(value: object) -> object:
    if type(value) is str:
        return escape_formulas(value)
    return str(value).lower() if type(value) is bool else value
