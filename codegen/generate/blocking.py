"""Reads the methods of `AsyncClient` from its source, so that the blocking client's methods can be written from them.

The source is parsed and never imported, because it imports the generated package, which may be broken.
"""

import ast
from dataclasses import dataclass
from pathlib import Path

from codegen.errors import BuildError

ASYNC_CLIENT = Path("runtime/x402_trust/client/asynchronous.py")
# This output is in the runtime because its signatures use the runtime's types, which generated/ must not import.
BLOCKING_METHODS = Path("runtime/x402_trust/client/blocking_methods.py")

# These make a client or close it, which the blocking client does in its own way.
_WRITTEN_BY_HAND = ("sandbox", "job", "aclose")

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Method:
    """One method of the blocking client. The parts that are code are given as Python source."""

    name: str
    kind: str
    """What the method is in `AsyncClient`: "coroutine", "generator", "stream", "plain", or an "overload"."""
    parameters: str
    returns: str
    docstring: str
    arguments: list[str]
    """The arguments that pass each parameter on to the method of `AsyncClient`."""


@dataclass(frozen=True)
class BlockingClient:
    imports: list[str]
    """Every import of the source. The linter removes those that no signature needs."""
    methods: list[Method]


def plan_blocking_client(root: Path) -> BlockingClient:
    try:
        source = (root / ASYNC_CLIENT).read_text(encoding="utf-8")
        module = ast.parse(source, ASYNC_CLIENT.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise BuildError(f"{ASYNC_CLIENT.as_posix()} could not be read: {error}") from error
    classes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
    if "AsyncClient" not in classes:
        raise BuildError(f"{ASYNC_CLIENT.as_posix()} has no class AsyncClient")
    return BlockingClient(
        imports=[ast.unparse(node) for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)],
        methods=[
            _method(node, source)
            for node in classes["AsyncClient"].body
            if isinstance(node, _Function) and not node.name.startswith("_") and node.name not in _WRITTEN_BY_HAND
        ],
    )


def _method(function: _Function, source: str) -> Method:
    if function.returns is None:
        raise _unsupported(function, "has no return type")
    kind, returns = _kind(function), ast.unparse(function.returns)
    return Method(
        name=function.name,
        kind=kind,
        parameters=ast.unparse(function.args),
        returns=returns.removeprefix("Async") if kind in ("generator", "stream") else returns,
        docstring=(ast.get_docstring(function) and ast.get_source_segment(source, function.body[0])) or "",
        arguments=_arguments(function.args),
    )


def _kind(function: _Function) -> str:
    decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
    if decorators == ["overload"]:
        return "overload"
    if decorators:
        raise _unsupported(function, f"has the decorator @{decorators[0]}")
    if isinstance(function, ast.FunctionDef):
        return "stream" if function.returns and ast.unparse(function.returns) == "AsyncStream" else "plain"
    if not any(isinstance(node, ast.Yield) for node in ast.walk(function)):
        return "coroutine"
    if not (function.returns and ast.unparse(function.returns).startswith("AsyncIterator[")):
        raise _unsupported(function, "yields, but its return type is not AsyncIterator[...]")
    return "generator"


def _arguments(parameters: ast.arguments) -> list[str]:
    _self, *positional = [*parameters.posonlyargs, *parameters.args]
    return [
        *(parameter.arg for parameter in positional),
        *([f"*{parameters.vararg.arg}"] if parameters.vararg else []),
        *(f"{parameter.arg}={parameter.arg}" for parameter in parameters.kwonlyargs),
        *([f"**{parameters.kwarg.arg}"] if parameters.kwarg else []),
    ]


def _unsupported(function: _Function, problem: str) -> BuildError:
    return BuildError(
        f"AsyncClient.{function.name} {problem}, so its blocking form cannot be generated. "
        "Change the method, or add its kind to codegen/generate/blocking.py"
    )
