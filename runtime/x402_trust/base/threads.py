"""Background threads that let the user's program decide when it exits, and calls back into the user's event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Urgent jobs hold up any other job for about this long at most. Slow ones that keep coming would otherwise starve it.
_URGENT_SECONDS = 0.25
_EXIT_DELAY = "x402-trust-exit-delay"

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("x402_trust_callers_loop", default=None)


class DaemonThreads(ThreadPoolExecutor):
    """A pool of daemon threads.

    Python's own pool refuses work once the main thread has ended, but we may still have to save a payment after that.
    """

    def __init__(self, most: int) -> None:
        super().__init__(most)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._urgent_jobs: deque[Callable[[], None]] = deque()
        self._idle = threading.Semaphore(0)
        self._unstarted = threading.Semaphore(most)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._add(partial(_fulfil, future, partial(fn, *args, **kwargs)))
        return future

    def run(self, work: Callable[[], T], *, is_urgent: bool = False) -> asyncio.Future[T]:
        """Like `run_in_executor`, without its second future. That saving counts, as a purchase has ten jobs.

        Urgent work goes ahead of other work that is waiting.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        job = partial(_fulfil_on_its_loop, future, work)
        if is_urgent:
            self._urgent_jobs.append(job)
        # A thread looks for urgent jobs before each job of the queue, so an empty job there is enough.
        self._add((lambda: None) if is_urgent else job)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)

    def _add(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._work, name="x402-trust-worker", daemon=True).start()

    def _do_urgent_jobs(self) -> None:
        until = time.monotonic() + _URGENT_SECONDS
        # Another thread may take the last job between the test and `popleft`.
        with suppress(IndexError):
            while self._urgent_jobs:
                self._urgent_jobs.popleft()()
                if time.monotonic() > until:
                    break

    def _work(self) -> None:
        while job := self._jobs.get():
            self._do_urgent_jobs()
            job()
            del job
            self._idle.release()
        self.shutdown()


def _fulfil_on_its_loop(future: asyncio.Future[T], work: Callable[[], T]) -> None:
    def finish(set_outcome: Callable[[Any], None], outcome: object) -> None:
        if not future.cancelled():
            set_outcome(outcome)

    if future.cancelled():
        return
    try:
        callback = partial(finish, future.set_result, work())
    except BaseException as error:
        callback = partial(finish, future.set_exception, error)
    # The loop may have been closed in the meantime.
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(callback)


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def delay_exit(loop: asyncio.AbstractEventLoop) -> Callable[..., None]:
    """Keep the program from exiting until the returned function is called, or `loop` stops."""
    done = threading.Event()
    with suppress(RuntimeError):
        if asyncio.get_running_loop() is loop and not threading.current_thread().daemon:
            # The program already waits for the thread that runs this loop.
            return lambda *_: None

    def wait() -> None:
        while not done.wait(1) and loop.is_running():
            pass

    threading.Thread(target=wait, name=_EXIT_DELAY, daemon=False).start()
    return lambda *_: done.set()


def program_is_ending() -> bool:
    """Whether the user's main thread, and all the user's other non-daemon threads, have ended."""
    # The main thread is listed separately, because it is marked as a daemon in a process that was forked from a daemon
    # thread.
    waited_for = [threading.main_thread(), *(t for t in threading.enumerate() if not t.daemon)]
    return not any(t.is_alive() and t.name != _EXIT_DELAY for t in waited_for)


async def call_back(function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Call one of the user's functions, plain or async, on the event loop from which the user called us."""

    async def call() -> Any:
        result = function(*args, **kwargs)
        return await result if isinstance(result, Awaitable) else result

    loop = callers_loop.get()
    return await (call() if loop is None else asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), loop)))


async def call_back_slowly(function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Like `call_back`, but a plain function may block, for example while it waits for a person.

    The function gets a thread of its own. In a shared pool, many waiting functions would hold up other work.
    """
    future: Future[object] = Future()
    work = partial(copy_context().run, function, *args, **kwargs)
    threading.Thread(target=_fulfil, args=(future, work), name="x402-trust-callback", daemon=True).start()
    result = await asyncio.wrap_future(future)
    return await call_back(lambda: result) if isinstance(result, Awaitable) else result
