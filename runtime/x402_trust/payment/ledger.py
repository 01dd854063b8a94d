"""The record of every payment, as the exchange needs it. `store/ledger.py` implements it.

    reserved --> sent --> settled
        |          '----> unknown --> settled
        '--> void            '------> void

Every state but void counts against the caps. An entry becomes void only on proof: either no signature was ever
committed for it, or the chain shows that it was not used and never can be.

A receipt of success settles a payment of a fixed amount. A payment by usage stays unknown, and counts for its maximum,
until the chain shows what was taken.

Apart from its state, an entry is open until a caller has been given its outcome. From then on it is closed.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from x402_trust.caps.cap import JobLimit, Usage
from x402_trust.errors import PaymentRequiredError, SettingsError
from x402_trust.payment.method import Authorization, Offer, Proof, Signed
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.wire import Receipt
from x402_trust.records.calls import Payment, PaymentState, Verification
from x402_trust.settings import Limits

# A call that works on an entry sends a heartbeat each second. After this long without one, it is taken for dead.
HEARTBEAT_TIMEOUT_SECONDS = 4


class StoreError(SettingsError):
    """The ledger cannot be read or written."""


@dataclass(frozen=True)
class Entry:
    id: int
    wallet: str
    state: PaymentState
    closed: bool
    order_digest: str
    seller: str
    idempotency_key: str | None
    terms: Authorization
    payment: Payment
    answer_id: int | None
    # A saved answer that was cut off, or is still arriving.
    partial_id: int | None
    # The last heartbeat of a call that worked on this entry, in epoch milliseconds. It is 0 once the call has given up.
    heartbeat_at: int
    header: str | None = field(repr=False)

    def had_heartbeat_within(self, seconds: float, now: float) -> bool:
        return now - self.heartbeat_at / 1000 < seconds


@dataclass(frozen=True)
class Exposure:
    """The payments that a balance read now may not reflect yet: those in `unresolved`, and all after `newest_id`.

    `recent` is the most that a lagging node can have missed: the sum of our payments that may not have expired yet.
    `read_at` is when this was read from the ledger, in epoch milliseconds.
    """

    unresolved: frozenset[int]
    newest_id: int
    recent: int
    read_at: int


@dataclass(frozen=True)
class Funds:
    """The balance of `address`, with the payments that it may not reflect."""

    address: str
    balance: int
    exposure: Exposure


@dataclass(frozen=True)
class Search:
    """A search for the payment that an order must reuse in place of signing another. That is the first of these:

    - the payment with the order's idempotency key;
    - the newest open payment for the order;
    - the payment with the id `seen`;
    - the newest payment for the order with an id above `since`.

    The last three count only if they have an answer or a part of one, are still valid at `now`, or are still being
    worked on. For an order with a claim, they must also have that claim.

    A call gets `seen` and `since` from its first search. With them it shares a purchase that another process closes
    while this call is under way, but no purchase that was closed before.
    """

    order: Order
    wallet: str
    now: int
    seen: int | None
    since: int | None


class Cost(NamedTuple):
    """An amount, and the network from whose balance it is taken."""

    amount: int
    network: str


class SearchResult(NamedTuple):
    """`last_payee` is the address at which the order's seller was last paid."""

    entry: Entry | None
    newest_signed_id: int
    last_payee: str | None


class Claimed(NamedTuple):
    """The claim on an open payment. `renewed_at` is in epoch milliseconds, and is 0 if nobody holds the claim."""

    entry_id: int
    name: str | None
    renewed_at: int


