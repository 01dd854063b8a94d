"""The bytes that the service signs."""

from typing import Any

import rfc8785


def signed_bytes(document: dict[str, Any]) -> bytes:
    """The RFC 8785 form of a parsed answer without its signature."""
    return rfc8785.dumps({name: value for name, value in document.items() if name != "signature"})
