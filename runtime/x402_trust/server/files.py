"""The directory in which a local MCP server leaves sellers' files for its host. It shares the store's size limit."""

import hashlib
import mimetypes
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path

from x402_trust.errors import ArgumentError
from x402_trust.files import NewFile, writing
from x402_trust.store.retention import RETENTION_DAYS

# Only these types get a matching file ending. The seller chooses the type, so we must never use an ending that a
# desktop would run as a program.
_TYPES_WITH_ENDINGS = ("image/", "audio/", "video/", "application/pdf", "application/zip")
# The files may take this share of the store's limit.
_SHARE = 0.25


class Files:
    def __init__(self, directory: Path, store_bytes: int) -> None:
        self._directory = directory
        self.max_bytes = int(store_bytes * _SHARE)
        # The size of all the files, as of the last write.
        self.size = 0
        # The files that are being written, and the size that each will have.
        self._unfinished: dict[NewFile, int] = {}
        self._lock = threading.RLock()

    def write(self, content: bytes, kind: str) -> Path | None:
        """Write the content to a file that is named after its hash. Returns None if that fails."""
        with self._lock, suppress(ArgumentError), self.new(len(content), kind) as file:
            file.write(content)
            with writing(draft := file.finish()):
                return draft.replace(draft.with_stem(hashlib.sha256(content).hexdigest()[:24]))
        return None

    def new(self, size: int, kind: str) -> NewFile:
        """Open a private file, after making room for `size` bytes."""
        ending = mimetypes.guess_extension(kind) if kind.startswith(_TYPES_WITH_ENDINGS) else None
        with self._lock, writing(self._directory):
            self._directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._directory.mkdir(mode=0o700, exist_ok=True)
            self._make_room(size)
            file = NewFile(self._directory / f"{secrets.token_hex(12)}{ending or '.bin'}", private=True)
            self._unfinished[file] = size
        return file

    def _make_room(self, size: int) -> None:
        """Keep the newest files that fit, and none for longer than a saved answer is kept."""
        self._unfinished = {file: final for file, final in self._unfinished.items() if file.is_open}
        size += sum(self._unfinished.values())
        found = []
        for path in set(self._directory.iterdir()) - {file.path for file in self._unfinished}:
            with suppress(FileNotFoundError):
                found.append((path.stat(), path))
        for facts, path in sorted(found, key=lambda pair: -pair[0].st_mtime):
            if size + facts.st_size > self.max_bytes or facts.st_mtime < time.time() - RETENTION_DAYS * 86_400:
                path.unlink(missing_ok=True)
            else:
                size += facts.st_size
        self.size = size
