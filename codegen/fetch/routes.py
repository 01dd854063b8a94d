"""Validates routes and prices, and writes them in the same way whichever document they come from."""

import re
from decimal import Decimal

from codegen.contracts import UNITS_PER_USD
from codegen.errors import SiteError, quoted

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

_PATH = re.compile(r"/(?!/)(?:[A-Za-z0-9_./-]|\{[A-Za-z_][A-Za-z0-9_]*\})*")
_MAX_PATH_LENGTH = 90
_PRICE = re.compile(r"[0-9]{1,6}(\.[0-9]{1,6}0{0,12})?")


def route_name(source: str, method: str, path: str) -> str:
    spelled = re.sub(r"(?<=/):(\w+)", r"{\1}", path)
    if len(spelled) > _MAX_PATH_LENGTH or not _PATH.fullmatch(spelled) or ".." in spelled:
        raise SiteError(f"{source}: {quoted(path)} is not a plain route")
    return f"{method} {spelled}"


def price_units(source: str, route: str, amount: object) -> int:
    if not _PRICE.fullmatch(str(amount)):
        raise SiteError(f"{source}: the price of {route} is {quoted(amount)}, which is not an amount of USDC")
    return int(Decimal(str(amount)) * UNITS_PER_USD)
