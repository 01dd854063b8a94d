"""Validates a tool's arguments and builds its HTTP request from the table of operations. Nothing invalid is sent."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from pydantic import ValidationError

from x402_trust.base import urls
from x402_trust.base.text import plain
from x402_trust.caps.cap import NO_JOBS, Jobs
from x402_trust.errors import ArgumentError, with_facts
from x402_trust.payment.order import Order, digest_of_key, for_agent
from x402_trust_api import arguments as argument_models
from x402_trust_api.operations import Operation, Parameter, Route, Tool

SCORE = "x402_trust_score"
BULK = "x402_trust_bulk"

_MAX_LISTED_FAULTS = 5


@dataclass(frozen=True)
class Request:
    operation: Operation
    route: Route
    # The arguments that were given, by their Python names.
    arguments: Mapping[str, Any] = field(repr=False)
    url: str
    body: bytes | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    api_base: str
    agent: str | None
    jobs: Jobs
    # The digest is equal for two requests that buy the same thing from the same service. Requests of different agents
    # have the same digest only if the answer may be cached.
    digest: str
    # The normalised URLs for which the answer will have a report.
    scored_urls: list[str] = field(repr=False)

    @property
    def question(self) -> dict[str, Any]:
        """The arguments that say what was asked, without credentials and without options that only we act on."""
        return {p.attribute: value for p, value in _given(self.operation, self.arguments) if p.wire}

    @property
    def subject(self) -> str:
        """What the request is about, in a few words for a listing."""
        for parameter, value in _given(self.operation, self.arguments):
            if parameter.kind == "resource" or parameter.location == "path":
                return f"{len(value)} URLs" if isinstance(value, list) else str(value)
        return ""

    @property
    def order(self) -> Order:
        return Order(
            digest=self.digest,
            seller=self.api_base,
            label=self.operation.name,
            subject=self.subject,
            listed_price=self.route.price,
            idempotency_key=digest_of_key(self.arguments.get("idempotency_key"), self.agent),
            agent=self.agent,
            jobs=self.jobs,
        )

    @property
    def secrets(self) -> list[str]:
        """The values that an error message must not show, even if the service repeats them."""
        return [
            secret
            for parameter, value in _given(self.operation, self.arguments)
            if parameter.location == "bearer" or parameter.kind == "webhook"
            for secret in _each(value)
        ]


def validate(tool: Tool, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The trimmed and checked arguments, by their Python names. An argument that is None counts as omitted."""
    kinds = {parameter.attribute: parameter.kind for parameter in tool.parameters}
    given = {name: _tidy(value, kinds.get(name)) for name, value in arguments.items() if value is not None}
    try:
        model = getattr(argument_models, tool.arguments).model_validate(given)
    except ValidationError as error:
        raise invalid(tool, _describe(tool, error)) from None
    valid = {name: getattr(model, name) for name in given}
    for parameter, value in _given(tool, valid):
        for item in _each(value):
            try:
                _check(parameter, item)
            except ValueError as error:
                which = f" ({urls.shown(item)!r})" if parameter.kind == "resource" else ""
                raise invalid(tool, {parameter.name: f"{which} {error}"}) from None
    return valid


def build(
    operation: Operation, arguments: Mapping[str, Any], api_base: str, agent: str | None = None, jobs: Jobs = NO_JOBS
) -> Request:
    """The request for arguments that `validate` has returned."""
    route = _route(operation, arguments)
    path, query, headers = route.path, {}, {}
    body: dict[str, Any] = {}
    identity = {}
    for parameter, value in _given(operation, arguments):
        if parameter.location == "path":
            path = path.replace(f"{{{parameter.wire[0]}}}", quote(str(value), safe=""))
        elif parameter.location == "query":
            query[parameter.wire[0]] = json.dumps(value) if isinstance(value, bool) else value
        elif parameter.location == "bearer":
            headers["Authorization"] = f"Bearer {value}"
        elif parameter.location == "body":
            parent = body
            for name in parameter.wire[:-1]:
                parent = parent.setdefault(name, {})
            parent[parameter.wire[-1]] = _as_javascript(value)
        if parameter.wire:
            identity[parameter.name] = list(map(urls.spelling, _each(value))) if parameter.kind == "resource" else value
    url = api_base + path + (f"?{urlencode(query, doseq=True)}" if query else "")
    content = json.dumps(body, separators=(",", ":")).encode() if route.method in ("POST", "PUT", "PATCH") else None
    digest = hashlib.sha256(json.dumps([api_base, route.method, route.path, identity], sort_keys=True).encode())
    own = for_agent(digest.hexdigest(), None if operation.cacheable else agent)
    subject = operation.subject if operation.name in (SCORE, BULK) else None
    scored_urls = identity[subject.argument] if subject else []
    return Request(operation, route, arguments, url, content, headers, api_base, agent, jobs, own, scored_urls)


