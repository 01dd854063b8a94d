"""The contract: what the service publishes, without its prose.

Prices are in USDC units. A route is written as "POST /path".
"""

import json
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, ValidationError

from codegen.checkout import CONTRACT, Files, json_text
from codegen.errors import BuildError
from codegen.shapes import Shape

UNITS_PER_USD = 1_000_000


class ManualRoute(BaseModel):
    price: int = 0
    capacity: int | None = None
    query: list[str] = []


class Manual(BaseModel):
    """The facts that we take from llms.txt, which is the service's manual."""

    tools: dict[str, str] = {}  # Each tool is "free" or "paid".
    routes: dict[str, ManualRoute] = {}
    enums: dict[str, list[str]] = {}

    def keep_order_of(self, earlier: "Manual") -> None:
        """Keep the earlier order of each enum whose values are the same, so that a mere reordering changes no file.

        We do not simply sort the values, because their order in the manual has a meaning.
        """
        for name, values in earlier.enums.items():
            if set(values) == set(self.enums.get(name, ())):
                self.enums[name] = values


class ApiRoute(BaseModel):
    price: int = 0
    query: Shape = {}
    body: Shape = {}
    response: Shape = {}


class OpenApi(BaseModel):
    version: str = ""
    routes: dict[str, ApiRoute] = {}


class Contract(BaseModel):
    manual: Manual = Manual()
    openapi: OpenApi = OpenApi()
    keys: dict[str, str] = {}
    schemas: dict[str, Shape] = {}

    @classmethod
    def read(cls, root: Path) -> "Contract":
        """Read the committed contract. It is empty before the first fetch."""
        directory = root / CONTRACT
        parts = {path.stem: _read_json(path) for path in directory.glob("*.json")}
        schemas = {path.stem: _read_json(path) for path in sorted(directory.glob("schemas/*.json"))}
        try:
            return cls.model_validate(parts | {"schemas": schemas})
        except ValidationError as error:
            raise BuildError(f"{CONTRACT} is damaged; restore it from git: {error}") from error

    def files(self) -> Files:
        parts = {
            "manual": self.manual.model_dump(exclude_defaults=True),
            "openapi": self.openapi.model_dump(exclude_defaults=True),
            "keys": self.keys,
        } | {f"schemas/{name}": shape for name, shape in self.schemas.items()}
        return {CONTRACT / f"{name}.json": json_text(part) for name, part in parts.items()}

    def lists(self, routes: list[str]) -> bool:
        return all(route in self.manual.routes or route in self.openapi.routes for route in routes)

    def price(self, route: str) -> int:
        """The listed price. If llms.txt and openapi.json disagree, use the higher, so that no plan is too cheap."""
        return max(self.manual.routes.get(route, ManualRoute()).price, self.openapi.routes.get(route, ApiRoute()).price)


def usd(units: int) -> str:
    text = f"{Decimal(units) / UNITS_PER_USD:.6f}"
    return "$" + text[:-4] + text[-4:].rstrip("0")


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise BuildError(f"{path.name} in {CONTRACT} is damaged; restore it from git: {error}") from error
