"""Telling the person why a command has not ended yet."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from x402_trust.cli.exits import Exit
from x402_trust.cli.screen import Screen

_WAITING_TO_SAVE = (
    "A payment has already been sent. Waiting for its answer in order to save it, which can take about five minutes. "
    "Press Ctrl-C again to stop now; the answer may then be lost although it was paid for."
)


class DelayedNote:
    """A note that appears on stderr only if the `with` block is still running after some seconds."""

    def __init__(self, screen: Screen, seconds: float, message: str) -> None:
        self._screen = screen
        self._seconds = seconds
        self._message = message
        self.has_appeared = False

    def __enter__(self) -> Self:
        self._timer = threading.Timer(self._seconds, self._show)
        self._timer.daemon = True
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        self._timer.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the timer while the user answers a question, and start it from zero afterwards."""
        self.cancel()
        yield
        self.__enter__()

    def _show(self) -> None:
        self.has_appeared = True
        self._screen.note(self._message, "")


@contextmanager
def saving_after_interrupt(screen: Screen) -> Iterator[None]:
    """Explain why closing the client takes long. A further Ctrl-C is ignored until that note has appeared."""
    note = DelayedNote(screen, 1, _WAITING_TO_SAVE)

    def stop_now(*_: object) -> None:
        if note.has_appeared:
            # A normal exit would wait for the payment. It is safe to leave now: the ledger has the payment, so a repeat
            # sends the same one.
            os._exit(Exit.INTERRUPTED)

    previous = signal.signal(signal.SIGINT, stop_now)
    try:
        with note:
            yield
    finally:
        signal.signal(signal.SIGINT, previous)
