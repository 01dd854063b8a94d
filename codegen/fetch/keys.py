"""Reads a document of signing keys: the site's, or the one that the runtime ships. This module writes neither."""

import re

from codegen.errors import SiteError
from codegen.fetch.schemas import VALUE, Document

PATH = "/.well-known/x402-trust-keys.json"

_PUBLIC_KEY = re.compile(r"[A-Za-z0-9_-]{43,128}")


def read_keys(path: str, document: Document) -> dict[str, str]:
    """The public signing keys by id. We do not record whether one is retired, because a retired one stays valid."""
    entries = document.get("keys")
    if not isinstance(entries, list) or not entries:
        raise SiteError(f"{path} lists no keys")
    keys: dict[str, str] = {}
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"keyId": str(name), "publicKey": str(key)} if VALUE.fullmatch(name) and _PUBLIC_KEY.fullmatch(key):
                if keys.setdefault(name, key) != key:
                    raise SiteError(f"{path} gives two keys the id {name}")
            case _:
                raise SiteError(f"{path}: key {number} lacks a plain keyId or a base64url publicKey")
    return keys
