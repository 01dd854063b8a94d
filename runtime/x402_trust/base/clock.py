"""The current time in the form that we store: milliseconds since the epoch."""

import time


def now_ms() -> int:
    return int(time.time() * 1000)
