"""Runs a client's work on the client's own event loop, in a thread that starts with the first call.

A payment must not depend on the caller's event loop, which may end or be replaced at any moment. The thread itself
never keeps a program from exiting, but a payment in progress delays the exit until it has been saved.

After a fork, the child process builds the client's parts again. It does not touch the sockets and the event loop that
it inherited, because its parent is still using them.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any, TypeVar

from x402_trust.base.threads import DaemonThreads, callers_loop
from x402_trust.core import Core
from x402_trust.errors import SettingsError
from x402_trust.owner.alerts.alerter import Alerter
from x402_trust.payment import handover

T = TypeVar("T")
Work = Callable[[Core], Awaitable[T]]

_MAX_THREADS = 32
# A payment is closed when its caller takes the answer, so closing the client waits for the callers. The wait is limited
# because a caller's event loop may have stopped.
_RETURN_SECONDS = 1

# This holds the worker during a call, and therefore also inside the user's callbacks.
_working_for: ContextVar["_Worker | None"] = ContextVar("x402_trust_working_for", default=None)


class Engine:
    """Passes work from any thread or event loop to the worker of the current process."""

    def __init__(self, build: Callable[[], Core]) -> None:
        self._build = build
        self._by_process: dict[int, _Worker] = {}
        self._closed = threading.Event()
        # The name and the budget of the job for which this engine's work pays.
        self._job: tuple[str, int | None] | None = None
        self.settings = self._worker().core.settings

    def in_job(self, name: str, limit: int | None) -> "Engine":
        """Return a view of this engine, which shares its workers and is closed with it."""
        view = copy(self)
        view._job = (name, limit)
        return view

    def block(self, work: Work[T]) -> T:
        worker = self._worker()
        if threading.current_thread() is worker.thread:
            raise SettingsError("client_busy", "A callback has called its own client.", "Use another client there.")
        with worker.handing_over():
            future = worker.submit(self._with_the_job(work), None)
            try:
                return future.result()
            finally:
                # If Ctrl-C ended the wait, the call must not go on to sign a payment.
                future.cancel()

    async def run(self, work: Work[T]) -> T:
        worker = self._by_process.get(os.getpid())
        if worker and threading.current_thread() is worker.thread:
            return await self._with_the_job(work)(worker.core)
        worker = self._worker()
        with worker.handing_over():
            return await asyncio.wrap_future(worker.submit(self._with_the_job(work), _running_loop()))

    def close(self) -> Future[None] | None:
        """Start closing, from any thread. The future is done when every payment in progress has been saved."""
        self._closed.set()
        worker = self._by_process.pop(os.getpid(), None)
        stopped = worker.stop() if worker else None
        # Closing waits for the calls in progress. If one of their callbacks waited for it, neither would finish.
        return None if _working_for.get() is worker else stopped

    def _with_the_job(self, work: Work[T]) -> Work[T]:
        job = self._job
        return work if job is None else lambda core: work(core.in_job(*job))

    def _worker(self) -> "_Worker":
        if self._closed.is_set():
            raise _closed()
        pid = os.getpid()
        return self._by_process.get(pid) or self._by_process.setdefault(pid, _Worker(self._build()))


class _Worker:
    """The `Core` of one client in one process, and the thread that runs its event loop."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._alerter: Alerter | None = None
        self._calls: set[asyncio.Task[Any] | None] = set()
        self._callers: set[object] = set()
        self._lock = threading.RLock()
        self._stopping = False
        self._stopped: Future[None] = Future()
        # A running future cannot be cancelled, so a caller who stops waiting does not interrupt the closing.
        self._stopped.set_running_or_notify_cancel()

    @contextmanager
    def handing_over(self) -> Iterator[None]:
        self._callers.add(caller := object())
        try:
            with handover.on_return():
                yield
        finally:
            self._callers.discard(caller)

    def submit(self, work: Work[T], caller: asyncio.AbstractEventLoop | None) -> Future[T]:
        async def call() -> T:
            callers_loop.set(caller)
            _working_for.set(self)
            self._calls.add(task := asyncio.current_task())
            try:
                return await work(self.core)
            finally:
                self._calls.discard(task)

        with self._lock:
            if self._stopping:
                raise _closed()
            return asyncio.run_coroutine_threadsafe(call(), self._loop or self._start())

    def stop(self) -> Future[None] | None:
        with self._lock:
            self._stopping = True
            if self._loop is None:
                self.core.clean_up()
                return None
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop)
            return self._stopped

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = self._loop = asyncio.new_event_loop()
        loop.set_default_executor(DaemonThreads(_MAX_THREADS))
        if self.core.settings._listeners:
            self._alerter = Alerter(self.core, loop)

        def serve() -> None:
            loop.run_forever()
            # A caller may take its answer too late for us to close the payment. That is safe: the payment stays open,
            # so a repeat of the call gets the answer without paying again.
            if late := asyncio.all_tasks(loop):
                for task in late:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(late))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()
            self._stopped.set_result(None)

        self.thread = threading.Thread(target=serve, name="x402-trust", daemon=True)
        self.thread.start()
        return loop

    async def _wind_down(self) -> None:
        try:
            self.core.transport.wind_down()
            if calls := set(filter(None, self._calls)):
                await asyncio.wait(calls)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETURN_SECONDS):
                    while self._callers:
                        await asyncio.sleep(0.001)
            if self._alerter:
                await self.core.drain()
                await self._alerter.aclose()
            await self.core.aclose()
        finally:
            asyncio.get_running_loop().stop()


def _running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise SettingsError(
            "needs_asyncio", "AsyncClient needs asyncio.", "Under trio, call a Client through trio.to_thread.run_sync."
        ) from None


def _closed() -> SettingsError:
    return SettingsError("client_closed", "The client is closed.", "Make a new one.")
