"""Reads the overlay, the YAML files in which we add to the contract. Errors name the file and the line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml  # type: ignore[import-untyped, unused-ignore]
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError, model_validator

from codegen.checkout import OVERLAY
from codegen.errors import BuildError

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
ToolName = Annotated[str, StringConstraints(pattern=r"^x402_[a-z][a-z0-9_]*$")]
ArgumentName = Annotated[str, StringConstraints(pattern=r"^[a-z][A-Za-z0-9_]*$")]
ClassName = Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Za-z0-9]*$")]
SchemaName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Location = Literal["path", "query", "body", "bearer", "client", "server"]

T = TypeVar("T")


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Argument(Entry):
    type: Literal["string", "integer", "number", "boolean", "strings", "tier"]
    description: Text | None = None
    required: bool = False
    location: Location | None = None
    wire: Text | None = None
    kind: Literal["plain", "resource", "webhook"] = "plain"
    min: int | None = None
    max: int | Literal["capacity"] | None = None
    values: Annotated[list[Text], Field(min_length=1)] | None = None
    also: Literal["integer", "string"] | None = None
    hidden: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.values and self.type not in ("string", "strings"):
            raise ValueError("values go with the types string and strings")
        if self.also and (self.type, self.also) not in (("string", "integer"), ("strings", "string")):
            raise ValueError("a string can also be an integer, and strings can also be a string")
        if self.type in ("boolean", "tier") and (self.min, self.max) != (None, None):
            raise ValueError(f"a {self.type} has no min or max")
        if isinstance(self.max, int) and self.min is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Subject(Entry):
    argument: Text
    field: Text
    required: bool = False


class ToolEntry(Entry):
    title: Text
    description: Text
    effect: Literal["reads", "polls", "adds", "overwrites"] = "reads"
    arguments: dict[ArgumentName, Argument] = Field(default_factory=dict)


class ServiceTool(ToolEntry):
    route: Annotated[str, StringConstraints(pattern=r"^(GET|POST|PUT|PATCH|DELETE) /\S*$")]
    unlisted: Text | None = None
    answer: SchemaName | None = None
    signed: bool = True
    marker: Text | None = None
    subject: Subject | None = None
    timeout_factor: Annotated[int, Field(ge=1)] = 1


class LocalTool(ToolEntry):
    spends: bool = False
    open_world: bool = False


class StandIn(Entry):
    provenance: Literal["observed", "documented"]
    version: Annotated[str, StringConstraints(pattern=r"^\d+\.\d+\.\d+$")] | None = None
    name_is_guessed: bool = False
    fields: dict[str, Any] | None = None
    inlined_at: Text | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.fields is not None and self.inlined_at is not None:
            raise ValueError("give fields or inlined_at, not both")
        return self


class ModelName(Entry):
    at: Annotated[list[Text], Field(min_length=1)]
    doc: Text | None = None
    includes: ClassName | None = None


class Correction(Entry):
    reason: Text
    change: Literal["add", "integer", "nullable", "optional", "values"]
    at: Annotated[list[Annotated[str, StringConstraints(pattern=r"^/[^/]+/[^/]+$")]], Field(min_length=1)]
    type: Any = None
    values: list[Text] | None = None

    @model_validator(mode="after")
    def _has_its_operand(self) -> Self:
        for change, key, operand in (("add", "type", self.type), ("values", "values", self.values)):
            if (self.change == change) != (operand is not None):
                raise ValueError(f"`{key}` and `change: {change}` go together")
        return self


class Tools(Entry):
    shared: dict[str, Argument] = Field(default_factory=dict)
    payment: Argument
    fresh: Argument
    idempotency_key: Argument
    local: dict[ToolName, LocalTool]
    service: dict[ToolName, ServiceTool]


class Models(Entry):
    names: dict[ClassName, ModelName]
    hidden: list[Text]
    aliases: dict[ClassName, ClassName]


class Corrections(Entry):
    envelope: dict[str, Any]
    corrections: list[Correction]


@dataclass(frozen=True)
class Overlay:
    tools: Tools
    stand_ins: dict[str, StandIn]
    models: Models
    corrections: Corrections

    @classmethod
    def read(cls, root: Path) -> "Overlay":
        return cls(
            _read(root, "tools.yaml", Tools),
            _read(root, "stand_ins.yaml", dict[SchemaName, StandIn]),
            _read(root, "models.yaml", Models),
            _read(root, "corrections.yaml", Corrections),
        )

    def schema_names(self) -> set[str]:
        return {*self.stand_ins, *(tool.answer for tool in self.tools.service.values() if tool.answer)}


def place(file: str, *keys: object) -> str:
    """A place in the overlay as a message names it, such as `codegen/overlay/tools.yaml: service.x402_search`."""
    return f"{(OVERLAY / file).as_posix()}: {'.'.join(map(str, keys))}"


def _read(root: Path, file: str, kind: type[T]) -> T:
    name = (OVERLAY / file).as_posix()
    try:
        text = (root / OVERLAY / file).read_text(encoding="utf-8")
        lines = _lines(name, yaml.compose(text, yaml.SafeLoader), ())
        return TypeAdapter(kind).validate_python(yaml.safe_load(text))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            keys = tuple(map(str, problem["loc"]))
            line = next((lines[keys[:end]] for end in range(len(keys), 0, -1) if keys[:end] in lines), 1)
            problems.append(f"{name}:{line}: {'.'.join(keys)}: {problem['msg']}")
        raise BuildError(*problems) from error
    except yaml.MarkedYAMLError as error:
        raise BuildError(f"{name}:{error.problem_mark.line + 1}: not YAML: {error.problem}") from error
    except RecursionError as error:
        raise BuildError(f"{name}: an entry contains itself, or is nested too deeply") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise BuildError(f"{name}: {error}") from error


def _lines(name: str, node: Any, keys: tuple[str, ...]) -> dict[tuple[str, ...], int]:
    """The line number of every YAML entry. A name that is given twice is refused, as YAML would keep only the last."""
    if isinstance(node, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(str(index), value, value) for index, value in enumerate(node.value)]
    else:
        return {}
    lines: dict[tuple[str, ...], int] = {}
    for key, start, value in children:
        path, line = (*keys, key), start.start_mark.line + 1
        if path in lines:
            raise BuildError(f"{name}:{line}: {'.'.join(path)} is already on line {lines[path]}")
        lines |= {path: line} | _lines(name, value, path)
    return lines
