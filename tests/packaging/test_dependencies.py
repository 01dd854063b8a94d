"""The two lists of dependencies, in pyproject.toml and slim/pyproject.toml, agree with what the code imports."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.needs import ROOT

FULL, SLIM = (tomllib.loads((ROOT / name / "pyproject.toml").read_text("utf-8")) for name in (".", "slim"))
OURS = ("x402_trust", "x402_trust_api")
PUBLIC_MODULES = ("x402_trust", "x402_trust.guard", "x402_trust.testing")

# We never import these. They make eth-keys and httpcore faster.
ACCELERATORS = {"coincurve", "sniffio"}
# For each distribution that only an extra installs, the one part of the code that may import it.
OPTIONAL = {
    "apprise": "x402_trust.base.listeners",
    "psycopg": "x402_trust.store.postgres",
    "psycopg-pool": "x402_trust.store.postgres",
    "pytest": "x402_trust.testing",
    "solders": "x402_trust.methods.solana.transaction",
    "x402": "x402_trust.guard",
}


@cache
def graph():
    """Every import in our code, including those inside functions and those for type checkers."""
    return grimp.build_graph(*OURS, include_external_packages=True, cache_dir=None)


@cache
def distributions():
    return {module: canonicalize_name(names[0]) for module, names in packages_distributions().items()}


def our_modules():
    return {module for module in graph().modules if module.partition(".")[0] in OURS}


def library_modules():
    reached = set(PUBLIC_MODULES).union(*map(graph().find_upstream_modules, PUBLIC_MODULES)) & our_modules()
    return reached | {module.rpartition(".")[0] for module in reached if "." in module}


def imported_by(modules):
    """The names of the other people's distributions that these modules import."""
    imported = set().union(*map(graph().find_modules_directly_imported_by, modules))
    return {distributions()[name] for name in imported - our_modules() - sys.stdlib_module_names}


def requirements(settings):
    return {canonicalize_name(each.name): each for each in map(Requirement, settings["project"]["dependencies"])}


def bound(requirement, operator):
    (version,) = (clause.version for clause in requirement.specifier if clause.operator == operator)
    return Version(version)


def test_the_full_package_declares_exactly_what_the_code_imports():
    assert requirements(FULL).keys() == imported_by(our_modules()) - OPTIONAL.keys() | ACCELERATORS


def test_the_slim_package_declares_exactly_what_the_library_imports():
    assert requirements(SLIM).keys() == imported_by(library_modules()) - {*OPTIONAL, "eth-account"} | ACCELERATORS


def test_only_receipts_a_signers_sign_in_and_upto_need_eth_account():
    """If this fails because the library has begun to use eth-account, add it to the slim package's dependencies."""
    importers = graph().find_modules_that_directly_import

    assert importers("eth_account") == {"x402_trust.methods.evm.accounts"}
    assert importers("x402_trust.methods.evm.accounts") == {
        # This one checks the signature in a receipt.
        "x402_trust.methods.signed_transfer",
        # This one uses only `is_well_formed`, which does not load eth-account.
        "x402_trust.methods.eip3009.transfer",
        # This one loads it only to sign in with the user's own signer, and says so if it is missing.
        "x402_trust.methods.evm.wallet",
        # This one is the sandbox's seller that checks a sign-in.
        "x402_trust.sandbox.sign_in",
        # These pay by usage, which is refused with a hint if eth-account is missing. The last is the sandbox's.
        "x402_trust.methods.upto.messages",
        "x402_trust.methods.upto.method",
        "x402_trust.sandbox.permit2",
        # This one makes receipts for `Owner.claim`, and says so if it is missing.
        "x402_trust.owner.claims",
        # This one is not a part of the library. It loads eth-account before a server with sign-in takes calls.
        "x402_trust.server.launch",
    }
    assert importers("x402_trust.owner.receipts") & library_modules() == {"x402_trust.owner.claims"}


def test_an_optional_library_is_in_an_extra_and_only_its_own_part_imports_it():
    extras = [Requirement(line) for lines in FULL["project"]["optional-dependencies"].values() for line in lines]
    # psycopg[pool], for example, installs psycopg-pool.
    installed = {each.name for each in extras} | {f"{each.name}-{name}" for each in extras for name in each.extras}

    assert OPTIONAL.keys() <= installed
    for module in our_modules():
        assert all(module.startswith(OPTIONAL[name]) for name in imported_by([module]) & OPTIONAL.keys()), module


def test_the_slim_package_accepts_every_version_that_the_full_one_accepts():
    for name, slim in requirements(SLIM).items():
        full = requirements(FULL)[name]

        assert (slim.extras, slim.marker) == (full.extras, full.marker), name
        assert bound(slim, ">=") <= bound(full, ">=") and bound(slim, "<") >= bound(full, "<"), name


def test_the_two_packages_agree_on_everything_else():
    def rest(settings):
        differing = ("name", "description", "dependencies", "scripts")
        return settings["build-system"], {k: v for k, v in settings["project"].items() if k not in differing}

    assert rest(SLIM) == rest(FULL)
    assert (ROOT / "slim/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


def dotted_names(path):
    """Each name that a file imports, and each chain of attributes that it uses, such as `httpx.URL`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_no_module_uses_a_private_module_of_httpx():
    files = [path for directory in ("runtime", "generated", "codegen") for path in (ROOT / directory).rglob("*.py")]
    used = {name for path in files for name in dotted_names(path) if name.startswith(("httpx.", "httpx2."))}

    assert "httpx.URL" in used
    assert {name for name in used if "._" in name} == set()
