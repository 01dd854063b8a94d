"""Whether an address stays on this machine. This is apart from `urls`, whose import of httpx is slow."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit


def is_protected(url: str) -> bool:
    """Whether nobody on the way can read or change traffic to this URL: it uses https, or stays on loopback."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or "\\" in url or " " in url or not url.isprintable():
            return False
        return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
    except ValueError:
        return False


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
