"""An event loop with no thread, no socket and no waiting, so that a run is quick and can be repeated exactly."""

import asyncio
from types import SimpleNamespace


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = SimpleNamespace(select=self.skip)

    def time(self):
        return self._now

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future

    def skip(self, seconds):
        assert seconds is not None, "every task waits for another"
        self._now += seconds

    def _process_events(self, events):
        """There is no socket to have any."""

    def _write_to_self(self):
        """There is no other thread to wake this loop."""