class Ledger(Protocol):
    """Each method is one transaction, and raises `StoreError` if the database fails."""

    def time(self) -> float:
        """Epoch seconds by the ledger's clock. All machines that share the ledger go by it."""

    async def search(self, search: Search) -> SearchResult: ...

    async def get(self, entry_id: int) -> Entry: ...

    async def refusals(
        self, wallet: str, order: Order, limits: Limits, amount: int, first: int
    ) -> list[PaymentRequiredError]:
        """What the caps and the owner's controls say against this amount, after a report that costs `first`."""

    async def open_job(self, job: JobLimit) -> None:
        """Store the job's budget, unless it has a lower one already."""

    async def usage(self, wallet: str, order: Order) -> Usage: ...

    async def bounds_and_exposure(self, wallet: str, order: Order, network: str, now: int) -> tuple[Usage, Exposure]:
        """Each sum in this usage may be too high, but never too low. It is quicker to read than the exact one."""

    async def refusals_for_space(self, agent: str | None) -> list[PaymentRequiredError]:
        """The refusal that a reservation would meet because too many answers are unread, or an empty list."""

    async def refusal_if_frozen(self, wallet: str, agent: str | None) -> PaymentRequiredError | None:
        """The refusal by the wallet's or the agent's freeze. Any wallet's freeze binds a client without a wallet."""

    async def unresolved(self, wallet: str, limit: int) -> list[Entry]:
        """The entries that are neither settled nor void, newest first."""

    async def just_settled(self, wallet: str, network: str, now: int, limit: int) -> list[Entry]:
        """The settled entries that have not expired, newest first."""

    async def hold(
        self, wallet: str, order: Order, offer: Offer, first: Cost, limits: Limits, funds: Funds | None
    ) -> None:
        """Keep room for this offer and for a payment of `first` that has to come before it, or raise the refusal.

        Other orders cannot use that room. The hold ends with the order's reservation, with `release_hold`, or when
        it expires.
        """

    async def release_hold(self, wallet: str, order: Order) -> None: ...

    async def reserve(self, search: Search, terms: Authorization, limits: Limits, funds: Funds | None) -> Entry | None:
        """Check the freeze, every cap and the balance, count the amount, and record the order's decision.

        Raises the refusal if there is no room. Returns None if the search now finds a payment, or if another call has
        used the order's approval or the room for its trial.
        """

    async def release(self, entry: Entry) -> None:
        """Void a reservation that has no signature. After this, no signature can be committed for it."""

    async def commit_signature(self, entry: Entry, signed: Signed) -> Entry | None:
        """Write the signed payment to disk. Returns None if the reservation is gone, and raises if a freeze took it."""

    async def heartbeat(self, payment: Payment) -> None: ...

    async def take_over(self, entry: Entry, order: Order) -> bool:
        """Start to work on an entry, and give it the order's idempotency key. False if another call was quicker."""

    async def claims(self, wallet: str, order: Order) -> list[Claimed]:
        """One for each open payment that a repeat of the order could use, oldest first."""

    async def adopt(self, found: Claimed, name: str) -> bool:
        """Take a claim under this name. False if it has been renewed or adopted since it was found."""

    async def renew_claim(self, order: Order, *, is_held: bool) -> None: ...

    async def take_turn(self, queue: str, name: str) -> bool:
        """Join the queue under this name, or renew that place. Returns whether it is the first in the queue."""

    async def end_turn(self, name: str) -> None: ...

    async def note_transaction(self, entry_id: int, transaction: str) -> None:
        """Record the transaction that a receipt names, while the answer is still arriving."""

    async def record_failure(self, entry_id: int, receipt: Receipt, status: int | None, *, blame: bool) -> Entry:
        """Record that sending the payment brought no answer. `blame` holds that against the seller."""

    async def record_proof(self, entry_id: int, proof: Proof) -> None: ...

    async def keep(self, order: Order, answer: Answer, payment: Payment, receipt: Receipt, age: int) -> Delivery:
        """Write the answer and the receipt to disk together. The answer came `age` seconds ago.

        A payment that was sent twice may have an answer already. Only one with a receipt of success replaces that.
        Any answer replaces a 202, which only names a seller's job, and a 202 replaces no other answer.

        A body that is still arriving is saved as it comes. If it breaks off, its `BrokenExchange` is raised, with the
        id of the incomplete answer.
        """

    async def delivery(self, answer_id: int) -> Delivery | None:
        """A saved answer, or None if it has been pruned."""

    async def record_verification(self, answer_id: int, verification: Verification) -> None: ...

    async def disown_answer(self, entry_id: int, answer_id: int | None) -> None:
        """Record that this was no answer after all. Unless the entry has another, a repeat sends the payment again."""

    async def set_closed(self, entry_id: int, *, closed: bool) -> None: ...
