"""An agent's rules and an entry of the audit in words, for the command line and the console.

Each of those has its own way to show a time, which it passes as `moment`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from x402_trust.base.money import dollars, units_of

if TYPE_CHECKING:
    from x402_trust.caps.cap import AgentRules, Periods
    from x402_trust.records.owner import AuditEntry

Moment = Callable[[int], str]

_SPANS = {"hourly": "in an hour", "daily": "in 24 hours", "monthly": "in a month"}


def rules(given: AgentRules, moment: Moment) -> str:
    """Such as "$2.00 in 24 hours, only to example.com, until 2027-06-30 00:00"."""
    return ", ".join([" and ".join(caps(given.caps)), *restrictions(given, moment)])


def caps(given: Periods) -> list[str]:
    return [f"{dollars(cap)} {_SPANS[name]}" for name, cap in given._asdict().items() if cap is not None]


def restrictions(given: AgentRules, moment: Moment) -> list[str]:
    sellers = [f"only to {', '.join(given.sellers)}"] if given.sellers else []
    return sellers + ([f"until {moment(given.expires_at)}"] if given.expires_at else [])


def changes_in(entry: AuditEntry, moment: Moment) -> Iterator[str]:
    """One line for each value that changed, such as "daily: from $1.00 to $2.00"."""
    before, after = entry.before or {}, entry.after or {}
    for name in {**before, **after}:
        old, new = (_value(name, state.get(name), moment) for state in (before, after))
        if old != new:
            label = re.sub("[A-Z]", lambda letter: f" {letter[0].lower()}", name.removesuffix("Usd").removesuffix("At"))
            yield f"{label}: from {old} to {new}" if entry.before else f"{label}: {new}"


def _value(name: str, value: Any, moment: Moment) -> str:
    if value in (None, []):
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name.endswith("Usd"):
        return dollars(units_of(value))
    return moment(value) if name.endswith("At") else ", ".join(value) if isinstance(value, list) else str(value)
