"""The pages of a site that says exactly what the committed contract says, in words of our own."""

import json

from tests.codegen.site import KEYS, MANUAL, OPENAPI


def pages_for(directory):
    manual, api, keys = (json.loads((directory / f"{name}.json").read_text()) for name in ("manual", "openapi", "keys"))
    return {
        MANUAL: _manual(manual),
        OPENAPI: json.dumps(_openapi(api)),
        KEYS: json.dumps({"keys": [{"keyId": name, "publicKey": key} for name, key in keys.items()]}),
    } | {
        f"/schemas/{path.stem}.schema.json": json.dumps(json.loads(path.read_text(), object_hook=_schema))
        for path in directory.glob("schemas/*.json")
    }


def _schema(shape):
    return {"anyOf": [shape, {"type": "string"}]} if shape.get("open") is True else shape


def _usd(route):
    return f"{route['price'] / 1_000_000:f}"


def _manual(manual):
    free, watch, paid, tiers = [], [], [], {}
    for name, route in manual["routes"].items():
        if "capacity" in route:
            tiers[route["capacity"]] = f"  {name.split()[1]} (up to {route['capacity']} endpoints, ${_usd(route)}/call)"
        elif "price" in route:
            paid.append(f"- {name}: ${_usd(route)}/call")
        else:
            query = "?" + "&".join(f"{each}=" for each in route["query"]) if "query" in route else ""
            (watch if "/watch/" in name else free).append(f"- {name}{query}: a page")
    tools = {cost: [name for name, each in manual["tools"].items() if each == cost] for cost in ("free", "paid")}
    lines = [
        *("## Free endpoints", *free, "## Watch management", *watch, "## Paid endpoints", *paid),
        *(f"- POST /v1/x402-trust-bulk-{{{'|'.join(map(str, tiers))}}}: batches", *tiers.values()),
        "## The rest",
        *(f"Tools ({cost}): {', '.join(names)}." for cost, names in tools.items()),
        *(f"{name} is one of {', '.join(values)}." for name, values in manual["enums"].items()),
    ]
    return "\n".join(lines) + "\n"


def _openapi(api):
    paths = {}
    for name, route in api["routes"].items():
        method, path = name.split()
        query = route.get("query", {})
        operation = {
            "parameters": [
                {"name": each, "in": "query", "required": each in query.get("required", ()), "schema": schema}
                for each, schema in query.get("properties", {}).items()
            ],
            "requestBody": _content(route.get("body")),
            "responses": {"200": _content(route.get("response"))},
        }
        if "price" in route:
            operation["x-payment-info"] = {"price": {"currency": "USD", "amount": _usd(route)}}
        paths.setdefault(path, {})[method.lower()] = operation
    return {"info": {"version": api["version"]}, "paths": paths}


def _content(schema):
    return {"content": {"application/json": {"schema": schema}}} if schema else {}
