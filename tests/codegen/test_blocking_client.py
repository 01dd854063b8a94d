"""A method is written once, in `AsyncClient`, and the build step writes the blocking client's form of it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.codegen.checkout import ASYNC_CLIENT, BLOCKING_METHODS, STOPPED
from tests.support.needs import ROOT

LAST_METHOD = "    async def aclose("

NEW_METHODS = r'''
    async def echo(self, first: int, /, second: Decimal | None = None, *more: int, function: str, **rest: int) -> str:
        r"""Repeat the "arguments", with a \d in the docstring."""
        return repr((first, second, more, function, rest))

    async def count(self, *, to: int) -> AsyncIterator[int | None]:
        yield None
        for number in range(to):
            yield number

    def name(self) -> str:
        return type(self).__name__

'''

USE = """
from x402_trust import Client
with Client.sandbox() as client:
    print(client.echo(1, 2, 3, 4, function="f", other=5), client.echo.__doc__, sep="\\n")
    print(list(client.count(to=2)), client.name(), sep="\\n")
"""


def test_the_committed_blocking_methods_are_up_to_date(checkout):
    assert BLOCKING_METHODS not in checkout.succeed("generate").written


def test_new_methods_of_the_async_client_work_in_the_blocking_client(checkout):
    shutil.copytree(ROOT / "runtime", checkout.root / "runtime", dirs_exist_ok=True)
    checkout.edit(ASYNC_CLIENT, LAST_METHOD, NEW_METHODS + LAST_METHOD)

    assert BLOCKING_METHODS in checkout.succeed("generate").written

    env = os.environ | {"PYTHONPATH": str(checkout.root / "runtime")}
    assert subprocess.check_output([sys.executable, "-c", USE], env=env, text=True).splitlines() == [
        "(1, 2, (3, 4), 'f', {'other': 5})",
        r'Repeat the "arguments", with a \d in the docstring.',
        "[None, 0, 1]",
        "AsyncClient",
    ]
    assert "def count(self, *, to: int) -> Iterator[int | None]:" in checkout.read(BLOCKING_METHODS)


def test_broken_output_does_not_block_its_own_repair(checkout):
    committed = checkout.read(BLOCKING_METHODS)
    checkout.append(BLOCKING_METHODS, "<<<<<<< a merge conflict")

    checkout.succeed("generate")

    assert checkout.read(BLOCKING_METHODS) == committed


@pytest.mark.parametrize(
    ("method", "complaint"),
    [
        ("@asynccontextmanager\n    async def errand(self) -> AsyncIterator[int]: yield 1", "@asynccontextmanager"),
        ("async def errand(self): ...", "AsyncClient.errand has no return type"),
        ("async def errand(self) -> Any: yield 1", "its return type is not AsyncIterator"),
        ("async def errand(self, limit: int = SAVED_PAGE) -> int: ...", "SAVED_PAGE"),
        ("async def errand(self", "asynchronous.py could not be read"),
    ],
)
def test_a_method_that_cannot_be_copied_stops_the_build(checkout, method, complaint):
    checkout.edit(ASYNC_CLIENT, LAST_METHOD, f"    {method}\n\n{LAST_METHOD}")

    assert complaint in "".join(checkout.fail(STOPPED, "generate").errors)
