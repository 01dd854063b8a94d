"""The stretch of time over which a cap counts payments."""

from collections.abc import Hashable
from dataclasses import dataclass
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


LAST_24_HOURS = Rolling(86_400)
LIFETIME = Lifetime()
