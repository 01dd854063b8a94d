"""Progress notifications during a long wait. Many hosts give up on a call that has been silent for a minute."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server.session import ServerSession

_INTERVAL_SECONDS = 2


@contextmanager
def reporting_the_wait(session: ServerSession) -> Iterator[None]:
    """Report the seconds waited so far as progress. Nothing is sent unless the host gave a progress token."""

    async def report() -> None:
        for seconds in itertools.count(_INTERVAL_SECONDS, _INTERVAL_SECONDS):
            await asyncio.sleep(_INTERVAL_SECONDS)
            await session.report_progress(seconds, None, f"Still waiting for an answer after {seconds} s.")

    reporter = asyncio.create_task(report())
    try:
        yield
    finally:
        reporter.cancel()
