"""Chooses the Python names of classes and fields. A name that was once public is never given to anything else."""

import builtins
import keyword
import re
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from codegen.checkout import PUBLIC_NAMES, json_text
from codegen.errors import BuildError
from codegen.overlays import Models, place

BASE_CLASS = "ResponseModel"
MAX_CLASS_NAME = 60

# The generated modules use these names themselves. ruff does not allow `I`, `O` and `l` as names.
_TAKEN_CLASSES = {BASE_CLASS, "Annotated", "BaseModel", "Config", "ConfigDict", "Field", "JsonValue", "Literal"}
_TAKEN_CLASSES |= {*dir(builtins), "I", "O"}
TAKEN_ATTRIBUTES = {*keyword.kwlist, *dir(BaseModel), "bool", "dict", "float", "int", "l", "list", "self", "str"}
# A class also has the attributes of its metaclass, such as `register` and `mro`.
TAKEN_ATTRIBUTES |= {*dir(type(BaseModel))}


class PublicName(BaseModel):
    at: str | None = None  # The position of the class, if the overlay does not name it.
    fields: dict[str, str] = {}  # The Python name of each JSON field.


_RECORD = TypeAdapter(dict[str, PublicName])


def read_public_names(root: Path) -> dict[str, PublicName]:
    try:
        return _RECORD.validate_json((root / PUBLIC_NAMES).read_bytes())
    except (OSError, ValidationError) as error:
        raise BuildError(f"{PUBLIC_NAMES} is missing or damaged; restore it from git") from error


def public_names_text(names: dict[str, PublicName]) -> str:
    return json_text(_RECORD.dump_python(names, exclude_defaults=True))


def snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def pascal_case(name: str) -> str:
    return "".join(word.capitalize() for word in snake_case(name).split("_"))


class Names:
    """Gives the class at each position a name.

    A position is a schema's name, which stands for its top level, or `/Class/field`. If that field is a list, the
    position stands for the list's items.
    """

    def __init__(self, overlay: Models, public: dict[str, PublicName]) -> None:
        self._overlay = overlay
        self._public = public
        self._chosen: dict[str, str] = {}
        for name, entry in overlay.names.items():
            if name in _TAKEN_CLASSES:
                raise BuildError(f"{place('models.yaml', 'names', name)}: Python or pydantic already uses this name")
            for position in entry.at:
                if self._chosen.setdefault(position, name) != name:
                    where = place("models.yaml", "names", name)
                    raise BuildError(f"{where}: {position} is already named {self._chosen[position]}")
        self._derived = {entry.at: name for name, entry in public.items() if entry.at and name not in overlay.aliases}
        self.used: set[str] = set()

    def of_schema(self, schema: str) -> str:
        return self._chosen_at([schema]) or self._derive(schema, pascal_case(schema))

    def of_field(self, owner: str, field: str) -> str:
        entry = self._overlay.names.get(owner)
        owners = [owner, *([entry.includes] if entry and entry.includes else []), "*"]
        chosen = self._chosen_at(f"/{each}/{field}" for each in owners)
        return chosen or self._derive(f"/{owner}/{field}", owner + pascal_case(field))

    def record(self, name: str, fields: Collection[str]) -> PublicName:
        """Choose the attribute names of a class. A field that was there before keeps its name."""
        before = self._public.get(name, PublicName()).fields
        attributes = {wire: before[wire] for wire in fields if wire in before}
        for wire in sorted(set(fields) - before.keys(), key=lambda wire: (wire != _attribute(wire), wire)):
            attributes[wire] = _free(_attribute(wire), "_", set(attributes.values()))
        position = next((position for position, derived in self._derived.items() if derived == name), None)
        return PublicName(at=None if name in self._overlay.names else position, fields=attributes)

    def _chosen_at(self, positions: Iterable[str]) -> str | None:
        for position in positions:
            if position in self._chosen:
                self.used.add(position)
                return self._chosen[position]
        return None

    def _derive(self, position: str, wanted: str) -> str:
        if position not in self._derived:
            taken = {*_TAKEN_CLASSES, *self._public, *self._overlay.names, *self._overlay.aliases}
            wanted = wanted if wanted[:1].isalpha() else f"Answer{wanted}"
            self._derived[position] = _free(wanted[:MAX_CLASS_NAME], "", taken | set(self._derived.values()))
        return self._derived[position]


def _attribute(wire: str) -> str:
    name = "schema_url" if wire == "$schema" else snake_case(wire)
    if not name[:1].isalpha():
        name = f"field_{name}"
    return f"{name}_" if name in TAKEN_ATTRIBUTES else name


def _free(wanted: str, separator: str, taken: set[str]) -> str:
    numbered = (f"{wanted.rstrip('_')}{separator}{number}" for number in count(2))
    return wanted if wanted not in taken else next(name for name in numbered if name not in taken)
