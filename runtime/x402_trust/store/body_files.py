"""The files that hold the rest of a large body when the state is in SQLite.

SQLite writes every byte twice, first to its log and then to the database, and payments wait while it does. So only the
start of a large body is in `body_pieces`. The rest is in a file that is named after the body's id, in a directory
beside the database. In a copy of the state all the bytes are pieces, so a file counts only from where the pieces end.

Each method blocks, and keeps the file open only for as long as it needs it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from x402_trust.http.reply import PIECE_BYTES
from x402_trust.payment.ledger import StoreError

# The position in a body at which its file begins. It is a part of the stored format.
FILE_START = 4 * PIECE_BYTES


class BodyFiles:
    def __init__(self, database: Path) -> None:
        # Programs that reach one database through different links must find the same files.
        self._directory = Path(f"{os.path.realpath(database)}-bodies")

    def append(self, body_id: str, piece: bytes) -> None:
        with self._using(body_id) as path:
            self._directory.mkdir(mode=0o700, exist_ok=True)
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(piece)
                # This makes Linux start writing to the disk now, and not keep in its cache what is seldom read again.
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def wait_for_the_disk(self, body_id: str) -> None:
        """When this returns, a power cut can no longer undo what was appended."""
        with self._using(body_id) as path:
            _sync(path, os.O_WRONLY)
            # A new name is on disk only when its directory is. Windows cannot open a directory, and does not need to.
            if os.name == "posix":
                _sync(self._directory, os.O_RDONLY)
                _sync(self._directory.parent, os.O_RDONLY)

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

    @contextmanager
    def _using(self, body_id: str) -> Iterator[Path]:
        try:
            # The id is read from the database, which may be a copy from someone else. It must not name another file.
            yield self._directory / f"{quote(body_id, safe='')}.body"
        except OSError as error:
            message = f"The directory of large answers, {self._directory}, cannot be used ({error.strerror})."
            raise StoreError(
                "ledger_unavailable", message, "Free some space on its disk, or make it writable."
            ) from None


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
