"""Checks that llms.txt, openapi.json, the overlay and the shipped signing keys agree with each other.

A refresh takes care of a change, but not of a disagreement. That lasts until a person or the service resolves it.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from codegen.checkout import OVERLAY, PINNED_KEYS
from codegen.contracts import Contract, usd
from codegen.drift.changes import Change, Impact
from codegen.errors import BuildError, SiteError
from codegen.fetch.keys import read_keys
from codegen.generate.names import TAKEN_ATTRIBUTES, snake_case
from codegen.generate.tools import Tool, route_names
from codegen.overlays import Overlay
from codegen.shapes import CHILDREN, Shape, describe, kinds, pointer

_TOOLS_FILE = (OVERLAY / "tools.yaml").as_posix()


def cross_check(root: Path, contract: Contract, overlay: Overlay) -> Iterator[Change]:
    yield from _tools(contract, overlay)
    yield from _prices(contract)
    yield from _enums(contract, overlay)
    yield from _unpinned_keys(root, contract)


def check_arguments(contract: Contract, tools: list[Tool]) -> Iterator[Change]:
    """Report the arguments that a tool sends and openapi.json does not accept."""
    for tool in tools:
        for name in map(str, tool.operation.routes if tool.operation else ()):
            if name not in contract.openapi.routes:
                continue
            for parameter in tool.parameters:
                if parameter.location not in ("query", "body"):
                    continue
                declared = getattr(contract.openapi.routes[name], parameter.location).get("properties", {})
                at = pointer("/openapi/routes", name, parameter.location, "properties", parameter.wire[0])
                sent = kinds({"type": parameter.json_types}) if len(parameter.wire) == 1 else {"object"}
                shape = declared.get(parameter.wire[0])
                if shape is None:
                    yield Change(Impact.REVIEW, at, f"{tool.name} sends this argument, which openapi.json lacks")
                elif kinds(shape) and not kinds(shape) & sent:
                    yield Change(Impact.REVIEW, at, f"{tool.name} does not send this argument as {describe(shape)}")
                elif (declared_values := _closed_values(shape)) and (
                    refused := _closed_values(parameter.schema) - declared_values
                ):
                    summary = f"{tool.name} offers {', '.join(sorted(refused))}, which openapi.json does not take"
                    yield Change(Impact.REVIEW, at, summary)


def _closed_values(shape: Shape) -> set[str]:
    member = shape.get("items", shape)
    return set() if member.get("open") else set(member.get("enum", ()))


def _tools(contract: Contract, overlay: Overlay) -> Iterator[Change]:
    named, ours = contract.manual.tools, overlay.tools.service
    for name in sorted(named.keys() | ours.keys()):
        at = pointer("/manual/tools", name)
        if name not in ours:
            summary = f"llms.txt names a tool that the overlay lacks; add this under `service` in {_TOOLS_FILE}"
            yield Change(Impact.REVIEW, at, summary, tuple(_draft_entry(name, contract, overlay)))
        elif name not in named:
            summary = f"the overlay has a tool that llms.txt lacks; remove this from `service` in {_TOOLS_FILE}"
            yield Change(Impact.REVIEW, at, summary, (f"  {name}:", f"    route: {ours[name].route}"))
        elif (routes := route_names(ours[name], contract)) and (ours[name].unlisted or contract.lists(routes)):
            cost = "paid" if any(map(contract.price, routes)) else "free"
            if cost != named[name]:
                yield Change(Impact.REVIEW, at, f"llms.txt calls the tool {named[name]}, but its route is {cost}")


def _draft_entry(name: str, contract: Contract, overlay: Overlay) -> Iterator[str]:
    """Draft the overlay's entry for a new tool. It gets the unused route that shares most words with its name."""
    used = {route for tool in overlay.tools.service.values() for route in route_names(tool, contract)}
    words = set(name.split("_")) - {"x402"}

    def likeness(candidate: str) -> int:
        return len(words & set(snake_case(candidate).split("_")))

    unused = sorted((contract.openapi.routes.keys() | contract.manual.routes.keys()) - used)
    fitting = [each for each in unused if bool(contract.price(each)) == (contract.manual.tools[name] == "paid")]
    route = max(
        filter(likeness, fitting), key=lambda each: (likeness(each), each in contract.openapi.routes), default=""
    )
    answer = max(filter(likeness, sorted(contract.schemas.keys() - overlay.schema_names())), key=likeness, default="")
    yield f"  {name}:"
    yield f"    title: {name.removeprefix('x402_').replace('_', ' ').capitalize()}"
    yield "    description: <when to use it, in our words>. {cost}."
    yield f"    route: {route or '<METHOD /path>'}"
    if answer:
        yield f"    answer: {answer}"
    arguments = [f"      {each}: {{type: string, required: true}}" for each in re.findall(r"\{(\w+)\}", route)]
    if api := contract.openapi.routes.get(route):
        arguments += [*_draft_arguments(api.query), *_draft_arguments(api.body)]
    if arguments:
        yield from ("    arguments:", *arguments)


