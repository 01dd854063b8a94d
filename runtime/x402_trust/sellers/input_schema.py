"""Reads a seller's JSON Schema, or version 1's table of fields, into a list of fields. No I/O.

We never validate with the schema, so none of its patterns is run and no remote reference is fetched. If a part of the
schema is too large, too deep or not understood, it makes no field required. Such a part therefore never causes a
complete request to be refused.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from x402_trust.base.text import plain
from x402_trust.records.declared import InputField, Scalar

Json = dict[str, Any]

# The name of the one field that stands for a body that is a JSON array.
WHOLE_ARRAY = "[]"
MAX_NAME_LENGTH = 100

# The result is shown to a model, so its size is limited.
_MAX_FIELDS = 100
_MAX_FIELDS_PER_OBJECT = 50
_MAX_NESTING = 5
_MAX_ENUM_VALUES = 20
_MAX_DETAIL_CHARACTERS = 10_000
# References can form a cycle and alternatives can multiply, so the work of reading is limited too.
_MAX_ALTERNATIVES = 16
_MAX_REFERENCE_DEPTH = 10
_MAX_STEPS = 5000
_MAX_PROPERTIES_READ = 200

_KEYWORDS = ("type", "nullable", "description", "enum", "const", "default", "items")


def read_fields(declaration: Json, document: Json) -> list[InputField]:
    """The fields of a query, a body or the headers. `document` is the schema that encloses the declaration, if any."""
    schema = declaration if is_schema(declaration) else {"properties": declaration}
    reader = _Reader([declaration, document])
    forms = [
        _Form(required=[WHOLE_ARRAY], properties={WHOLE_ARRAY: form.keywords}) if form.types == ["array"] else form
        for form in reader.forms(schema)
    ]
    return reader.fields(forms, 1)


def is_schema(declaration: Json) -> bool:
    """Whether this is a JSON Schema and not a table of fields, which may have a field named `type` or `properties`."""
    properties = declaration.get("properties")
    return (
        declaration.get("type") in ("object", "array")
        or isinstance(declaration.get("$ref"), str)
        or any(isinstance(declaration.get(name), list) for name in ("type", "required", "allOf", "anyOf", "oneOf"))
        or (isinstance(properties, dict) and all(isinstance(each, dict) for each in properties.values()))
    )


def part(parent: object, *path: str) -> Json:
    """The JSON object at this path, or an empty object if there is none."""
    for name in path:
        parent = parent.get(name) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def json_text(value: object, limit: int) -> str | None:
    """The value as JSON text that is safe to show, or None if the text is longer than `limit`."""
    text = json.dumps(value, ensure_ascii=False)
    return plain(text) if len(text) <= limit else None


@dataclass(frozen=True)
class _Form:
    """One form that a value may take: a schema with its references followed and one of its alternatives chosen."""

    keywords: Json = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    properties: Json = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Json) -> "_Form":
        described = part(schema, "properties")
        names = list(islice(described, _MAX_PROPERTIES_READ))
        required = [name for name in _list(schema.get("required"), _MAX_PROPERTIES_READ) if isinstance(name, str)]
        # Version 1 puts `required: true` in the field itself.
        required += [name for name in names if part(described, name).get("required") is True]
        return cls(
            {name: schema[name] for name in _KEYWORDS if name in schema},
            required,
            {name: described[name] for name in (*required, *names) if name in described},
        )

    def joined(self, other: "_Form") -> "_Form":
        """The form of a value that has to satisfy both this form and `other`."""
        shared = self.properties.keys() & other.properties.keys()
        both = {name: {"allOf": [self.properties[name], other.properties[name]]} for name in shared}
        properties = self.properties | other.properties | both
        return _Form(other.keywords | self.keywords, self.required + other.required, properties)

    @property
    def types(self) -> list[str]:
        declared = self.keywords.get("type")
        types = [each for each in _list(declared, 7) or [declared] if isinstance(each, str)]
        return [*types, "null"] if types and self.keywords.get("nullable") is True else types

    @property
    def has_default(self) -> bool:
        """Some schema generators write `default: null` for no default, so null counts only if the type allows null."""
        return self.keywords.get("default") is not None or ("default" in self.keywords and "null" in self.types)

    @property
    def values(self) -> list[Any]:
        if "const" in self.keywords:
            return [self.keywords["const"]]
        return _list(self.keywords.get("enum"), _MAX_ENUM_VALUES + 1)


class _Reader:
    """Reads one declaration, and keeps track of how much of each limit is left."""

    def __init__(self, documents: list[Json]) -> None:
        self._documents = documents
        self._fields_left = _MAX_FIELDS
        self._characters_left = _MAX_DETAIL_CHARACTERS
        self._steps_left = _MAX_STEPS

    def forms(self, schema: object, depth: int = 0) -> list[_Form]:
        """Every form that the schema allows."""
        if isinstance(schema, str):
            # Version 1's tables may describe a field with a sentence.
            schema = {"description": schema}
        if not isinstance(schema, dict) or depth > _MAX_REFERENCE_DEPTH or self._steps_left <= 0:
            return [_Form()]
        forms = [_Form.of(schema)]
        self._spend_steps(forms)
        # The value must satisfy one schema of each group.
        groups = [[each] for each in _list(schema.get("allOf"), _MAX_ALTERNATIVES)]
        groups += [_list(schema.get(name), _MAX_ALTERNATIVES + 1) for name in ("anyOf", "oneOf")]
        if isinstance(reference := schema.get("$ref"), str):
            groups.append([self._referred(reference)])
        for group in groups:
            options = [form for each in group for form in self.forms(each, depth + 1)]
            if 0 < len(forms) * len(options) <= _MAX_ALTERNATIVES and self._steps_left > 0:
                forms = [form.joined(option) for form in forms for option in options]
                self._spend_steps(forms)
        return forms

    def fields(self, forms: list[_Form], nesting: int) -> list[InputField]:
        """The members of an object that may take any of these forms. Required ones come first."""
        names = [name for form in forms for name in form.required]
        names += [name for form in forms for name in form.properties]
        names = list(dict.fromkeys(names))[: min(_MAX_FIELDS_PER_OBJECT, self._fields_left)]
        self._fields_left -= len(names)
        members = {name: self._forms_of_member(forms, name) for name in names}
        # A seller fills in a default itself, although schema generators list such a field as required.
        optional = {name for name in names if any(form.has_default for form in members[name])}
        needs = [[name for name in names if name in form.required and name not in optional] for form in forms]
        if self._steps_left <= 0:
            # The limit on work was reached. An unread member may have a default too, so we require nothing.
            needs = [[]]
        return [self._field(name, members[name], forms, needs, nesting) for name in names]

    def _field(
        self, name: str, forms: list[_Form], parents: list[_Form], needs: list[list[str]], nesting: int
    ) -> InputField:
        """Describe one field. `parents` are the enclosing object's forms, and `needs` has each one's required names."""
        items = [item for form in forms if "array" in form.types for item in self.forms(form.keywords.get("items"))]
        objects = [form for form in forms + items if not form.types or "object" in form.types]
        if any(name not in parent.properties for parent in parents):
            # An alternative that does not describe this field takes any value for it.
            objects.append(_Form())
        description = next((form.keywords["description"] for form in forms if "description" in form.keywords), None)
        defaults = [form.keywords["default"] for form in forms if form.has_default]
        substitutes = _substitutes(name, needs)
        return InputField(
            name=plain(name, MAX_NAME_LENGTH),
            required=all(name in needed for needed in needs),
            type=_type_of(forms),
            description=self._detail(plain(description, 160)) if isinstance(description, str) else None,
            item_type=_type_of(items),
            enum=enum if (enum := _enum_of(forms) or _enum_of(items)) and self._detail(str(enum)) else [],
            default=self._detail(json_text(defaults[0], 100)) if defaults else None,
            required_unless=substitutes if substitutes and self._detail(str(substitutes)) else [],
            fields=self.fields(objects, nesting + 1) if nesting < _MAX_NESTING else [],
        )

    def _forms_of_member(self, forms: list[_Form], name: str) -> list[_Form]:
        naming = [form for form in forms if name in form.properties or name in form.required]
        found = [each for form in naming for each in self.forms(form.properties.get(name))]
        return found if len(found) <= _MAX_ALTERNATIVES else [_Form()]

    def _referred(self, reference: str) -> Json:
        """The schema that a `$ref` points to.

        Sellers paste a schema into a larger one without changing its references, so we try both schemas as the root.
        """
        if not reference.startswith("#/"):
            return {}
        path = reference[:500].split("/")[1:]
        return next((found for document in self._documents if (found := part(document, *path))), {})

    def _spend_steps(self, forms: list[_Form]) -> None:
        self._steps_left -= sum(1 + len(form.required) + len(form.properties) for form in forms)

    def _detail(self, text: str | None) -> str | None:
        """The text, or None if earlier fields have used up the limit on descriptions and other details."""
        self._characters_left -= len(text or "")
        return text if self._characters_left >= 0 else None


def _substitutes(name: str, needs: list[list[str]]) -> list[str]:
    """The fields that can be sent in place of `name`, because they belong to an alternative that does not need it."""
    with_name = [needed for needed in needs if name in needed]
    if not with_name:
        return []
    others = [[each for each in needed if each not in with_name[0]] for needed in needs if name not in needed]
    if not all(others):
        return []
    return list(dict.fromkeys(plain(each, MAX_NAME_LENGTH) for needed in others for each in needed))


def _type_of(forms: list[_Form]) -> str | None:
    """The type in words, such as "string" or "string or null". None means that any type may be accepted."""
    types = list(dict.fromkeys(plain(each, 20) for form in forms for each in form.types))
    return " or ".join(types) if all(form.types for form in forms) and 0 < len(types) <= 7 else None


def _enum_of(forms: Iterable[_Form]) -> list[Scalar]:
    lists = [form.values for form in forms if form.types != ["null"]]
    values = [value for each in lists for value in each if not isinstance(value, dict | list)] if all(lists) else []
    shown: list[Scalar] = [plain(each, 60) if isinstance(each, str) else each for each in values[:_MAX_ENUM_VALUES]]
    return [*shown, "..."] if len(values) > _MAX_ENUM_VALUES else shown


def _list(value: object, limit: int) -> list[Any]:
    return value[:limit] if isinstance(value, list) else []
