"""What to ask each tool, worked out from its row in the operation table and from earlier answers."""

import re
import secrets
from contextlib import suppress

from tests.live.fields import objects_in
from x402_trust.base import urls
from x402_trust.settings import OFFICIAL_API_BASE

WORD = "weather"
MADE_UP = "x402-trust-live-check"
# A look-up adds an unknown URL to the public catalogue, so without a listed endpoint we ask about the service's own.
_OWN_ENDPOINT = f"{OFFICIAL_API_BASE}/v1/x402-trust"
_PLACEHOLDER = re.compile(r"(?<=/)(\{\w+\}|:\w+)")


def handles(operation):
    """The arguments that name or open something that was bought, such as a watch's id and its secret."""
    return [parameter.attribute for parameter in operation.parameters if parameter.location in ("path", "bearer")]


class Questions:
    def __init__(self):
        self.unknown_url = f"https://example.com/{MADE_UP}/{secrets.token_hex(4)}"
        self._scores = {}
        self._handles = {}

    def learn_endpoints(self, answer):
        for row in objects_in(answer):
            if isinstance(row.get("resource"), str) and isinstance(row.get("score"), int | float):
                with suppress(ValueError):
                    urls.parse(row["resource"])
                    self._scores[row["resource"]] = row["score"]

    def learn_handles(self, bought):
        """Only from what this run has bought, so that no other watch is ever edited or cancelled."""
        self._handles = {name: value for name, value in bought.items() if isinstance(value, str)} | self._handles

    def has_handles(self, operation):
        return self._handles.keys() >= set(handles(operation))

    @property
    def endpoint(self):
        """The best-scored endpoint that the free answers named."""
        plain = [url for url in self._scores if not _PLACEHOLDER.search(url)]
        return max(plain, key=self._scores.get, default=_OWN_ENDPOINT)

    @property
    def batch(self):
        """The URLs for a list, each with what it is. A batch neither probes nor publishes them."""
        spelt = f"{self.endpoint}{'&' if '?' in self.endpoint else '?'}{MADE_UP}=1"
        batch = {self.endpoint: "a listed URL", spelt: "that URL with a query", self.unknown_url: "an unknown URL"}
        template = next(filter(_PLACEHOLDER.search, self._scores), None)
        return batch | ({_PLACEHOLDER.sub("1", template): "an item of a listed template"} if template else {})

    def arguments(self, operation, route):
        """Every required argument and every number. No delivery URL is given, so the service calls nobody."""
        # A saved answer would show nothing about the service, and `new_only` makes a second poll use the cursors.
        local = {"tier": route.capacity, "fresh": True, "new_only": True}
        arguments = {}
        for parameter in operation.parameters:
            name = parameter.attribute
            if parameter.location == "client":
                arguments[name] = local.get(name)
            elif name in handles(operation):
                made_up = MADE_UP if parameter.schema["type"] == "string" else self._value(parameter, parameter.schema)
                arguments[name] = self._handles[name] if self.has_handles(operation) else made_up
            elif parameter.required or parameter.schema["type"] in ("integer", "number"):
                arguments[name] = self._value(parameter, parameter.schema)
        return arguments

    def _value(self, parameter, schema):
        if parameter.kind == "resource":
            return list(self.batch) if schema["type"] == "array" else self.endpoint
        match schema:
            case {"enum": [first, *_]}:
                return first
            case {"type": "array"}:
                return [self._value(parameter, schema["items"])]
            case {"type": "integer" | "number"}:
                return schema.get("maximum", schema.get("minimum", 1))
            case {"type": "boolean"}:
                return False
        return WORD.ljust(schema.get("minLength", 0), "s")[: schema.get("maxLength")]
