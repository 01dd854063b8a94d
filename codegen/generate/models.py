"""Plans the models of the answers: which classes there are, which fields they have, and what both are called."""

from dataclasses import dataclass

from codegen.contracts import Contract
from codegen.errors import BuildError
from codegen.generate.answers import Answer, answer_name, gather_answers, keep_whole_numbers, sketched
from codegen.generate.classes import Classes
from codegen.generate.corrections import correct
from codegen.generate.names import BASE_CLASS, Names, PublicName
from codegen.generate.tools import route_names
from codegen.overlays import Models, Overlay, place
from codegen.shapes import Shape, either


@dataclass(frozen=True)
class ModelPlan:
    answers: dict[str, Answer]
    roots: dict[str, str]  # The name of each answer's class.
    classes: dict[str, Shape]
    public: dict[str, PublicName]
    notes: list[str]


def plan_models(contract: Contract, overlay: Overlay, public: dict[str, PublicName]) -> ModelPlan:
    enums = contract.manual.enums
    answers = gather_answers(contract, overlay)
    names = Names(overlay.models, public)
    classes = Classes(names)
    roots = {}
    for name, answer in sorted(answers.items()):
        if answer.shape is not None:
            classes.add_schema(name, answer.shape)
        if answer.shape is not None or overlay.stand_ins[name].inlined_at:
            roots[name] = names.of_schema(name)
    if lost := [name for name, root in roots.items() if root not in classes.shapes]:
        raise BuildError(f"{place('models.yaml', 'names')}: give {lost[0]} the name of the place where it is inlined")

    notes, problems = correct(classes, overlay.corrections.corrections, enums)
    envelope = sketched(overlay.corrections.envelope, enums, place("corrections.yaml", "envelope"))
    for root in roots.values():
        classes.add_missing(root, envelope.get("properties", {}))
    _complete_stand_ins(classes, contract, overlay, answers, roots)
    _widen_enums(classes, enums)
    problems += _include(classes, overlay.models)

    problems += _name_problems(classes, overlay.models, public)
    problems += _lost_echoes(classes, overlay, roots)
    if problems:
        raise BuildError(*problems)
    notes += [
        f"{place('models.yaml', 'names', name)}: there is no object at {position}"
        for name, entry in overlay.models.names.items()
        for position in entry.at
        if position not in names.used
    ]
    record = {name: names.record(name, classes.fields(name)) for name in classes.shapes}
    record |= {alias: PublicName() for alias in overlay.models.aliases}
    return ModelPlan(answers, roots, dict(sorted(classes.shapes.items())), record, notes)


def _complete_stand_ins(
    classes: Classes, contract: Contract, overlay: Overlay, answers: dict[str, Answer], roots: dict[str, str]
) -> None:
    """Add to each stand-in the fields that only openapi.json has. Its types are unreliable, so it overrides nothing."""
    for name, tool in overlay.tools.service.items():
        answer = answer_name(name, tool)
        if answer not in roots:
            raise BuildError(f"{place('stand_ins.yaml', answer)}: {name} answers with this, so it needs fields")
        for route in route_names(tool, contract):
            if answers[answer].provenance != "published" and route in contract.openapi.routes:
                classes.add_missing(roots[answer], contract.openapi.routes[route].response.get("properties", {}))


def _widen_enums(classes: Classes, enums: dict[str, list[str]]) -> None:
    """Add the enum values from llms.txt, which can list a new value before the schemas do."""
    for name in classes.shapes:
        fields = classes.fields(name)
        for field in fields.keys() & enums.keys():
            if set(fields[field].get("enum", ())) & set(enums[field]):
                fields[field] = fields[field] | {"enum": sorted({*fields[field]["enum"], *enums[field]})}


def _include(classes: Classes, models: Models) -> list[str]:
    problems = []
    for name, entry in models.names.items():
        if entry.includes is None or name not in classes.shapes:
            continue
        if entry.includes not in classes.shapes:
            problems.append(f"{place('models.yaml', 'names', name, 'includes')}: there is no class {entry.includes}")
            continue
        fields = classes.fields(name)
        for field, shape in classes.fields(entry.includes).items():
            fields[field] = keep_whole_numbers(either(fields.get(field, shape), shape), shape)
    return problems


def _lost_echoes(classes: Classes, overlay: Overlay, roots: dict[str, str]) -> list[str]:
    """Report each tool whose model lacks its `marker` field or its required `subject` field.

    The runtime refuses an answer without these fields, even after it has been paid for.
    """
    return [
        f"{place('tools.yaml', 'service', name, key)}: the answer {tool.answer} has no field {field}"
        for name, tool in overlay.tools.service.items()
        for key, field in (
            ("marker", tool.marker),
            ("subject", tool.subject.field if tool.subject and tool.subject.required else None),
        )
        if field and tool.answer and field not in classes.fields(roots[tool.answer])
    ]


def _name_problems(classes: Classes, models: Models, public: dict[str, PublicName]) -> list[str]:
    problems = [
        f"{place('models.yaml', 'names', name)}: there is no object at {' or '.join(entry.at)}"
        for name, entry in models.names.items()
        if name not in classes.shapes
    ]
    for alias, target in models.aliases.items():
        if alias in classes.shapes or alias == BASE_CLASS:
            problems.append(f"{place('models.yaml', 'aliases', alias)}: a class has this name")
        elif target not in classes.shapes and target != BASE_CLASS:
            problems.append(f"{place('models.yaml', 'aliases', alias)}: there is no class {target}")
    problems += [
        f"{place('models.yaml', 'aliases')}: the public model {name} would be dropped. "
        f"Add `{name}: <the class that replaces it>`, or `{name}: {BASE_CLASS}` if none does"
        for name in sorted(public.keys() - classes.shapes.keys() - models.aliases.keys())
    ]
    return problems
