"""The files that hold the rest of a large body when the state is in SQLite.

SQLite writes every byte twice, first to its log and then to the database, and payments wait while it does. So only the
start of a large body is in `body_pieces`. The rest is in a file that is named after the body's id, in a directory
beside the database. In a copy of the state all the bytes are pieces, so a file counts only from where the pieces end.

Each method blocks, and keeps the file open only for as long as it needs it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from x402_trust.http.reply import PIECE_BYTES
from x402_trust.payment.ledger import StoreError

# The position in a body at which its file begins. It is a part of the stored format.
FILE_START = 4 * PIECE_BYTES
_ENDING = ".body"


class BodyFiles:
    def __init__(self, database: Path) -> None:
        # Programs that reach one database through different links must find the same files.
        self.directory = Path(f"{os.path.realpath(database)}-bodies")

    def create(self, body_id: str) -> None:
        with self._using(body_id) as path:
            self.directory.mkdir(mode=0o700, exist_ok=True)
            path.touch(0o600)

    def append(self, body_id: str, piece: bytes) -> None:
        """A file that has been deleted in the meantime is not created again, as nothing would delete it then."""
        with self._using(body_id) as path, suppress(FileNotFoundError), path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(piece)
            # This makes Linux start writing to the disk now, and not keep in its cache what is seldom read again.
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def wait_for_the_disk(self, body_id: str) -> None:
        """Call this before the commit that seals the body. On macOS, only that commit empties the drive's cache."""
        with self._using(body_id) as path, suppress(FileNotFoundError):
            _sync(path, os.O_WRONLY)
            # A new name is on disk only when its directory is. Windows cannot open a directory, and does not need to.
            if os.name == "posix":
                _sync(self.directory, os.O_RDONLY)
                _sync(self.directory.parent, os.O_RDONLY)

    def size(self, body_id: str, in_pieces: int) -> int:
        """The size of the whole body, given the number of bytes in its pieces."""
        if in_pieces >= FILE_START:
            with self._using(body_id) as path, suppress(FileNotFoundError):
                return max(in_pieces, FILE_START + path.stat().st_size)
        return in_pieces

    def read(self, body_id: str, position: int) -> bytes:
        """The piece that starts at this position of the body. It is empty if the file has no such piece."""
        if position >= FILE_START:
            with self._using(body_id) as path, suppress(FileNotFoundError), path.open("rb") as file:
                file.seek(position - FILE_START)
                return file.read(PIECE_BYTES)
        return b""

    def delete(self, body_id: str) -> None:
        with self._using(body_id) as path, suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()

    def last_written_before(self, seconds: float) -> set[str]:
        """The ids of the bodies whose files have not changed since this time, in epoch seconds."""
        with suppress(OSError):
            files = self.directory.glob(f"*{_ENDING}")
            return {unquote(file.stem) for file in files if file.stat().st_mtime < seconds}
        return set()

    def is_the_disk_full(self) -> bool:
        with suppress(OSError):
            return shutil.disk_usage(self.directory).free < FILE_START
        return False

    @contextmanager
    def _using(self, body_id: str) -> Iterator[Path]:
        try:
            # The id is read from the database, which may be a copy from someone else. It must not name another file.
            yield self.directory / f"{quote(body_id, safe='')}{_ENDING}"
        except OSError as error:
            message = f"The directory of large answers, {self.directory}, cannot be used ({error.strerror})."
            hint = "Check that its disk has room, and that this user may read and write it."
            raise StoreError("ledger_unavailable", message, hint) from None


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
