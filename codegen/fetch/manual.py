"""Extracts the facts from llms.txt. If a fact cannot be found, the error names it. We never return an empty table."""

import re

from codegen.contracts import Manual, ManualRoute
from codegen.errors import SiteError
from codegen.fetch.routes import METHODS, price_units, route_name
from codegen.fetch.schemas import FIELD_NAME, VALUE

PATH = "/llms.txt"

_BULLET = re.compile(rf"`?(?:({'|'.join(METHODS)}) )?(/[^\s?`]*?)(?:\?([^\s`]*?))?`?[:,]?(?: |$)")
_PRICE = re.compile(r"\$([0-9][0-9.,]{0,24}) ?(?:/ ?|per )call")
_TIER = re.compile(rf"(/[\w./-]{{1,90}}) \((?:≤|<=|up to) ?([0-9]{{1,6}}) endpoints, ~?{_PRICE.pattern}\)")
_SIZES = re.compile(r"\{([0-9|]+)\}")
_ENUM_LEADS = {
    "recommendation": "recommendation is one of",
    "grade": "grade is one of",
    "severity": "severity (?:of|is one of)",
}


def read_manual(text: str) -> Manual:
    sections = {
        heading.lower(): body
        for heading, _, body in (section.partition("\n") for section in re.split(r"(?m)^#+ ", text))
    }
    prose = " ".join(text.split())
    routes = _free_routes(sections, "free endpoints") | _free_routes(sections, "watch management")
    return Manual(
        tools=_tools(prose),
        routes=routes | _paid_routes(sections),
        enums={name: _enum(prose, name, lead) for name, lead in _ENUM_LEADS.items()},
    )


def _unreadable(fact: str) -> SiteError:
    return SiteError(f"{PATH}: cannot find {fact}. If the wording has changed, adapt codegen/fetch/manual.py")


def _tools(prose: str) -> dict[str, str]:
    tools: dict[str, str] = {}
    for cost in ("free", "paid"):
        sentence = re.search(rf"Tools \({cost}\):(.*?)(?:\. |Tools \(|#|$)", prose)
        names = re.findall(r"\bx402_[a-z0-9_]{1,50}\b", sentence[1]) if sentence else []
        if not names:
            raise _unreadable(f"the list of {cost} tools")
        if twice := sorted(tools.keys() & set(names)):
            raise _unreadable(f"whether {twice[0]} is free or paid, as it is in both lists")
        tools |= dict.fromkeys(names, cost)
    return tools


def _bullets(sections: dict[str, str], title: str) -> list[tuple[re.Match[str], str]]:
    """The bullet points in a section that begin with a route, each with the match for that route."""
    body = next((body for heading, body in sections.items() if heading.startswith(title)), "")
    bullets = [" ".join(bullet.split()) for bullet in re.split(r"(?m)^[-*] ", body)[1:]]
    found = [(lead, bullet) for bullet in bullets if (lead := _BULLET.match(bullet[:300]))]
    if not found:
        raise _unreadable(f'the routes under the heading "{title}"')
    return found


def _free_routes(sections: dict[str, str], title: str) -> dict[str, ManualRoute]:
    routes: dict[str, ManualRoute] = {}
    for lead, _ in _bullets(sections, title):
        names = {pair.partition("=")[0] for pair in (lead[3] or "").split("&")}
        query = sorted(name for name in names if FIELD_NAME.fullmatch(name))
        routes[route_name(PATH, lead[1] or "GET", lead[2])] = ManualRoute(query=query)
    return routes


def _paid_routes(sections: dict[str, str]) -> dict[str, ManualRoute]:
    routes: dict[str, ManualRoute] = {}
    for lead, bullet in _bullets(sections, "paid endpoints"):
        method, path = lead[1] or "POST", lead[2]
        if sizes := _SIZES.search(path):
            routes |= _tiers(method, bullet, sizes[1].split("|"))
            continue
        route = route_name(PATH, method, path)
        prices = {price_units(PATH, route, amount) for amount in _PRICE.findall(bullet)}
        if len(prices) != 1:
            raise _unreadable(f"one price for {route}")
        routes[route] = ManualRoute(price=prices.pop())
    if not any(route.capacity for route in routes.values()):
        raise _unreadable("the bulk tiers")
    return routes


def _tiers(method: str, bullet: str, sizes: list[str]) -> dict[str, ManualRoute]:
    tiers = {}
    for path, capacity, amount in _TIER.findall(bullet):
        route = route_name(PATH, method, path)
        tiers[route] = ManualRoute(price=price_units(PATH, route, amount), capacity=int(capacity))
    for size in sizes:
        if not any(route.endswith(f"-{size}") and tier.capacity for route, tier in tiers.items()):
            raise _unreadable(f"the size and price of the bulk tier {size}")
    return tiers


def _enum(prose: str, name: str, lead: str) -> list[str]:
    sentence = re.search(rf"\b{lead}:? (.{{1,1000}}?)(?:\.(?: |$)| \(|;)", prose)
    # The last value may be followed by an explanation that starts with "for".
    items = re.split(r",? or |, ", sentence[1].partition(" for ")[0]) if sentence else []
    values = [item.strip('"`') for item in items]
    if len(values) < 2 or not all(VALUE.fullmatch(value) for value in values):
        raise _unreadable(f"the values of {name}")
    return values
