"""A handover is the moment at which an answer reaches its caller. We close a payment only then.

In the library, that is when the call returns. The MCP server and the command line still have to write the answer out.
So they wrap the call in a `Handover` of their own, and complete it after writing.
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
        # For each order: its payment, and a function that marks a payment as closed (True) or open (False).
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
        """Open the payments again, because the caller says that it did not use the answer."""
        for payment, set_closed in list(self._payments.values()):
            set_closed(payment.id or 0, False)

    def keep_open(self) -> Payment | None:
        """Leave the payments open, because their answers will not reach the caller. A repeat then gets them free.

        Returns the last payment, if there is one.
        """
        payments = [payment for payment, _ in self._payments.values()]
        self._payments.clear()
        return payments[-1] if payments else None


@contextmanager
def on_return(*, own: bool = False) -> Iterator[None]:
    """Close the block's payments when the block ends with a result, or with one of our errors.

    If the block runs inside another handover, that outer one closes them instead. Pass `own` if the block uses the
    answers itself, as the gate does with a report.
    """
    if _current.get() is not None and not own:
        yield
        return
    handover = Handover()

    def returned() -> None:
        # While the program is ending, Python may stop a daemon thread before that thread can use the answer.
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
    """Call `Handover.keep_open` on the current handover, if there is one."""
    return None if (handover := _current.get()) is None else handover.keep_open()


def remove(order: str) -> int | None:
    """Take the order out of the current handover. Returns the id of the payment that it had for the order, if any."""
    handover = _current.get()
    return handover._payments.pop(order)[0].id if handover and order in handover._payments else None
