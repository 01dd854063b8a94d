"""Builds the model for a verified answer, even if the answer does not fit its schema.

An answer that was paid for must not be lost because of a schema. A value that does not fit its field becomes None in
the model, and stays unchanged in the raw JSON.
"""

import typing
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from x402_trust.base.text import plain

M = TypeVar("M", bound=BaseModel)

_MAX_LISTED = 5


def build_model(model: type[M], document: dict[str, Any]) -> tuple[M, list[str]]:
    """The model, and warnings about the places where the answer does not fit the schema."""
    try:
        data, faults = model.model_validate(document), []
    except ValidationError as error:
        data = _salvage_model(model, document)
        faults = [f"{_pointer(fault['loc'])}: {fault['msg']}" for fault in error.errors(include_input=False)]
    faults += _new_values(data, ())
    warnings = [f"The answer departs from the schema at {fault}." for fault in faults[:_MAX_LISTED]]
    if len(faults) > _MAX_LISTED:
        warnings.append(f"The answer departs from the schema in {len(faults) - _MAX_LISTED} more places.")
    return data, warnings


def _salvage_model(model: type[M], document: dict[str, Any]) -> M:
    wire = {field.alias or name: name for name, field in model.model_fields.items()}
    values = {name: _salvage(model.model_fields[name].annotation, document.get(alias)) for alias, name in wire.items()}
    data = model.model_construct({name for alias, name in wire.items() if alias in document}, **values)
    data.__pydantic_extra__ = {name: value for name, value in document.items() if name not in wire}
    return data


def _salvage(annotation: Any, value: Any) -> Any:
    if value is None:
        return None
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError:
        for option in _options(annotation):
            if isinstance(value, dict) and _is_model(option):
                return _salvage_model(option, value)
            if isinstance(value, list) and typing.get_origin(option) is list:
                return _salvage_list(typing.get_args(option)[0], value)
        return None


def _salvage_list(annotation: Any, items: list[Any]) -> list[Any]:
    if _is_model(annotation):
        # An unreadable flag or row stays in the list as an empty model. If it were dropped, the list would look as if
        # nothing were wrong.
        return [_salvage(annotation, item if isinstance(item, dict) else {}) for item in items]
    return [salvaged for item in items if (salvaged := _salvage(annotation, item)) is not None]


def _new_values(data: BaseModel, place: tuple[str | int, ...]) -> Iterator[str]:
    """Describes each enum value that we do not know.

    The models accept any value for an enum, so that the service can add values. The caller should still be told of one.
    """
    for name, alias, known in _enum_paths(type(data)):
        value = getattr(data, name)
        for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
            here = (*place, alias) if index is None else (*place, alias, index)
            if isinstance(item, BaseModel):
                yield from _new_values(item, here)
            elif known and isinstance(item, str) and item not in known:
                yield f"{_pointer(here)}: the value {plain(item, 40)!r} is new"


@cache
def _enum_paths(model: type[BaseModel]) -> list[tuple[str, str, frozenset[Any]]]:
    """The fields that hold an enum or a nested model, each as (name, name in JSON, the enum's known values)."""
    model.model_rebuild()
    paths = []
    for name, field in model.model_fields.items():
        leaves = list(_leaves(field.annotation))
        known = frozenset(v for leaf in leaves if typing.get_origin(leaf) is Literal for v in typing.get_args(leaf))
        if known or any(map(_is_model, leaves)):
            paths.append((name, field.alias or name, known))
    return paths


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _options(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) not in (None, list, dict, Literal)
    return typing.get_args(annotation) if is_union else (annotation,)


def _leaves(annotation: Any) -> Iterator[Any]:
    if typing.get_origin(annotation) in (None, Literal):
        yield annotation
    else:
        for argument in typing.get_args(annotation):
            yield from _leaves(argument)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _pointer(place: tuple[str | int, ...]) -> str:
    return plain("".join(f"/{step}" for step in place), 120)
