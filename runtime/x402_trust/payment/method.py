"""What the exchange needs from a way of paying. Each way is implemented in `methods/`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from x402_trust.http.reply import Reply
from x402_trust.payment.clocks import Clocks
from x402_trust.payment.wire import Receipt

# No method signs anything that can be redeemed for longer than this.
MAX_VALIDITY_SECONDS = 300


class RpcError(Exception):
    """The chain could not be asked. This is never taken as a balance of zero, or as proof that a payment is unused.

    The text completes the sentence "The RPC ...". It never holds the node's URL or words, which may hold an API key.
    """


@dataclass(frozen=True, kw_only=True)
class Offer:
    """One of a quote's offers that a method can pay. `network` is a CAIP-2 name, and `amount` is in USDC units."""

    method: "Method" = field(repr=False)
    network: str
    asset: str
    amount: int
    pay_to: str
    timeout_seconds: int
    # Whether the seller takes the money before it does the work.
    settles_first: bool = False
    # Whether `amount` is only a maximum, of which the seller takes what was used.
    by_usage: bool = False
    # What is odd about the offer, but does not stop us from paying it.
    warnings: Sequence[str] = ()
    # The offer and the whole quote, exactly as they came. Sellers compare what we echo with what they sent.
    accepted: dict[str, Any] = field(repr=False)
    quote: dict[str, Any] = field(repr=False)

    def pays(self, address: str) -> bool:
        return self.method.spelling(address) == self.method.spelling(self.pay_to)


@dataclass(frozen=True)
class Skip:
    """Why a method does not pay an offer. `why` completes the sentence "Offer 1 ..."."""

    why: str
    # True if the offer is for another way of paying altogether.
    is_foreign: bool = False
    # If only a setting forbids the offer: that setting, and the offer.
    setting: str | None = None
    offer: Offer | None = None
    # If the offer is for a way of paying that is turned off: a sentence that says which setting turns it on.
    to_turn_on: str | None = None


@dataclass(frozen=True, kw_only=True)
class Authorization:
    """The terms of one payment, as the ledger records them for every method."""

    method: str
    network: str
    # In the method's own spelling.
    payer: str
    pay_to: str
    # The most that the seller can take.
    amount: int
    # What tells this payment from all others, and finds it on the chain. Only the method knows how it is made.
    reference: str
    # The time from which it can no longer be redeemed, in epoch seconds.
    expires_at: int
    # Whether the seller may take less than `amount`. Then only the chain can say what it took.
    by_usage: bool = False
    # Whatever else was signed, if the method needs it to check the signature later.
    extra: str | None = None
    # The transaction that the seller's receipt names. It is only a hint of where to look on the chain.
    transaction: str | None = field(default=None, compare=False)


class Prepared(NamedTuple):
    """Terms that are ready to be signed. `details` is whatever else the method needs for that."""

    terms: Authorization
    details: Any


class Signed(NamedTuple):
    signature: str
    # The value of the HTTP header that carries the payment.
    header: str


class Proof(NamedTuple):
    """What the chain has shown: the payment moved `amount`, or, if that is None, it was not used and never can be."""

    terms: Authorization
    amount: int | None
    # The transaction that moved it, if the chain has shown that too.
    transaction: str | None = None


class Method(Protocol):
    # The name that the ledger stores, and the x402 scheme that this method pays.
    name: str
    scheme: str
    # The networks that the settings allow. The service is paid on the first method's first network.
    networks: Sequence[str]
    # The address that pays, as people write it. It is empty if there is no wallet.
    payer: str
    # The setting that names the RPC, for messages.
    rpc_setting: str

    def spelling(self, address: str) -> str:
        """One spelling for all the ways of writing an address."""

    def read_offer(self, accepted: dict[str, Any], quote: dict[str, Any]) -> Offer | Skip:
        """Read one member of a quote's `accepts`. A quote is a stranger's claim, so check every term."""

    async def prepare(self, offer: Offer, clocks: Clocks) -> Prepared:
        """Decide the terms. This signs nothing: the amount is reserved between `prepare` and `sign`."""

    async def sign(self, prepared: Prepared) -> Signed:
        """Raises `PaymentRequiredError` if there is no signature."""

    def send_until(self, terms: Authorization) -> int:
        """The time from which a seller would refuse this payment as too old, in epoch seconds."""

    def is_allowed(self, terms: Authorization) -> bool:
        """Whether today's settings still allow a payment that was signed earlier."""

    def header_for_repeat(self, header: str, offer: Offer, *, was_refused: bool) -> str:
        """The header that sends an earlier payment again. `offer` has the same terms, in the seller's newest quote."""

    def read_receipt(self, reply: Reply, standard: Receipt) -> Receipt:
        """Complete what the standard x402 receipt says with what only this method knows."""

    async def balance(self, network: str) -> int:
        """The payer's balance. Like the two methods below, this raises `RpcError` if the chain cannot be asked."""

    async def is_visible(self, terms: Authorization) -> bool:
        """Whether the node that gives the balance already shows this settled payment."""

    def proofs(self, network: str, payments: Sequence[Authorization]) -> AsyncIterator[Proof]:
        """What the chain proves about these payments. One whose fate is still unknown is left out."""


class Sequential(ABC):
    """The base class of a method whose payments take turns, because each is built on the chain's state after the last.

    `prepare`, `sign` and `renewed` are called only during a turn. See `turns.py`.
    """

    @abstractmethod
    async def renewed(self, terms: Authorization, header: str) -> str:
        """The header that sends the same payment again, now that other payments may have had their turns."""
