"""The stretch of time over which a cap counts payments."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol


class Window(Hashable, Protocol):
    def start(self, now_ms: int) -> int:
        """The time of the oldest payment that still counts at `now_ms`. Both are epoch milliseconds.

        A window has no end. A payment that is dated in the future counts, because the clock may have been set back.
        """


@dataclass(frozen=True)
class Rolling:
    seconds: int

    def start(self, now_ms: int) -> int:
        return now_ms - self.seconds * 1000


@dataclass(frozen=True)
class Lifetime:
    def start(self, now_ms: int) -> int:
        return 0


@dataclass(frozen=True)
class CalendarMonth:
    """The month in UTC, so that every machine of a fleet agrees on when it ends."""

    def start(self, now_ms: int) -> int:
        now = datetime.fromtimestamp(now_ms // 1000, UTC)
        return int(datetime(now.year, now.month, 1, tzinfo=UTC).timestamp()) * 1000


LAST_HOUR = Rolling(3600)
THIS_MONTH = CalendarMonth()
LAST_24_HOURS = Rolling(86_400)
LIFETIME = Lifetime()
