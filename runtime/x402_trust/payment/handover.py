"""The moment at which an answer has reached its caller. Only then is its payment closed.

For the library that is when a call returns. The MCP server and the command line still have to write the answer, so
they hold a `Handover` of their own around the call, and complete it after writing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from x402_trust.base.threads import program_is_ending
from x402_trust.errors import X402TrustError
from x402_trust.records.calls import Payment

_current: ContextVar["Handover | None"] = ContextVar("x402_trust_handover", default=None)


class Handover:
    def __init__(self) -> None:
        # For each order: its payment, and a function that closes a payment by its id, or opens it again.
        self._payments: dict[str, tuple[Payment, Callable[[int, bool], None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._payments)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def complete(self) -> None:
        for payment, set_closed in list(self._payments.values()):
            set_closed(payment.id or 0, True)

    def take_back(self) -> None:
        """The caller has said that it did not take the answer after all."""
        for payment, set_closed in list(self._payments.values()):
            set_closed(payment.id or 0, False)

    def keep_open(self) -> Payment | None:
        """The answers will not reach the caller, so a repeat must get them free. Returns the last payment, if any."""
        payments = [payment for payment, _ in self._payments.values()]
        self._payments.clear()
        return payments[-1] if payments else None


@contextmanager
def on_return(*, own: bool = False) -> Iterator[None]:
    """Complete a handover when the block ends with a result or one of our errors.

    If an outer handover is collecting, that one decides, unless the block has its `own` use for the answers.
    """
    if _current.get() is not None and not own:
        yield
        return
    handover = Handover()

    def returned() -> None:
        # A daemon thread of a program that is ending is stopped before it can use the answer.
        if handover and not program_is_ending():
            handover.complete()

    try:
        with handover.collecting():
            yield
    except X402TrustError:
        returned()
        raise
    returned()


def add(order: str, payment: Payment, set_closed: Callable[[int, bool], None]) -> None:
    if (handover := _current.get()) is not None:
        handover._payments[order] = (payment, set_closed)


def keep_open() -> Payment | None:
    """`Handover.keep_open` on the handover that is collecting."""
    return None if (handover := _current.get()) is None else handover.keep_open()


def remove(order: str) -> int | None:
    """The entry whose answer this call has already had for the order, if any."""
    handover = _current.get()
    return handover._payments.pop(order)[0].id if handover and order in handover._payments else None
