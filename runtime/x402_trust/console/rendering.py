"""The templates, and the filters with which they show amounts, times and outcomes."""

import time
from decimal import Decimal
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from x402_trust.base.chains import name_of
from x402_trust.base.money import dollars, units_of
from x402_trust.base.text import plain
from x402_trust.owner import wording
from x402_trust.store.purchases import outcome_of
from x402_trust_api.operations import LOCAL_TOOLS


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("x402_trust.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"money": _money, "moment": _moment, "day": _day, "date": _date, "network": name_of}
    environment.globals |= {
        "outcome_of": outcome_of,
        "rules_in_words": partial(wording.rules, moment=_moment),
        "changes_in": partial(wording.changes_in, moment=_moment),
        "SELLERS_TOOLS": LOCAL_TOOLS,
    }
    return environment


def _as_text(value: object) -> object:
    """Escaping keeps other people's text from becoming markup. This removes the characters that could disguise it."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _money(amount: int | Decimal | float) -> str:
    """An int is in USDC units, and any other number is in dollars."""
    return dollars(amount if isinstance(amount, int) else units_of(amount))


def _moment(epoch_ms: int) -> str:
    return f"{_day(epoch_ms)} {time.strftime('%Y, %H:%M', time.gmtime(epoch_ms // 1000))} UTC"


def _day(epoch_ms: int) -> str:
    return time.strftime("%d %b", time.gmtime(epoch_ms // 1000)).lstrip("0")


def _date(epoch_ms: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(epoch_ms // 1000))
