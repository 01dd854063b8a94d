"""Writing the owner's files, such as a wallet key or a receipt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from x402_trust.errors import ArgumentError


def write_private(path: Path, content: bytes) -> None:
    """Create a new file that only the current user can read. The content is on the disk when this returns."""
    with writing(path), open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into an error that names the file and says what to do."""
    try:
        yield
    except OSError as error:
        raise ArgumentError(
            "unwritable_file", f"{path} cannot be written ({error.strerror}).", "Choose another path."
        ) from None
