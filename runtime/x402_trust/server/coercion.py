"""Arguments as hosts and models really send them, turned into what the strict argument models take."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from x402_trust.payment.wire import encode_header
from x402_trust.service.request import invalid, no_such_argument
from x402_trust_api.operations import Parameter, Tool

PAYMENT_META = "x402/payment"


def understand(tool: Tool, given: Mapping[str, Any], meta: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments by Python name. What cannot be understood is left as it is, for validation to refuse."""
    parameters = {parameter.name: parameter for parameter in tool.parameters}
    arguments = {}
    for name, value in given.items():
        parameter = parameters.get(name)
        if _is_unset(value, parameter):
            continue
        if parameter is None:
            raise invalid(tool, no_such_argument(tool, name))
        arguments[parameter.attribute] = _convert(value, parameter)

    if tool.spends and not _is_unset(payment := arguments.get("payment", meta.get(PAYMENT_META)), None):
        # To ignore it would be to pay from our own wallet for a caller who meant to pay from theirs.
        if "payment" not in parameters:
            raise invalid(tool, "it takes no outside payment; buy with x402_trust_score or x402_trust_bulk")
        arguments["payment"] = encode_header(payment) if isinstance(payment, dict) else payment
    return arguments


def _is_unset(value: object, parameter: Parameter | None) -> bool:
    if not isinstance(value, str):
        return value is None
    # Someone may really search for "null".
    is_text = parameter and parameter.required and parameter.kind == "plain" and parameter.location in ("query", "body")
    return not value.strip() or (value.strip() == "null" and not is_text)


def _convert(value: Any, parameter: Parameter) -> Any:
    kind = parameter.schema["type"]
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
