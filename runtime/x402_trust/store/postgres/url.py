"""Reads the database's URL, and describes it without its password."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, timeout_from_conninfo

from x402_trust.base.text import plain
from x402_trust.payment.ledger import StoreError

# Parameters in the URL override these defaults. A migration has no deadline, so only the keepalives can tell it that
# the server has disappeared.
_DEFAULTS = {"connect_timeout": "2", "keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_REPLICA = ("read-only", "standby", "prefer-standby")


class DatabaseUrl:
    """The URL of a PostgreSQL database. Only `parameters` refuses an invalid URL, so that free calls still work."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._parts = _parts_of(url)
        self.password = self._parts.get("password", "")
        self.place = f"PostgreSQL at {plain(_address(self._parts), 200)}" if self._parts else "PostgreSQL"
        self.asks_for_replica = self._parts.get("target_session_attrs") in _REPLICA
        self._hosts = self._parts.get("host", "").count(",") + 1

    def parameters(self, *, to_write: bool) -> dict[str, str]:
        """The keyword arguments for psycopg's `connect`."""
        if not self._parts:
            raise self._refusal()
        # We ask for a writable server only if there are several hosts to choose from. A single host may be a pooler,
        # which keeps telling new clients that its server is a standby even after that server has been promoted.
        choice = {"target_session_attrs": "read-write"} if to_write and self._hosts > 1 else {}
        return _DEFAULTS | choice | self._parts | {"client_encoding": "UTF8"}

    def connect_seconds(self) -> int:
        """How long connecting may take, if it has to try every host."""
        return self._hosts * timeout_from_conninfo({**_DEFAULTS, **self._parts})

    def _refusal(self) -> StoreError:
        start, _, query = self._url.partition("?")
        # We name the bad parameter only if that is safe. If the start of the URL is invalid, or the query has an @ or a
        # password, what looks like a parameter's name may be part of a password.
        if _parts_of(start) and not re.search("@|password", query):
            for parameter in query.split("&"):
                if not _parts_of(f"{start}?{parameter}"):
                    return _unknown(plain(parameter.partition("=")[0], 60))
        hint = "Write it as postgresql://user:password@host:port/name, with the password percent-encoded."
        return StoreError("ledger_unavailable", "The database's URL cannot be read.", hint)


def _unknown(parameter: str) -> StoreError:
    return StoreError(
        "ledger_unavailable",
        f"PostgreSQL does not accept the parameter `{parameter}` in the database's URL.",
        "To choose a schema, write options=-csearch_path%3DNAME in its place."
        if "schema" in parameter.lower() or parameter == "search_path"
        else "Remove it or correct it. The URL takes libpq's parameters, with percent-encoded values.",
    )


def _parts_of(url: str) -> dict[str, str]:
    """The URL's connection parameters, or an empty dict if the URL cannot be read."""
    try:
        parts = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        return {}
    # If a password has an unescaped @ or /, parts of it end up in the address, which messages show. So such a URL
    # counts as unreadable.
    return parts if url.partition("?")[0].count("@") < 2 and "@" not in _address(parts) else {}


def _address(parts: dict[str, str]) -> str:
    return f"{parts.get('host', '')}:{parts.get('port', 5432)}/{parts.get('dbname', '')}"