def _draft_arguments(shape: Shape) -> Iterator[str]:
    for wire, field in sorted(shape.get("properties", {}).items()):
        kind = next((each for each in field.get("type", ()) if each != "null"), "string")
        keys = [f"type: {'strings' if kind == 'array' else kind}"]
        keys += ["required: true"] if wire in shape.get("required", ()) else []
        name = wire
        if snake_case(wire) in TAKEN_ATTRIBUTES:
            name, keys = f"{snake_case(wire)}_value", [*keys, f"wire: {wire}"]
        yield f"      {name}: {{{', '.join(keys)}}}"


def _prices(contract: Contract) -> Iterator[Change]:
    manual, api = contract.manual.routes, contract.openapi.routes
    for name in sorted(manual.keys() | api.keys()):
        prices = [routes[name].price if name in routes else None for routes in (manual, api)]
        if any(prices) and prices[0] != prices[1]:
            said, declared = ("does not list it" if price is None else f"says {usd(price)}" for price in prices)
            summary = f"llms.txt {said} and openapi.json {declared}; the package lists {usd(contract.price(name))}"
            yield Change(Impact.REVIEW, pointer("/manual/routes", name, "price"), summary)


def _enums(contract: Contract, overlay: Overlay) -> Iterator[Change]:
    """Report the enum values that llms.txt lacks.

    A value that only llms.txt has is not reported, because the models accept its values too.
    """
    shapes = {pointer("/schemas", name): shape for name, shape in contract.schemas.items()}
    shapes |= {
        pointer("/openapi/routes", name, "response"): route.response for name, route in contract.openapi.routes.items()
    }
    found = [field for at, shape in sorted(shapes.items()) for field in _enum_fields(at, shape)]
    found += [
        (pointer("/manual/enums", field), field, set(correction.values))
        for correction in overlay.corrections.corrections
        if correction.values
        for field in (position.rpartition("/")[2] for position in correction.at)
    ]
    for at, field, values in found:
        listed = set(contract.manual.enums.get(field, ()))
        from_overlay = at.startswith("/manual/")
        # If a schema's field has the same name and none of the same values, it is an unrelated enum.
        if listed and values - listed and (from_overlay or values & listed):
            source = "the overlay adds" if from_overlay else "the schema has"
            yield Change(Impact.REVIEW, at, f"{source} {', '.join(sorted(values - listed))}, which llms.txt lacks")


def _enum_fields(at: str, shape: Shape) -> Iterator[tuple[str, str, set[str]]]:
    for name, field in sorted(shape.get("properties", {}).items()):
        if "enum" in field:
            yield pointer(at, "properties", name, "enum"), name, set(field["enum"])
        yield from _enum_fields(pointer(at, "properties", name), field)
    for key in CHILDREN:
        if key in shape:
            yield from _enum_fields(pointer(at, key), shape[key])


def _unpinned_keys(root: Path, contract: Contract) -> Iterator[Change]:
    try:
        pinned = read_keys(PINNED_KEYS.name, json.loads((root / PINNED_KEYS).read_bytes()))
    except (OSError, ValueError, SiteError) as error:
        raise BuildError(f"{PINNED_KEYS} cannot be read: {error}") from error
    for name, key in sorted(contract.keys.items()):
        if name not in pinned:
            summary = f"signing key is not pinned; confirm it with the service, then add it to {PINNED_KEYS.as_posix()}"
            entry = json.dumps({"keyId": name, "alg": "Ed25519", "publicKey": key})
            yield Change(Impact.REVIEW, pointer("/keys", name), summary, (entry,))
        elif pinned[name] != key:
            yield Change(Impact.BREAKING, pointer("/keys", name), "the site's key differs from the pinned one")