def invalid(tool: Tool, fault: str | Mapping[str, str]) -> ArgumentError:
    """The error for invalid arguments.

    `fault` is either one sentence, or a mapping from each argument's name to the words that follow that name.
    """
    text = fault if isinstance(fault, str) else "; ".join(name + what for name, what in fault.items())
    error = ArgumentError(
        "invalid_arguments", f"Invalid arguments for {tool.name}: {text}.", "Correct them; nothing was sent or paid."
    )
    return with_facts(error, _faults={"": fault} if isinstance(fault, str) else fault)


def no_such_argument(tool: Tool, name: str) -> str:
    known = ", ".join(parameter.name for parameter in tool.parameters)
    return f"there is no argument {plain(name, 40)!r} (it takes {known or 'none'})"


def _given(tool: Tool, arguments: Mapping[str, Any]) -> Iterator[tuple[Parameter, Any]]:
    return ((p, arguments[p.attribute]) for p in tool.parameters if p.attribute in arguments)


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_javascript(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _tidy(value: object, kind: str | None) -> object:
    if isinstance(value, tuple):
        value = list(value)
    if kind != "resource":
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return list(dict.fromkeys(filter(None, map(str.strip, value))))
    return value.strip() if isinstance(value, str) else value


def _check(parameter: Parameter, value: Any) -> None:
    if parameter.schema["type"] == "integer" and abs(value) >= 2**53:
        raise ValueError("is too large")
    if not isinstance(value, str):
        return
    if re.search("[\ud800-\udfff]", value):
        raise ValueError("is not valid Unicode")
    if parameter.kind != "plain":
        urls.parse(value, credentials=parameter.kind == "webhook")
    elif parameter.location == "bearer" and not re.fullmatch(r"[!-~]{1,1024}", value):
        raise ValueError("must be printable ASCII without spaces")
    elif parameter.location == "path" and (value in (".", "..") or len(value) > 256 or "\0" in value):
        raise ValueError("is not an id")


def _describe(tool: Tool, error: ValidationError) -> str | dict[str, str]:
    names = {parameter.attribute: parameter.name for parameter in tool.parameters}
    faults: dict[str, str] = {}
    for fault in error.errors(include_input=False):
        name = str(fault["loc"][0]) if fault["loc"] else "input"
        if fault["type"] == "extra_forbidden":
            return no_such_argument(tool, name)
        name = names.get(name, name)
        # For a union, pydantic reports an error for each member. The caller probably meant the member whose type
        # matched, so we prefer its error.
        if name not in faults or not fault["type"].endswith("_type"):
            faults[name] = f": {fault['msg']}"
    return dict(list(faults.items())[:_MAX_LISTED_FAULTS])


def _route(operation: Operation, arguments: Mapping[str, Any]) -> Route:
    """The operation's route. Among several, this is the tier that the caller asked for, or the smallest that fits."""
    if len(operation.routes) == 1:
        return operation.routes[0]
    count = max(len(value) for value in arguments.values() if isinstance(value, list))
    tier = arguments.get("tier")
    for route in operation.routes:
        if count <= (route.capacity or 0) and tier in (None, route.capacity):
            return route
    raise invalid(operation, f"{count} URLs do not fit tier {tier}; omit tier to get the smallest that fits")
