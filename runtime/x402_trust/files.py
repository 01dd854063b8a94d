"""Writes the files that a user names, such as a download, a wallet key or a receipt."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from x402_trust.errors import ArgumentError

UNWRITABLE = "unwritable_file"
# A large file goes to the disk while the rest of it still arrives, so that `finish` has little left to wait for.
_SYNC_EVERY_BYTES = 32 * 1024 * 1024


class NewFile:
    """A file that is written in pieces. Unless `finish` is called, the path is left as it was.

    It is opened at once, so that a path which cannot be written is refused before anything is paid. A `private` file
    must not exist yet, and only the current user can read it.
    """

    def __init__(self, path: str | os.PathLike[str], *, private: bool = False) -> None:
        self.path = Path(path)
        # `Path` drops a slash at the end, and a name with a zero byte raises no `OSError`.
        if not os.path.split(path)[1] or "\0" in str(self.path):
            message = f"{os.fspath(path)!r} cannot be written (it is not the name of a file)."
            raise ArgumentError(UNWRITABLE, message, "Choose another path.")
        self._target = Path(os.path.realpath(path))
        # Where the bytes go until they are whole. It is None if they go straight to a pipe or a device.
        self._draft: Path | None = self.path
        self._unsynced = 0
        with writing(self.path):
            if private:
                self._file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
            elif self.path.exists() and not self.path.is_file():
                self._draft, self._file = None, self.path.open("wb")
            else:
                if self._target.exists():
                    self._target.open("ab").close()
                self._draft = self._target.with_name(f".x402-trust-{secrets.token_hex(8)}.part")
                self._file = self._draft.open("xb")
                with suppress(FileNotFoundError):
                    shutil.copymode(self._target, self._draft)

    @property
    def is_open(self) -> bool:
        return not self._file.closed

    def write(self, piece: bytes) -> None:
        with writing(self.path):
            self._unsynced += self._file.write(piece)
            if self._unsynced >= _SYNC_EVERY_BYTES:
                self._sync()

    def finish(self) -> Path:
        """The content is on the disk when this returns."""
        with writing(self.path):
            self._sync()
            self._file.close()
            if self._draft and self._draft is not self.path:
                self._draft.replace(self._target)
        self._draft = None
        return self.path

    def _sync(self) -> None:
        self._file.flush()
        if self._draft:
            os.fsync(self._file.fileno())
        self._unsynced = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()
        if self._draft:
            self._draft.unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> None:
    with NewFile(path, private=True) as file:
        file.write(content)
        file.finish()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into an error that names the file and says what to do."""
    try:
        yield
    except OSError as error:
        raise ArgumentError(
            UNWRITABLE, f"{path} cannot be written ({error.strerror}).", "Choose another path."
        ) from None
