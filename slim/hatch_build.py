"""Builds x402-trust-slim from the code and the version of x402-trust, so that neither is kept twice."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).resolve().parent
# An unpacked sdist, which has a PKG-INFO file, holds its own copy of the code. In a checkout the code is one level up.
SOURCES = HERE if (HERE / "PKG-INFO").exists() else HERE.parent
PACKAGES = ("runtime/x402_trust", "generated/x402_trust_api")


class SharedVersion(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = runpy.run_path(str(SOURCES / "runtime/x402_trust/version.py"))["__version__"]


class SharedCode(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Put the packages at the top of a wheel. In an sdist they keep the paths that they have in a checkout."""
        for package in PACKAGES:
            destination = package if self.target_name == "sdist" else Path(package).name
            build_data["force_include"][str(SOURCES / package)] = destination
