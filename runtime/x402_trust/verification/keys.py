"""The signing keys that we trust: those that ship with this package, and those that a key document adds.

A key document is a JSON list of signing keys. It can add a signing key, but never replaces one that we already have.
"""

import asyncio
import time
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from x402_trust.base.loopback import is_protected
from x402_trust.errors import ServiceError, SettingsError, VerificationError
from x402_trust.http.strict_json import parse_object
from x402_trust.http.transport import Transport
from x402_trust.settings import OFFICIAL_API_BASE, Settings
from x402_trust.verification.envelope import KEY_ID, from_base64url

OFFICIAL_KEY_DOCUMENT = f"{OFFICIAL_API_BASE}/.well-known/x402-trust-keys.json"
MAX_DOCUMENT_BYTES = 256 * 1024
# We download the key document at most this often, so that forged answers with made-up `keyId`s cannot make us flood its
# server with requests.
REFRESH_SECONDS = 60


@cache
def shipped_keys() -> Mapping[str, bytes]:
    return read_document(files(__package__).joinpath("pinned_keys.json").read_bytes())


def read_document(document: bytes | Mapping[str, Any]) -> dict[str, bytes]:
    """The Ed25519 signing keys in a key document. A retired signing key stays valid, so `status` is ignored."""
    try:
        entries = (parse_object(document) if isinstance(document, bytes) else document)["keys"]
        # The list is reversed so that, if an id appears twice, its first entry wins.
        return {
            entry["keyId"]: from_base64url(entry["publicKey"], 32)
            for entry in reversed(entries)
            if entry.get("alg", "Ed25519") == "Ed25519" and KEY_ID.fullmatch(entry["keyId"])
        }
    except (ValueError, LookupError, TypeError, AttributeError, VerificationError):
        raise _unreadable('is not JSON of the form {"keys": [{"keyId", "publicKey"}]}') from None


def read_file(path: str | Path) -> dict[str, bytes]:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise _unreadable(f"cannot be read ({error.strerror})") from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise _unreadable(f"is larger than {MAX_DOCUMENT_BYTES} bytes")
    return read_document(content)


class KeyRing:
    def __init__(self, settings: Settings, transport: Transport, pinned: Mapping[str, bytes] | None = None) -> None:
        self._transport = transport
        self._seconds = settings.timeout_ms / 1000
        self._keys = dict(shipped_keys() if pinned is None else pinned)
        # Only the official service may publish its own signing keys. Any other API base could be a proxy that vouches
        # for itself.
        official = OFFICIAL_KEY_DOCUMENT if settings.api_base == OFFICIAL_API_BASE else None
        self._source = str(settings.keys) if settings.keys else official
        self._refreshing = asyncio.Lock()
        self._next_refresh = 0.0
        self._source_checked = False
        self.trouble: str | None = None

    def check_source(self) -> None:
        """Raise if the configured key document can never be read. Call this before a purchase."""
        if self._source and not self._source_checked and not is_protected(self._source):
            self._add(self._read_locally(self._source))
        self._source_checked = True

    async def including(self, key_id: str | None) -> Mapping[str, bytes]:
        """The trusted signing keys. If `key_id` is not among them, the key document is read again first."""
        if key_id is not None and key_id not in self._keys and self._source:
            async with self._refreshing:
                if key_id not in self._keys and time.monotonic() >= self._next_refresh:
                    await self._refresh(self._source)
        return self._keys

    async def _refresh(self, source: str) -> None:
        try:
            self._add(await self._download(source) if is_protected(source) else self._read_locally(source))
            self.trouble = None
        except SettingsError as error:
            self.trouble = error.message
        if is_protected(source):
            self._next_refresh = time.monotonic() + REFRESH_SECONDS

    async def _download(self, url: str) -> dict[str, bytes]:
        try:
            reply = await self._transport.send("GET", url, seconds=self._seconds, max_bytes=MAX_DOCUMENT_BYTES)
        except ServiceError as error:
            raise _unreadable(f"could not be fetched ({error.reason})") from None
        if not reply.ok:
            raise _unreadable(f"could not be fetched (HTTP {reply.status})")
        return read_document(reply.body)

    def _read_locally(self, source: str) -> dict[str, bytes]:
        if "://" in source:
            raise _unreadable("must be a path, or a URL that is https or on loopback")
        return read_file(source)

    def _add(self, keys: Mapping[str, bytes]) -> None:
        self._keys = {**keys, **self._keys}


def _unreadable(fault: str) -> SettingsError:
    return SettingsError("invalid_key_document", f"The key document {fault}.", "Correct or unset X402_TRUST_KEYS.")
