"""Converting the arguments that MCP hosts and models really send, such as "5" for 5, to the types that we validate."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from x402_trust.base import parsers
from x402_trust.errors import read_argument
from x402_trust.payment.wire import encode_header
from x402_trust.service.request import invalid, no_such_argument
from x402_trust_api.operations import Parameter, Tool

PAYMENT_META = "x402/payment"
JOB_META = "x402-trust/job"
# n8n adds these fields of its own to the arguments of every call, and `action: "sendMessage"` with them.
_HOST_FIELDS = ("toolCallId", "sessionId", "chatInput")
# String arguments that hold JSON. A model often sends the object itself.
_JSON_ARGUMENTS = ("quote", "body")


def coerce(tool: Tool, given: Mapping[str, Any], meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments by their Python names. A value that cannot be converted is left for validation to refuse."""
    parameters = {parameter.name: parameter for parameter in tool.parameters}
    arguments = {}
    for name, value in given.items():
        parameter = parameters.get(name)
        if _is_unset(value, parameter):
            continue
        if parameter is not None:
            arguments[parameter.attribute] = _convert(value, parameter)
        elif name not in _HOST_FIELDS and (name, value) != ("action", "sendMessage"):
            raise invalid(tool, no_such_argument(tool, name))
    arguments = _without_filler(tool, arguments)

    if tool.spends and not _is_unset(payment := arguments.get("payment", meta.get(PAYMENT_META)), None):
        # Refuse the payment. If we ignored it, our wallet would pay for a caller who meant to pay from their own.
        if "payment" not in parameters:
            raise invalid(tool, "it takes no outside payment; buy with x402_trust_score or x402_trust_bulk")
        arguments["payment"] = encode_header(payment) if isinstance(payment, dict) else payment
    return arguments


def job_in(tool: Tool, meta: Mapping[str, Any]) -> tuple[str, int | None] | None:
    """The name and the budget of the job that the host has named for this call."""
    if (job := meta.get(JOB_META)) is None:
        return None
    if not (isinstance(job, dict) and job.keys() <= {"name", "maxUsd"}):
        raise invalid(tool, f'_meta["{JOB_META}"] must be an object with `name` and `maxUsd`')
    limit = None if job.get("maxUsd") is None else read_argument("The job's maxUsd", parsers.units, job["maxUsd"])
    return read_argument("The job's name", parsers.label, job.get("name")), limit


def _is_unset(value: object, parameter: Parameter | None) -> bool:
    if not isinstance(value, str):
        return value is None
    # Models send "null" for an argument that they mean to omit. But in required text, such as a search, it may be
    # meant.
    is_text = parameter and parameter.required and parameter.kind == "plain" and parameter.location in ("query", "body")
    return not value.strip() or (value.strip() == "null" and not is_text)


def _without_filler(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Drop what a model wrote only because it fills in every optional argument."""
    # An empty list can be deliberate: an empty list of webhooks removes them. But nobody wants a watch with no events,
    # so an empty `events` shows that the model is filling in every list.
    fills_lists = _is_blank_list(arguments.get("events"))

    def is_filler(value: object, schema: Mapping[str, Any]) -> bool:
        if value == [] and schema["type"] == "array":
            return fills_lists
        is_impossible_zero = type(value) is int and value == 0 < schema.get("minimum", 0)
        return is_impossible_zero or value == {} or _is_blank_list(value)

    optional = {parameter.attribute: parameter.schema for parameter in tool.parameters if not parameter.required}
    return {
        name: value for name, value in arguments.items() if name not in optional or not is_filler(value, optional[name])
    }


def _is_blank_list(value: object) -> bool:
    return isinstance(value, list) and all(_is_unset(item, None) for item in value)


def _convert(value: Any, parameter: Parameter) -> Any:
    kind = parameter.schema["type"]
    if parameter.name in _JSON_ARGUMENTS and isinstance(value, dict | list):
        return json.dumps(value, separators=(",", ":"))
    if parameter.name == "headers" and isinstance(value, dict):
        return [f"{name}: {text}" for name, text in value.items()]
    if isinstance(value, str):
        text = value.strip()
        if kind == "boolean":
            return {"true": True, "false": False}.get(text.lower(), value)
        if kind == "array":
            return _as_list(text, parameter)
        if kind in ("integer", "number") and re.fullmatch(r"[+-]?[0-9]{1,15}(\.[0-9]{0,15})?", text):
            value = float(text)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return str(value) if kind == "string" and type(value) is int else value


def _as_list(text: str, parameter: Parameter) -> Any:
    if not text.startswith("["):
        # The service takes one webhook as a string, and the npm package passes it on as one.
        return text if parameter.kind == "webhook" else [text]
    try:
        return from_json(text)
    except (TypeError, ValueError):
        return text
