"""Renders the package and its documentation, and proves that the package loads before anything is written."""

import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2

from codegen.checkout import GUIDE, PACKAGE, PUBLIC_NAMES, TEMPLATES, TOOL_DOCS, Files
from codegen.contracts import Contract, usd
from codegen.errors import BuildError
from codegen.generate.blocking import BLOCKING_METHODS, plan_blocking_client
from codegen.generate.models import ModelPlan, plan_models
from codegen.generate.names import public_names_text, read_public_names
from codegen.generate.pydantic_source import class_sources
from codegen.generate.tools import Tool, plan_tools, price_text
from codegen.overlays import Overlay

MODULES = ("__init__.py", "arguments.py", "methods.py", "models.py", "operations.py")
_TEXT_WIDTH = 100
_GUIDE_MARKER = "<!-- `make generate` writes the rest of this page. -->\n"

# The models are built lazily, so importing them alone would prove little. The blocking client's methods are not loaded,
# because they import the runtime.
_LOAD_CHECK = """
import sys
sys.path.insert(0, "generated")
from x402_trust_api import arguments, methods, models, operations
for module in (arguments, models):
    for value in list(vars(module).values()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            value.model_rebuild()
"""


@dataclass(frozen=True)
class Plan:
    contract: Contract
    overlay: Overlay
    models: ModelPlan
    tools: list[Tool]


def plan_package(root: Path, contract: Contract, overlay: Overlay) -> Plan:
    models = plan_models(contract, overlay, read_public_names(root))
    return Plan(contract, overlay, models, plan_tools(contract, overlay, models.answers, models.roots))


def render_package(root: Path, plan: Plan) -> Files:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(root / TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"py": _literal, "docstring": _docstring, "usd": usd, "price": price_text}
    facts = {
        "tools": plan.tools,
        "operations": [tool for tool in plan.tools if tool.operation],
        "local_tools": [tool for tool in plan.tools if not tool.operation],
        "answers": dict(sorted(plan.models.answers.items())),
        "roots": plan.models.roots,
        "enums": dict(sorted(plan.contract.manual.enums.items())),
        "classes": class_sources(plan.models, plan.overlay.models),
        "aliases": plan.overlay.models.aliases,
        "blocking": plan_blocking_client(root),
    }

    def render(name: str) -> str:
        try:
            return environment.get_template(f"{name}.jinja").render(facts)
        except jinja2.TemplateError as error:
            raise BuildError(f"the template {name}.jinja failed: {error}") from error

    modules = [*(PACKAGE / name for name in MODULES), BLOCKING_METHODS]
    return _finish(root, {path: render(path.name) for path in modules}) | {
        PACKAGE / "py.typed": "",
        TOOL_DOCS: render("tools.md"),
        GUIDE: _guide_head(root) + render("schemas.md"),
        PUBLIC_NAMES: public_names_text(plan.models.public),
    }


def _guide_head(root: Path) -> str:
    """The part of the guide that people write, which ends with the marker."""
    try:
        text = (root / GUIDE).read_text(encoding="utf-8")
        return text[: text.index(_GUIDE_MARKER)] + _GUIDE_MARKER
    except (OSError, ValueError) as error:
        raise BuildError(f"{GUIDE} is missing or has lost the mark above its table; restore it from git") from error


def _literal(value: object) -> str:
    """A value as Python source. Long text is split, since the formatter never splits a string."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, str) and len(value) > 80:
        lines = textwrap.wrap(value, _TEXT_WIDTH - 10, drop_whitespace=False, break_on_hyphens=False)
        return "(" + "\n".join(map(repr, lines)) + ")"
    return repr(value)


def _docstring(text: str) -> str:
    return textwrap.fill(text.replace("\\", "\\\\").replace('"', '\\"'), _TEXT_WIDTH, break_on_hyphens=False)


def _finish(root: Path, modules: Files) -> Files:
    """Format, lint and load the modules in a scratch directory."""
    ruff_options = [
        "--no-cache",
        "--quiet",
        f"--config={root / 'pyproject.toml'}",
        "--config=lint.isort.known-first-party=['x402_trust', 'x402_trust_api']",
        *map(str, modules),
    ]
    steps = (
        ("tidied", ["-m", "ruff", "check", "--fix-only", *ruff_options]),
        ("formatted", ["-m", "ruff", "format", *ruff_options]),
        ("linted", ["-m", "ruff", "check", *ruff_options]),
        ("loaded", ["-B", "-c", _LOAD_CHECK]),
    )
    with TemporaryDirectory() as directory:
        for path, source in modules.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(source, encoding="utf-8")
        for step, command in steps:
            done = subprocess.run([sys.executable, *command], cwd=directory, capture_output=True, encoding="utf-8")
            if done.returncode:
                raise BuildError(f"the generated code could not be {step}: {done.stdout}{done.stderr}")
        return {path: (directory / path).read_text(encoding="utf-8") for path in modules}
