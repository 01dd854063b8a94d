"""Reduces openapi.json to its routes, each with its price, its arguments and its answer."""

from typing import Any

from codegen.contracts import ApiRoute, OpenApi
from codegen.errors import SiteError, quoted
from codegen.fetch.routes import METHODS, price_units, route_name
from codegen.fetch.schemas import VALUE, Document, Reducer
from codegen.shapes import Shape, resolve

PATH = "/openapi.json"


def read_openapi(document: Document, reducer: Reducer) -> OpenApi:
    routes = {}
    for path, item in _object(document.get("paths"), "paths").items():
        for method in METHODS:
            if method.lower() in _object(item, f"the path {quoted(path)}"):
                name = route_name(PATH, method, path)
                routes[name] = _Operation(name, document, reducer).read(item, _object(item[method.lower()], name))
    if not routes:
        raise SiteError(f"{PATH} lists no routes")
    version = _optional(document, "/info/version")
    if not isinstance(version, str) or not VALUE.fullmatch(version):
        raise SiteError(f"{PATH}: info.version is {quoted(version)}, which is not a version")
    return OpenApi(version=version, routes=routes)


class _Operation:
    def __init__(self, name: str, document: Document, reducer: Reducer) -> None:
        self._name = name
        self._document = document
        self._reducer = reducer

    def read(self, item: Document, operation: Document) -> ApiRoute:
        return ApiRoute(
            price=self._price(operation),
            query=self._query(item.get("parameters", []), operation.get("parameters", [])),
            body=self._content(operation.get("requestBody", {})),
            response=self._content(_optional(operation, "/responses/200") or {}),
        )

    def _price(self, operation: Document) -> int:
        if "x-payment-info" not in operation:
            return 0
        currency = _optional(operation, "/x-payment-info/price/currency")
        if currency not in ("USD", "USDC"):
            raise SiteError(f"{PATH}: the price of {self._name} is in {quoted(currency)}, not in USD")
        return price_units(PATH, self._name, _optional(operation, "/x-payment-info/price/amount"))

    def _query(self, shared: object, own: object) -> Shape:
        if not isinstance(shared, list) or not isinstance(own, list):
            raise SiteError(f"{PATH}: the parameters of {self._name} are not a list")
        parameters = {
            str(each.get("name")): each for each in map(self._part, shared + own) if each.get("in") == "query"
        }
        if not parameters:
            return {}
        schema = {
            "properties": {name: parameter.get("schema", {}) for name, parameter in parameters.items()},
            "required": [name for name, parameter in parameters.items() if parameter.get("required") is True],
        }
        return self._reducer.shape(schema, self._document)

    def _content(self, part: object) -> Shape:
        schema = _optional(self._part(part), "/content/application~1json/schema")
        return {} if schema is None else self._reducer.shape(schema, self._document)

    def _part(self, part: object) -> Document:
        """A parameter, a body or a response. If it is a `$ref`, for example into `components`, follow that."""
        if isinstance(part, dict) and "$ref" in part:
            part, _ = self._reducer.follow(part["$ref"], self._document)
        return _object(part, f"a part of {self._name}")


def _object(value: object, what: str) -> Document:
    if not isinstance(value, dict):
        raise SiteError(f"{PATH}: {what} is missing or not an object")
    return value


def _optional(document: Document, path: str) -> Any:
    try:
        return resolve(document, path)
    except LookupError:
        return None
