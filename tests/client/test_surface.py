"""The public Python interface, which later releases must keep."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

import x402_trust
from tests.support.snapshots import assert_snapshot
from tests.support.stage import failure
from x402_trust import AsyncClient, Client, SettingsError
from x402_trust.guard import guard


def call(function):
    """How it is called. Annotations print differently from one Python to the next."""
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def members(cls):
    own = {name for base in cls.__mro__ if base.__module__.startswith("x402_trust") for name in vars(base)}
    if issubclass(cls, BaseModel):
        own = own - set(dir(BaseModel)) | set(cls.model_fields)
    elif dataclasses.is_dataclass(cls):
        own |= {field.name for field in dataclasses.fields(cls)}
    for name in sorted(name for name in own if not name.startswith("_")):
        member = getattr(cls, name, None)
        yield name + (call(member) if inspect.isroutine(member) else "")


def test_the_interface_equals_its_snapshot():
    lines = [f"guard.guard{call(guard)}"]
    for name in x402_trust.__all__:
        thing = getattr(x402_trust, name)
        lines.append(name + (call(thing) if inspect.isfunction(thing) or name.endswith("Client") else ""))
        if inspect.isclass(thing) and thing is not AsyncClient:
            lines += [f"{name}.{member}" for member in members(thing)]

    assert_snapshot(Path(__file__).with_name("surface.txt"), lines)


def test_both_clients_have_the_same_methods():
    assert set(members(AsyncClient)) ^ set(members(Client)) == {"aclose(self)", "close(self)"}


def test_both_clients_have_the_same_parameter_types_and_docstrings():
    for name in {member.partition("(")[0] for member in members(Client)} - {"close"}:
        blocking, asynchronous = getattr(Client, name), getattr(AsyncClient, name)

        assert inspect.signature(blocking).parameters == inspect.signature(asynchronous).parameters, name
        assert blocking.__doc__ and blocking.__doc__ == asynchronous.__doc__, name


def test_a_closed_client_says_so(client):
    client.close()

    assert failure(SettingsError, client.ecosystem_stats).reason == "client_closed"


@pytest.mark.parametrize("module", ["x402_trust_api.models", "x402_trust"])
def test_importing_loads_no_heavy_library(module):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)

    assert module in loaded.split()
    assert not {"httpx", "mcp", "anyio", "nacl", "eth_account", "sqlite3", "typer"} & set(loaded.split())
