"""Uses datamodel-code-generator to write the model classes.

Its input is a schema that we build, and never a document from the site. We take only the class definitions from its
output. The module's imports come from our template.
"""

import ast
import json
from typing import Any

from codegen.errors import BuildError
from codegen.generate.models import ModelPlan
from codegen.generate.names import BASE_CLASS
from codegen.overlays import Models
from codegen.shapes import Shape

WIRE_ONLY_BASE = "_WireNamesOnly"


def class_sources(plan: ModelPlan, overlay: Models) -> list[str]:
    # The import takes half a second, and only this function needs it.
    import datamodel_code_generator as generator

    docs = {name: entry.doc for name, entry in overlay.names.items() if entry.doc}
    bundle = {name: _class_schema(shape, docs.get(name), overlay.hidden) for name, shape in plan.classes.items()}
    attributes = {name: plan.public[name].fields for name in plan.classes}
    options: dict[str, Any] = {
        "input_file_type": generator.InputFileType.JsonSchema,
        "output_model_type": generator.DataModelType.PydanticV2BaseModel,
        "target_python_version": "3.11",
        "base_class": f"template.{BASE_CLASS}",
        "base_class_map": {
            name: f"template.{WIRE_ONLY_BASE}" for name in attributes if _is_ambiguous(attributes[name])
        },
        "aliases": {f"{name}.{wire}": each for name in attributes for wire, each in attributes[name].items()},
        "field_extra_keys": {"repr"},
        "enum_field_as_literal": "all",
        "untyped_value_type": "pydantic.JsonValue",
        "formatters": ["builtin"],
    }
    switches = (
        "collapse_root_models disable_timestamp field_constraints skip_root_model strict_nullable strict_refs "
        "untrusted_input use_annotated use_schema_description use_single_line_docstring"
    )
    options |= dict.fromkeys(switches.split(), True)
    try:
        source = str(generator.generate(json.dumps({"$defs": bundle}), **options))
    except generator.Error as error:
        raise BuildError(f"datamodel-code-generator failed: {error}") from error

    definitions = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    written = {name: _attributes(node) for name, node in definitions.items()}
    planned = {name: set(fields.values()) for name, fields in attributes.items()}
    if differing := sorted(name for name in written | planned if written.get(name) != planned.get(name)):
        raise BuildError(f"datamodel-code-generator did not keep the names planned for {', '.join(differing)}")
    lines = source.splitlines()
    return ["\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in definitions.values()]


def _is_ambiguous(attributes: dict[str, str]) -> bool:
    """Whether one field's Python name is another field's JSON name. Accepting Python names would then mix them up."""
    return any(attribute != wire and attribute in attributes for wire, attribute in attributes.items())


def _attributes(definition: ast.ClassDef) -> set[str]:
    return {ast.unparse(node.target) for node in definition.body if isinstance(node, ast.AnnAssign)}


def _class_schema(shape: Shape, doc: str | None, hidden: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            name: _field_schema(field) | ({"repr": False} if name in hidden else {})
            for name, field in sorted(shape.get("properties", {}).items())
        },
        "required": shape.get("required", []),
    } | ({"description": doc} if doc else {})


def _field_schema(shape: Shape) -> dict[str, Any]:
    members: list[dict[str, Any]] = []
    for name in sorted(shape.get("type", ()), key=lambda name: name == "null"):
        if name == "string" and "enum" in shape and not shape.get("open"):
            members += [{"type": "string", "enum": shape["enum"]}, {"type": "string"}]
        elif name == "array":
            members.append({"type": "array", "items": _field_schema(shape.get("items", {}))})
        elif name == "object" and "class" in shape:
            members.append({"$ref": f"#/$defs/{shape['class']}"})
        elif name == "object" and "additionalProperties" in shape:
            members.append({"type": "object", "additionalProperties": _field_schema(shape["additionalProperties"])})
        else:
            members.append({"type": name})
    return {"anyOf": members} if len(members) > 1 else next(iter(members), {})
