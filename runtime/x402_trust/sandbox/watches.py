"""The sandbox's watches.

A watch's secret is derived from its id, so that a watch that one command made can be opened by the next command.
Nothing is ever sent to a delivery URL. The connection test calls `deliver`, which by default just reports success.
"""

import hashlib
import itertools
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from x402_trust.sandbox.catalogue import DAY_MS, Json, envelope
from x402_trust.verification.offline import webhook_signature

_TERM_MS = 30 * DAY_MS


@dataclass
class _Watch:
    expires_at: int
    settings: Json = field(default_factory=lambda: {"subscribed_events": "all", "liveness_sensitivity_n": 3})
    status: str = "active"
    logs: dict[str, list[Json]] = field(default_factory=lambda: {"events": [], "watch_events": []})


class SandboxWatches:
    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}
        self._sequence = itertools.count(1)
        # This function takes a URL, a body and headers, and returns whether the receiver accepted them.
        self.deliver: Callable[[str, bytes, dict[str, str]], bool] = lambda *_: True

    @staticmethod
    def new_id() -> str:
        return f"w_{secrets.token_hex(6)}"

    @staticmethod
    def secret_of(watch_id: str) -> str:
        return f"sandbox_{hashlib.sha256(watch_id.encode()).hexdigest()[:24]}"

    def observe(self, watch_id: str, kind: str, now: int) -> None:
        """Add an event to the watch's log."""
        log = self._watch(watch_id, now).logs["watch_events" if kind.startswith("watch_") else "events"]
        log.append({"id": next(self._sequence), "ts": now, "type": kind})

    def reaches_receivers(self, body: Json) -> bool:
        """Send a test event to each delivery URL, and return whether all of them accepted it.

        The event is signed with the watch's secret. For a new watch, the user does not have that secret yet.
        """
        ping = json.dumps({"type": "connection_test", "watch_id": body["id"]}).encode()
        headers = {"x-signature": webhook_signature(ping, self.secret_of(body["id"]))}
        return all(self.deliver(url, ping, headers) for url in _receivers(body))

    def create(self, body: Json, now: int) -> Json:
        watch_id = body.get("id") or self.new_id()
        self._apply(self._watch(watch_id, now), body)
        made = {"secret": self.secret_of(watch_id), "watched": {"resource": body["endpoint"]}}
        return {**self._view(watch_id, now), **envelope("watch"), **made}

    def events(self, query: Json, now: int) -> Json:
        watch = self._watch(query["id"], now)
        answer = {"watch_id": query["id"], "watch_expires_at": watch.expires_at}
        for log, since, cursor in (
            ("events", "since", "next_cursor"),
            ("watch_events", "watch_since", "watch_events_cursor"),
        ):
            start = int(query.get(since, 0))
            rows = [event for event in watch.logs[log] if event["id"] > start]
            answer |= {log: rows, cursor: rows[-1]["id"] if rows else start}
        return answer

    def edit(self, body: Json, now: int) -> Json:
        self._apply(self._watch(body["id"], now), body)
        self.observe(body["id"], "watch_edited", now)
        return {**self._view(body["id"], now), "status": self._watch(body["id"], now).status}

    def cancel(self, query: Json, now: int) -> Json:
        self._watch(query["id"], now).status = "cancelled"
        self.observe(query["id"], "watch_cancelled", now)
        return {**self._view(query["id"], now), "status": "cancelled"}

    def renew(self, body: Json, now: int) -> Json:
        watch = self._watch(body["id"], now)
        watch.expires_at += _TERM_MS
        watch.status = "active"
        self.observe(body["id"], "watch_renewed", now)
        return {"watch_id": body["id"], "expires_at": watch.expires_at, "key_unchanged": True}

    def _watch(self, watch_id: str, now: int) -> _Watch:
        if watch_id not in self._watches:
            self._watches[watch_id] = _Watch(now + _TERM_MS)
            self.observe(watch_id, "watch_created", now)
            self.observe(watch_id, "price_change", now)
        return self._watches[watch_id]

    def _apply(self, watch: _Watch, body: Json) -> None:
        given = {"subscribed_events": body.get("events"), "liveness_sensitivity_n": body.get("liveness_sensitivity_n")}
        watch.settings |= {name: value for name, value in given.items() if value is not None}
        tested = {"poll": True, "connection_test": [{"url": url, "ok": True} for url in _receivers(body)]}
        watch.settings["delivery"] = watch.settings.get("delivery", {}) | body.get("delivery", {}) | tested

    def _view(self, watch_id: str, now: int) -> Json:
        watch = self._watch(watch_id, now)
        return {**envelope("watch-view"), "watch_id": watch_id, "expires_at": watch.expires_at, **watch.settings}


def _receivers(body: Json) -> list[str]:
    return [url for urls in body.get("delivery", {}).values() for url in ([urls] if isinstance(urls, str) else urls)]
