"""The record of every payment, as the exchange needs it. `store/` implements it, with a transaction for each method.

    reserved --> sent --> settled
        |          '----> unknown --> settled
        '--> void            '------> void

Every state but void counts against the caps. An entry becomes void only on proof: no signature was ever committed
for it, or the chain shows it unused after its expiry. Apart from its state, an entry is open until its outcome has
been handed to a caller, and closed from then on.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from x402_trust.base.records import Payment, PaymentState, Verification
from x402_trust.caps.cap import Usage
from x402_trust.errors import SettingsError
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.wire import Authorization, Receipt
from x402_trust.settings import Limits

# A call that is working on an entry is taken for dead after this long without a sign of life.
PATIENCE_SECONDS = 4


class StoreError(SettingsError):
    """The ledger cannot be read or written."""


@dataclass(frozen=True)
class Entry:
    id: int
    state: PaymentState
    closed: bool
    order_key: str
    seller: str
    idempotency_key: str | None
    authorization: Authorization
    payment: Payment
    answer_id: int | None
    # When a call last showed that it was working on this entry, in epoch milliseconds. 0 once it has given up.
    attended_at: int
    header: str | None = field(repr=False)

    def attended_within(self, seconds: float, now: float) -> bool:
        return now - self.attended_at / 1000 < seconds


@dataclass(frozen=True)
class Exposure:
    """What a balance that is read now may not reflect: `unresolved` entries, and all that come after `newest_id`.

    `lately` is the most that a lagging node can have missed: the sum of our payments that may not have expired yet.
    """

    unresolved: frozenset[int]
    newest_id: int
    lately: int


@dataclass(frozen=True)
class Funds:
    balance: int
    exposure: Exposure


@dataclass(frozen=True)
class Search:
    """A search for the entry that stands for an order, so that no other may be signed. It is the first of:

    - the entry with the order's idempotency key;
    - of those for the order that have an answer, are valid at `now` or are still being worked on: the newest open
      one, the one with the id `seen`, or the newest with an id above `since`.

    A call's first look gives it `seen` and `since`. They let it share a purchase that another process closes while
    this call is under way, and none that was closed before.
    """

    order: Order
    wallet: str
    now: int
    seen: int | None
    since: int | None


class Look(NamedTuple):
    """What a search finds. `last_payee` is the address at which the order's seller was last paid."""

    entry: Entry | None
    newest_signed_id: int
    last_payee: str | None


class Ledger(Protocol):
    def time(self) -> float:
        """Epoch seconds by the ledger's clock, which all machines that share it go by."""

    async def standing(self, search: Search) -> Look: ...

    async def get(self, entry_id: int) -> Entry: ...

    async def usage(self, wallet: str, order: Order) -> Usage:
        """What counts against the caps that apply to this order."""

    async def is_frozen(self, wallet: str) -> bool:
        """For a client without a wallet: whether any wallet is frozen."""

    async def exposure(self, wallet: str, chain_id: int, now: int) -> Exposure: ...

    async def unresolved(self, wallet: str, limit: int) -> list[Entry]:
        """The entries that are neither settled nor void, newest first."""

    async def just_settled(self, wallet: str, chain_id: int, now: int, limit: int) -> list[Entry]:
        """The settled entries that have not expired, newest first."""

    async def reserve(self, search: Search, terms: Authorization, limits: Limits, funds: Funds | None) -> Entry | None:
        """Check every cap and the balance, and count the amount with the order's grounds, or raise the refusal.

        Returns None if an entry has come to stand for the order meanwhile, or its approval is gone.
        """

    async def release(self, entry: Entry) -> None:
        """Void a reservation that has no signature. After this, none can be committed for it."""

    async def commit_signature(self, entry: Entry, signature: str, header: str) -> Entry | None:
        """Record the signed payment durably. None if the reservation is gone, or the refusal if a freeze took it."""

    async def attend(self, payment: Payment) -> None: ...

    async def take_over(self, entry: Entry, order: Order) -> bool:
        """Attend to an entry and give it the order's idempotency key, unless another call has done either since."""

    async def record_outcome(self, entry_id: int, receipt: Receipt, status: int | None, *, blame: bool) -> Entry:
        """Record a sending that brought no answer, with its HTTP status. `blame` holds it against the seller."""

    async def record_proof(self, entry_id: int, *, used: bool) -> None:
        """Record what the chain has shown: the authorization was used, or it has expired unused."""

    async def keep(self, order: Order, answer: Answer, payment: Payment, receipt: Receipt, age: int) -> Delivery:
        """Record the receipt and the answer, which came `age` seconds ago, durably and together.

        If the payment was sent twice and has an answer already, only one with a receipt of success replaces that.
        """

    async def delivery(self, answer_id: int) -> Delivery | None:
        """A kept answer, or None if it has been pruned."""

    async def record_verification(self, answer_id: int, verification: Verification) -> None: ...

    async def disown_answer(self, entry_id: int, answer_id: int | None) -> None:
        """This turned out to be no answer. Unless the entry has another, a repeat must send the payment again."""

    async def set_closed(self, entry_id: int, *, closed: bool) -> None: ...
