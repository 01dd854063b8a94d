"""Reads the files that hold the wallet keys.

As in `parsers`, the message of a ValueError is the end of a sentence. The caller puts the name of the file or of its
variable in front.
"""

import json
import os
import re
import shlex
import stat
import sys
from pathlib import Path

import platformdirs

from x402_trust.base import parsers

_MAX_BYTES = 4096
SOLANA_FILE_NAME = "solana.json"


def default_path(name: str = "wallet.key") -> Path | None:
    """The file that `wallet new` writes. We pay from it only if a setting names it."""
    try:
        return platformdirs.user_config_path("x402-trust", False) / name
    except RuntimeError:
        # A container's user may have no home directory.
        return None


def bundle_path() -> Path | None:
    """The file that the bundle names if its form names no wallet. It does not exist until the console makes it.

    It is not the default file, so installing the bundle never spends from a wallet that was made for something else.
    It is outside the bundle's directory, which a host deletes when it upgrades or removes the bundle.
    """
    return (path := default_path()) and path.with_name("bundle.key")


def naming(path: Path, variable: str = "X402_PRIVATE_KEY_FILE") -> str:
    """The shell command that sets the variable to this path."""
    if sys.platform == "win32":
        # PowerShell also ends a quoted string at a typographic quote, unless that quote is doubled.
        quoted = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", str(path))
        return f"$env:{variable} = '{quoted}'  # in PowerShell"
    return f"export {variable}={shlex.quote(str(path))}"


def locate(value: str | Path) -> Path:
    if parsers.is_a_key(str(value).strip()):
        raise ValueError("looks like a key, where the path of a file is expected")
    return parsers.path(value).absolute()


def read(path: Path) -> str:
    """Return the wallet key. Raises ValueError if the file holds anything else, or if other users have access to it."""
    content, mode = _open(path)
    try:
        key = parsers.private_key(content)
    except ValueError:
        raise ValueError(
            "names a file that is not a key. It must hold 64 hex digits, with or without 0x, and nothing else: "
            "mend it, or restore it from your backup"
        ) from None
    _require_privacy(mode)
    return key


def read_solana(path: Path) -> bytes:
    """Like `read`, for a file in the Solana CLI's format: a list of 32 secret bytes, followed by the 32 public ones."""
    content, mode = _open(path, "wallet new --solana")
    if (key := solana_key_in(content)) is None or key != _whole_solana_key(key[:32]):
        raise ValueError(
            "names a file that is not a Solana key. It must hold a list of 64 numbers, as `solana-keygen` writes it: "
            "mend it, or restore it from your backup"
        )
    _require_privacy(mode)
    return key


def new_solana_content() -> bytes:
    """The content of a file with a new key."""
    return json.dumps(list(_whole_solana_key(os.urandom(32))), separators=(",", ":")).encode()


def _whole_solana_key(secret: bytes) -> bytes:
    """The whole key, from its 32 secret bytes."""
    from nacl.signing import SigningKey

    return secret + bytes(SigningKey(secret).verify_key)


def solana_key_in(content: str) -> bytes | None:
    if not re.fullmatch(r"\s*\[(\s*[0-9]{1,3}\s*,){63}\s*[0-9]{1,3}\s*\]\s*", content):
        return None
    numbers = list(map(int, re.findall(r"[0-9]+", content)))
    return bytes(numbers) if max(numbers) < 256 else None


def _require_privacy(mode: int) -> None:
    # Windows does not keep access rights in the mode bits, and reports every file as open to everyone.
    if os.name == "posix" and mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise ValueError("names a file that other users can read or change: run `chmod 600` on it")


def text(path: Path) -> str:
    """The file's content, whether or not it is a valid wallet key."""
    return _open(path)[0]


def _open(path: Path, command: str = "wallet new") -> tuple[str, int]:
    try:
        # Opening a pipe would wait for a writer, and its content could be read only once.
        if not stat.S_ISREG(mode := path.stat().st_mode):
            raise ValueError("names a directory, a pipe or a device: give the path of the key's file")
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except FileNotFoundError:
        raise ValueError(
            f"names a file that does not exist: correct the path, or make a wallet with `x402-trust {command}`"
        ) from None
    except OSError as error:
        raise ValueError(f"names a file that cannot be read ({error.strerror}): check its path and owner") from None
    if len(content) > _MAX_BYTES:
        raise ValueError("names a file that is too large to be a key: correct the path")
    return content.decode(json.detect_encoding(content), errors="replace"), mode
