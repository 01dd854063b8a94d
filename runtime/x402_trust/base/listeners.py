"""The places that alerts go to. Only this module uses Apprise, and it is imported only if there is such a place.

A listener's URL is a secret, because it holds a token or a password. So messages name a listener by its number.
"""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

# A URL may itself hold commas, as between the recipients of an email. So a new one starts only at a scheme.
_BETWEEN_URLS = re.compile(r"[\s,;]+(?=[A-Za-z0-9]+://)")
# Apprise's own limit is 4 seconds. A listener that takes longer has the alert all the same, and would get it twice.
_REPLY_SECONDS = 30
# These libraries write URLs, or parts of them, to their logs.
_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_NOT_INSTALLED = (
    "needs the package apprise, so no alert is sent. Install again with the extra `alerts`, as in "
    "`pipx install --force '.[alerts]'` in a checkout. For x402-trust-slim, that is `pip install './slim[alerts]'`"
)

_may_log = ContextVar("x402_trust_apprise_may_log", default=True)


@dataclass(frozen=True)
class Listener:
    number: int
    # Apprise's name for the kind of URL, such as "Slack".
    service: str
    url: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"URL {self.number} ({self.service})"

    @property
    def key(self) -> str:
        """Stands for the URL in the database."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]

    def send(self, title: str, body: str) -> bool:
        """Send plain text, and return whether the listener has taken it. This blocks."""
        import apprise

        with _without_logs():
            return bool(apprise.Apprise(_service(self.url)).notify(body, title, "warning", body_format="text"))


def read(value: object) -> tuple[tuple[Listener, ...], list[str]]:
    """The usable listeners in a string or a list of URLs, and a fault for each of the others."""
    texts: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(text, str) for text in texts):
        return (), ["must be one or more Apprise URLs, so no alert is sent"]
    urls = [url for text in texts for url in _BETWEEN_URLS.split(text.strip(" \t\r\n,;")) if url]
    listeners, faults = [], []
    for number, url in enumerate(urls, 1):
        try:
            service = _service(url)
        except ImportError:
            return (), [_NOT_INSTALLED]
        if service is None:
            faults.append(f"has a URL that Apprise cannot use: number {number} of {len(urls)}. It gets no alerts")
        elif url not in urls[: number - 1]:
            listeners.append(Listener(number, str(service.service_name), url))
    return tuple(listeners), faults


@lru_cache(64)
def _service(url: str) -> Any:
    """Apprise's sender for this URL, or None. It is kept because it remembers the service's rate limit."""
    import apprise

    # With these options Apprise sends in the calling thread. Its own threads would keep the program from exiting.
    asset = apprise.AppriseAsset(service_timeout=0, async_mode=False)
    with _without_logs():
        try:
            service = apprise.Apprise.instantiate(url, asset) if url.isprintable() else None
        except Exception:
            # The exception's text may quote the URL.
            return None
    if service is not None and not re.search(r"[?&]rto=", url):
        service.socket_read_timeout = max(service.socket_read_timeout, _REPLY_SECONDS)
    return service


@contextmanager
def _without_logs() -> Iterator[None]:
    """Drop what the libraries log in this thread. The program's own use of them is logged as before."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.partition(".")[0] in _LIBRARIES and isinstance(logger, logging.Logger):
            logger.addFilter(_is_allowed)
    token = _may_log.set(False)
    try:
        yield
    finally:
        _may_log.reset(token)


def _is_allowed(_record: logging.LogRecord) -> bool:
    return _may_log.get()
