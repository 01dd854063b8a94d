"""The paths that the generator reads and writes, and the function that writes either all of its files or none."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from codegen.errors import BuildError

ROOT = Path(__file__).resolve().parents[1]
CONTRACT = Path("codegen/contract")
OVERLAY = Path("codegen/overlay")
TEMPLATES = Path("codegen/templates")
PUBLIC_NAMES = Path("codegen/public_names.json")
PACKAGE = Path("generated/x402_trust_api")
TOOL_DOCS = Path("docs/tools.md")
GUIDE = Path("docs/regenerating.md")
PINNED_KEYS = Path("runtime/x402_trust/verification/pinned_keys.json")

Files = dict[Path, str]


def json_text(value: object) -> str:
    return json.dumps(value, indent=2, sort_keys=True) + "\n"


def write(root: Path, files: Mapping[Path, str], owned: Iterable[Path]) -> list[Path]:
    """Write `files`, delete every other file in the `owned` directories, and return the paths that changed."""
    present = {
        path.relative_to(root)
        for directory in owned
        for path in (root / directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    try:
        before = {path: (root / path).read_bytes() if (root / path).exists() else None for path in {*present, *files}}
        after = {path: files[path].encode() if path in files else None for path in before}
        changed = sorted(path for path in before if before[path] != after[path])
        _swap(root, {path: after[path] for path in changed})
    except OSError as error:
        raise BuildError(f"the output could not be written: {error}") from error
    return changed


def _swap(root: Path, contents: Mapping[Path, bytes | None]) -> None:
    # Write everything to a temporary directory first. Only renames are then left to do, and those can be undone even if
    # the disk is full.
    with TemporaryDirectory(dir=root, prefix=".codegen-") as directory:
        moves = []
        for number, (path, content) in enumerate(contents.items()):
            target, old, new = root / path, Path(directory, f"{number}.old"), Path(directory, f"{number}.new")
            if target.exists():
                moves.append((target, old))
            if content is not None:
                new.write_bytes(content)
                moves.append((new, target))
        done = []
        try:
            for source, destination in moves:
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.replace(destination)
                done.append((source, destination))
        except BaseException:
            for source, destination in reversed(done):
                destination.replace(source)
            raise
