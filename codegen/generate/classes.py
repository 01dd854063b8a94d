"""Splits shapes into named classes. Positions that have the same name become one class, which fits all of them."""

from codegen.generate.names import Names
from codegen.shapes import CHILDREN, Shape, either, pointer, resolve, tidy, types


class Classes:
    """The shape of each class, by name. In these shapes, a nested object is `{"type": ["object"], "class": name}`."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.shapes: dict[str, Shape] = {}

    def add_schema(self, schema: str, shape: Shape) -> None:
        self._add(self.names.of_schema(schema), shape, shape, "", {})

    def fields(self, name: str) -> dict[str, Shape]:
        fields: dict[str, Shape] = self.shapes[name].setdefault("properties", {})
        return fields

    def add_missing(self, name: str, fields: dict[str, Shape]) -> None:
        """Add the fields that the class does not have yet, as optional fields."""
        for field, shape in fields.items():
            if field not in self.fields(name):
                self.fields(name)[field] = self._field(name, field, shape, {}, "", {})

    def _add(self, name: str, shape: Shape, document: Shape, at: str, enclosing: dict[str, str]) -> None:
        enclosing = enclosing | {at: name}
        fields = {
            field: self._field(name, field, child, document, pointer(at, "properties", field), enclosing)
            for field, child in sorted(shape.get("properties", {}).items())
        }
        own = {"type": ["object"], "properties": fields, "required": shape.get("required", [])}
        self.shapes[name] = either(self.shapes[name], own) if name in self.shapes else own

    def _field(
        self, owner: str, field: str, shape: Shape, document: Shape, at: str, enclosing: dict[str, str]
    ) -> Shape:
        flat: Shape = {key: shape[key] for key in ("type", "enum", "open") if key in shape}
        if shape.get("properties"):
            flat["class"] = self.names.of_field(owner, field)
            self._add(flat["class"], shape, document, at, enclosing)
        for key in CHILDREN:
            if key in shape:
                flat[key] = self._field(owner, field, shape[key], document, pointer(at, key), enclosing)
        if "$ref" not in shape:
            return tidy(flat)
        recursive = _recursive(shape["$ref"].removeprefix("#"), document, enclosing)
        return tidy(either(flat, recursive) if flat else recursive)


def _recursive(target: str, document: Shape, enclosing: dict[str, str]) -> Shape:
    """The type of a `$ref` to an enclosing shape. If no class is in between, we cannot name it and allow any value."""
    if not any(at.startswith(target) for at in enclosing):
        return {}
    shape = resolve(document, target)
    flat: Shape = {"type": sorted(types(shape)), "class": enclosing.get(target)}
    for key in CHILDREN:
        if key in shape:
            flat[key] = _recursive(pointer(target, key), document, enclosing)
    return tidy(flat)
