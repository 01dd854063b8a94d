"""Puts the files of the MCPB bundle into a new directory. `make bundle` runs this script and then `mcpb pack`."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

from x402_trust import __version__

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent


def assemble(target: Path) -> None:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    target.mkdir(parents=True)
    for package in map(Path, settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]):
        shutil.copytree(ROOT / package, target / "server" / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(HERE / "main.py", target / "server")
    shutil.copy(ROOT / "LICENSE", target)
    manifest = json.loads((HERE / "manifest.json").read_text("utf-8")) | {"version": __version__}
    (target / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    # Constraints pin the versions. A lock file would also record the package registry of whoever built the bundle.
    pins = [line for line in (ROOT / "constraints.txt").read_text("utf-8").splitlines() if line[:1].isalnum()]
    dependencies = settings["project"]["dependencies"] + settings["project"]["optional-dependencies"]["alerts"]
    (target / "pyproject.toml").write_text(
        "[project]\n"
        'name = "x402-trust-bundle"\n'
        f'version = "{__version__}"\n'
        f'requires-python = "{settings["project"]["requires-python"]}"\n'
        f"dependencies = {json.dumps(dependencies, indent=4)}\n\n"
        "[tool.uv]\n"
        "package = false\n"
        f"constraint-dependencies = {json.dumps(pins, indent=4)}\n",
        "utf-8",
    )


if __name__ == "__main__":
    assemble(Path(sys.argv[1]))
