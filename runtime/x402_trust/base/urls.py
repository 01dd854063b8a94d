"""Parses, compares and classifies URLs by their text alone. Nothing here uses DNS."""

import ipaddress
import posixpath
import re
import socket
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote, unquote_to_bytes

import httpx

from x402_trust.base.text import plain

MAX_URL_LENGTH = 2048

_PRIVATE_SUFFIXES = (
    *(".localhost", ".localdomain", ".local", ".internal", ".intranet", ".private"),
    *(".lan", ".home", ".corp", ".arpa", ".svc", ".onion"),
)
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older versions of Python treat most of this range as public, but one cloud has its metadata service in it.
_IETF_PROTOCOLS = ipaddress.ip_network("192.0.0.0/24")
_HOST = re.compile(rb"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|[0-9a-f:.]+(%[\w.-]+)?", re.IGNORECASE)
# This matches up to the last @, because a password that was not escaped may contain any character.
_CREDENTIALS = re.compile(r"^(\w+://)?.*@", re.DOTALL)
# A path parameter, such as `;jsessionid=...`, up to the end of its segment. An escaped semicolon starts one only if
# `name=` follows.
_PATH_PARAMETERS = re.compile(r"(;|%3B[\w.-]+(=|%3D))[^/]*", re.IGNORECASE)
# A variable in a route's template: `:id`, `{id}` or `[id]`.
_VARIABLE = re.compile(r":\w+|\{\w+\}|\[\w+\]")

# A paid call parses the same few URLs several times, and httpx parses slowly.
read = lru_cache(64)(httpx.URL)


def parse(text: str, *, credentials: bool = False) -> httpx.URL:
    """Parse an absolute http(s) URL, or raise a ValueError that says what is wrong. The error never repeats the URL."""
    if len(text) > MAX_URL_LENGTH:
        raise ValueError(f"is longer than {MAX_URL_LENGTH} characters")
    if not text.lower().startswith(("https://", "http://")):
        raise ValueError("is not a URL that starts with https:// or http://")
    # Parsers disagree on where the host ends in a URL with a backslash.
    if " " in text or "\\" in text or not text.isprintable():
        raise ValueError("holds a space, a backslash or an invisible character")
    try:
        url = read(text)
        valid = url.host and _HOST.fullmatch(url.raw_host) and 0 < (1 if url.port is None else url.port) < 65536
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise ValueError("has no valid host and port")
    if url.userinfo and not credentials:
        raise ValueError("holds a user name or password, and the service publishes the URLs that it is given")
    return url


def shown(text: str) -> str:
    """A would-be URL in a form that a message can show: short, and without a user name or password."""
    return plain(_CREDENTIALS.sub(r"\1***@", text), 200)


def spelling(text: str) -> str:
    """Normalise a URL, so that URLs which are certainly the same request are equal. This finds duplicate purchases."""
    url = parse(text)
    return f"{origin(url)}{url.raw_path.decode()}"


def endpoint(text: str) -> str:
    """Normalise a URL by dropping its query and any trailing slash, as the service may do when it repeats a URL."""
    url = parse(text)
    return origin(url) + unquote(url.raw_path.partition(b"?")[0].decode(), errors="surrogateescape").rstrip("/")


@lru_cache(256)
def route(text: str) -> str:
    """Normalise a URL, so that all URLs which a web server may send to the same handler are equal.

    This ignores letter case, escapes, repeated or trailing slashes, dot segments and a dot after the host. For example,
    `https://a.example.com./V1//%78/` becomes `https://a.example.com/v1/x`. The URLs may still be different endpoints,
    so use a match only as a reason to be more careful.
    """
    url = parse(text)
    path = posixpath.normpath(b"/" + unquote_to_bytes(url.raw_path.partition(b"?")[0]).lstrip(b"/")).rstrip(b"/")
    return (re.sub(r"\.(?=(:\d+)?$)", "", origin(url)) + quote(path, safe="/:@!$&'()*+,=[]")).lower()


def is_template(text: str) -> bool:
    return any(map(_VARIABLE.fullmatch, text.split("/")))


def with_braces(text: str) -> str:
    """Restore the variables such as `{id}` in a template whose braces were escaped when it was parsed."""
    return re.sub(r"(?<=/)%7[Bb](\w+)%7[Dd](?=/|$)", r"{\1}", text)


def fits(template: str, path: str) -> bool:
    """Whether a path such as `/users/7` fits a template such as `/users/:id`. Whole URLs can be compared too."""
    wanted, given = template.split("/"), path.split("/")
    return len(wanted) == len(given) and all(
        step == pattern or (step and _VARIABLE.fullmatch(pattern)) for pattern, step in zip(wanted, given, strict=True)
    )


def without_query(text: str) -> str:
    """Cut off the query and the fragment without parsing, so that neither can make a URL invalid."""
    return re.split("[?#]", text, maxsplit=1)[0]


def without_secrets(url: httpx.URL) -> str:
    """The URL without user name, password, path parameters, query and fragment."""
    path = _PATH_PARAMETERS.sub("", url.raw_path.partition(b"?")[0].decode())
    # The URL is parsed again, because a segment such as `..;x` has now become `..`, which removes the segment before
    # it.
    return spelling(origin(url) + path)


def host(url: httpx.URL) -> str:
    return url.raw_host.decode().lower().rstrip(".")


def is_among(host: str, names: Iterable[str]) -> bool:
    """Whether the host is one of these, or a subdomain of one."""
    return any(f".{host}".endswith(f".{name}") for name in names)


def is_private(url: httpx.URL) -> bool:
    """Whether the URL's host is a name or an address on the caller's own machine or network."""
    name = host(url)
    if _address(name):
        return not is_public_address(name)
    return "." not in name or name.endswith(_PRIVATE_SUFFIXES)


def is_public_address(text: str) -> bool:
    address = _address(text)
    if isinstance(address, ipaddress.IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return bool(address and address.is_global and not address.is_multicast and address not in _IETF_PROTOCOLS)


def origin(url: httpx.URL) -> str:
    host = url.raw_host.decode().lower()
    port = "" if url.port in (None, {"http": 80, "https": 443}[url.scheme]) else f":{url.port}"
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        if ":" in host:
            address = ipaddress.IPv6Address(host)
            # These kinds of IPv6 address only wrap an IPv4 address, so it is the IPv4 address that must be checked.
            translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
            return address.ipv4_mapped or address.sixtofour or translated or address
        # Unlike `ipaddress`, `inet_aton` reads the short, octal and hex spellings that resolvers accept.
        return ipaddress.IPv4Address(socket.inet_aton(host))
    except (OSError, ValueError):
        return None
