"""Errors that say what to install, for the parts of the package whose dependencies are optional."""

from glob import glob
from os.path import dirname


def require_full_package(part: str) -> None:
    """Raise `ImportError` if this code was installed by x402-trust-slim alone.

    A failed import would not be a safe test. A framework may have installed an older `mcp`, which imports well and
    then sends the text of exceptions to the client.
    """
    if _is_installed_here("x402_trust_slim") and not _is_installed_here("x402_trust"):
        raise ImportError(
            f"{part} needs the package x402-trust, and this environment has x402-trust-slim, which is only the "
            "library. Install x402-trust in an environment of its own: run `pipx install .` in a checkout, or "
            "`pipx install git+<the repository's URL>`."
        )


def missing_extra(module: str, extra: str, error: ModuleNotFoundError) -> ModuleNotFoundError:
    """Return the error to raise when one of our modules cannot import a library that an extra installs."""
    return ModuleNotFoundError(f"{error}. {module} {needs_extra(extra)}.", name=error.name)


def needs_extra(extra: str) -> str:
    """The end of a sentence that says how to install an extra."""
    project = "./slim" if _is_installed_here("x402_trust_slim") else "."
    return f"needs the extra `{extra}`: run `pip install '{project}[{extra}]'` in a checkout"


def _is_installed_here(distribution: str) -> bool:
    # Both commands run this at every start, so it avoids importlib.metadata and pathlib, which are slow to import.
    site_packages = dirname(dirname(dirname(__file__)))  # noqa: PTH120
    return bool(glob(f"{distribution}-*.dist-info", root_dir=site_packages))  # noqa: PTH207
