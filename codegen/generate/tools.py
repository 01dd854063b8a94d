"""Joins the overlay's tools with the contract's routes and prices."""

import keyword
import re
from dataclasses import dataclass

from codegen.contracts import Contract, usd
from codegen.errors import BuildError
from codegen.generate.answers import Answer, answer_name
from codegen.generate.names import pascal_case
from codegen.generate.parameters import Parameter, plan_parameter
from codegen.overlays import Argument, Overlay, ServiceTool, Subject, ToolEntry, place

TIER = "{tier}"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    price: int
    capacity: int | None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


@dataclass(frozen=True)
class Operation:
    routes: list[Route]
    model: str
    schema_type: str | None
    schema_major: int | None
    signed: bool
    marker: str | None
    subject: Subject | None
    cacheable: bool
    timeout_factor: int


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    description: str
    parameters: list[Parameter]
    spends: bool
    effect: str
    open_world: bool
    operation: Operation | None

    @property
    def method(self) -> str:
        return self.name.removeprefix("x402_")

    @property
    def arguments(self) -> str:
        return f"{pascal_case(self.method)}Arguments"

    @property
    def read_only(self) -> bool:
        # Polling is not read-only, because it advances the stored cursors.
        return not self.spends and self.effect == "reads"

    @property
    def destructive(self) -> bool:
        return self.effect == "overwrites"

    @property
    def idempotent(self) -> bool:
        return not self.spends and self.effect in ("reads", "overwrites")


def route_names(tool: ServiceTool, contract: Contract) -> list[str]:
    """The tool's route. For a tool with tiers, the route of each tier, from the smallest to the largest."""
    if TIER not in tool.route:
        return [tool.route]
    pattern = re.escape(tool.route).replace(re.escape(TIER), "[0-9]+")
    tiers = [(route.capacity, name) for name, route in contract.manual.routes.items() if route.capacity]
    return [name for _, name in sorted(tiers) if re.fullmatch(pattern, name)]


def plan_tools(contract: Contract, overlay: Overlay, answers: dict[str, Answer], roots: dict[str, str]) -> list[Tool]:
    routes = {name: _routes(name, entry, contract) for name, entry in overlay.tools.service.items()}
    tools = []
    for name, entry in overlay.tools.service.items():
        where = place("tools.yaml", "service", name)
        answer = answer_name(name, entry)
        spends = any(route.price for route in routes[name])
        schema_type = answer if entry.signed and answers[answer].is_schema_type else None
        operation = Operation(
            routes=routes[name],
            model=roots[answer],
            schema_type=schema_type,
            schema_major=answers[answer].major,
            signed=entry.signed,
            marker=None if schema_type else entry.marker,
            subject=entry.subject,
            cacheable=spends and entry.effect == "reads",
            timeout_factor=entry.timeout_factor,
        )
        by_rule = {"fresh": overlay.tools.fresh} if operation.cacheable else {}
        by_rule |= {"payment": overlay.tools.payment} if spends else {}
        by_rule |= {"idempotency_key": overlay.tools.idempotency_key} if spends and not operation.cacheable else {}
        capacities = [route.capacity for route in routes[name] if route.capacity]
        parameters = _parameters(entry, by_rule, entry.route, capacities, where)
        _check_request(entry, parameters, contract, where)
        description = _description(name, entry, routes, where)
        tools.append(Tool(name, entry.title, description, parameters, spends, entry.effect, True, operation))

    for name, local in overlay.tools.local.items():
        where = place("tools.yaml", "local", name)
        description, parameters = _description(name, local, routes, where), _parameters(local, {}, None, [], where)
        tools.append(
            Tool(name, local.title, description, parameters, local.spends, local.effect, local.open_world, None)
        )

    for tool in tools:
        if keyword.iskeyword(tool.method) or sum(other.arguments == tool.arguments for other in tools) > 1:
            raise BuildError(f"{place('tools.yaml', tool.name)}: Python or another tool already has this name")
    return tools


def redundant_unlisted(contract: Contract, overlay: Overlay) -> list[str]:
    return [
        f"{place('tools.yaml', 'service', name, 'unlisted')}: redundant, as the site now lists the route; remove it"
        for name, tool in overlay.tools.service.items()
        if tool.unlisted and contract.lists(route_names(tool, contract))
    ]


def _routes(name: str, tool: ServiceTool, contract: Contract) -> list[Route]:
    names = route_names(tool, contract)
    if not names or not (tool.unlisted or contract.lists(names)):
        raise BuildError(
            f"{place('tools.yaml', 'service', name, 'route')}: the site does not list {tool.route}. "
            "Correct the route, remove the tool, or add `unlisted: <how we know of it>`"
        )
    routes = []
    for each in names:
        method, path = each.split(" ")
        capacity = contract.manual.routes[each].capacity if TIER in tool.route else None
        routes.append(Route(method, path, contract.price(each), capacity))
    return routes


def _parameters(
    tool: ToolEntry, by_rule: dict[str, Argument], route: str | None, capacities: list[int], where: str
) -> list[Parameter]:
    parameters: dict[str, Parameter] = {}
    for name, argument in [*tool.arguments.items(), *by_rule.items()]:
        parameter = plan_parameter(name, argument, route, capacities, f"{where}.arguments.{name}")
        if parameters.setdefault(parameter.attribute, parameter) is not parameter:
            raise BuildError(f"{where}.arguments.{name}: the tool already has an argument {parameter.attribute}")
    return list(parameters.values())


def _check_request(tool: ServiceTool, parameters: list[Parameter], contract: Contract, where: str) -> None:
    """Refuse a tool that could never make a request that the service accepts."""
    placeholders = set(re.findall(r"\{(\w+)\}", tool.route.replace(TIER, "")))
    filled = {each.wire[0] for each in parameters if each.location == "path" and each.required}
    if unmatched := sorted(placeholders ^ filled):
        raise BuildError(f"{where}: {{{unmatched[0]}}} must be both in the route and the wire of a required argument")
    if tool.subject and tool.subject.argument not in [each.attribute for each in parameters]:
        raise BuildError(f"{where}.subject: the tool has no argument {tool.subject.argument}")
    for name in route_names(tool, contract):
        if (route := contract.openapi.routes.get(name)) is None:
            continue
        for location, shape in (("query", route.query), ("body", route.body)):
            sent = {each.wire[0] for each in parameters if each.location == location and each.required}
            if missing := sorted(set(shape.get("required", ())) - sent):
                raise BuildError(f"{where}.arguments: {name} requires {', '.join(missing)}; add it as required")


def _description(name: str, tool: ToolEntry, routes: dict[str, list[Route]], where: str) -> str:
    if re.search(r"\$\d", tool.description):
        raise BuildError(f"{where}.description: write {{cost}} or {{price}}, so that the price comes from the contract")

    def fill(match: re.Match[str]) -> str:
        priced = match[2] or name
        if priced not in routes:
            raise BuildError(f"{where}.description: {priced} is not one of the service's tools, so it has no price")
        price = price_text(routes[priced])
        if match[1] == "price":
            return price
        return f"Costs {price}" if any(route.price for route in routes[priced]) else "Free"

    return re.sub(r"\{(cost|price)(?: (\w+))?\}", fill, " ".join(tool.description.split()))


def price_text(routes: list[Route]) -> str:
    prices = [route.price for route in routes]
    if not any(prices):
        return "free"
    return usd(prices[0]) if len(set(prices)) == 1 else f"{usd(min(prices))} to {usd(max(prices))}"
