"""The invariants. The witness sees what is signed, sent and told to callers, and compares it with ledger and chain.

It shares no code with the exchange, and works out every sum anew from single payments.
"""

import hashlib
import itertools
from dataclasses import dataclass, field
from typing import Any

from x402_trust import VerificationError

DAY_MS = 86_400_000
ROWS = "SELECT id, nonce, state, amount, created_at, signature, answer_sha256 FROM payments"

# Each violation begins with one of these.
CAPS = "signed stays within the caps"
ONCE = "a purchase is charged at most once"
CHAIN = "the ledger agrees with the chain"
ANSWER = "a saved answer is not lost"
FREEZE = "a frozen wallet sends nothing"


@dataclass(frozen=True)
class Caps:
    """In USDC units. `total` and `calls` are each process's."""

    per_call: int
    total: int
    calls: int
    daily: int
    host_daily: int


@dataclass(frozen=True)
class Purchase:
    """One thing that a caller wants, however often it has to call. `name` is its idempotency key, if `keyed`."""

    name: str
    tool: str
    subject: str
    keyed: bool = False


@dataclass(frozen=True)
class Call:
    purchase: Purchase
    began: int


@dataclass
class Signed:
    """An authorization's story. Moments are the witness's own count of events."""

    terms: Any
    call: Call
    process: str
    at: int
    row_id: int = 0
    reserved_ms: int = 0
    on_disk: bool = False
    host: str | None = None
    # The purchases that have signed it, sent it or been given its outcome.
    purchases: set[Purchase] = field(default_factory=set)
    # The digest of the goods that the seller gave for it, and the moment at which the ledger had them.
    goods: str | None = None
    saved_at: int | None = None
    told: bool = False

    def __str__(self):
        return f"payment {self.row_id} of {self.call.purchase.name}"


class Witness:
    """Plain data, so that a process that is about to be killed can pass it on. Each method is given the world."""

    def __init__(self, caps):
        self.caps = caps
        self.signed = {}
        self.violations = []
        self.moment = 0
        self.frozen_at = None
        self._rows = {}
        self._ever_counted = set()
        self._answers = {}

    def now(self):
        self.moment += 1
        return self.moment

    def require(self, holds, invariant, detail):
        """A violation is recorded and not raised, as the code under test could catch it."""
        if not holds:
            self.violations.append(f"{invariant}: {detail}")

    def signing(self, terms, call, process):
        counted = terms.reference in self._ever_counted
        self.require(counted, CAPS, f"{call.purchase.name} was signed before its amount was counted")
        self.signed[terms.reference] = Signed(terms, call, process, self.now(), purchases={call.purchase})

    def committed(self, world, rows, *, synced):
        self._rows = {row["nonce"]: dict(row) for row in rows}
        self._ever_counted.update(self._rows)
        for nonce, signed in self.signed.items():
            if row := self._rows.get(nonce):
                signed.row_id, signed.reserved_ms = row["id"], row["created_at"]
                signed.on_disk |= synced and row["signature"] is not None
            if _is_live(signed, world):
                counted = row and row["state"] != "void" and row["amount"] == signed.terms.amount
                self.require(counted, CHAIN, f"{signed} is or can be charged, and is not counted")
            has_goods = row and signed.goods and row["answer_sha256"] == signed.goods
            self.require(has_goods or not signed.saved_at, ANSWER, f"the ledger has dropped the answer to {signed}")
            if has_goods and not signed.saved_at:
                signed.saved_at = self.now()

    def sending(self, world, nonce, host, call, asked_at):
        """`asked_at` is when the exchange that sends it last asked for a quote or had something signed."""
        signed = self.signed[nonce]
        self.require(signed.on_disk, CHAIN, f"{signed} was sent before its signature was on disk")
        self.require(self.frozen_at is None or self.frozen_at > asked_at, FREEZE, f"{signed} was sent")
        signed.purchases.add(call.purchase)
        if signed.host is None:
            signed.host = host
            live = [other for other in self.signed.values() if _is_live(other, world)]
            self._check_caps(live)
            for older, newer in itertools.combinations(live, 2):
                if signed in (older, newer) and newer.call.purchase in older.purchases:
                    self.require(_may_pay_anew(older, newer, world), ONCE, f"{newer} came on top of {older}")

    def delivered(self, nonce, body):
        self.signed[nonce].goods = hashlib.sha256(body).hexdigest()

    def told(self, call, outcome):
        """A caller has had a result or an error."""
        signed = self.signed.get(outcome.payment.nonce) if outcome.payment else None
        if not (signed and is_final(outcome)):
            return
        purchase, signed.told = call.purchase, True
        if isinstance(outcome, Exception):
            saved_before = signed.saved_at and signed.saved_at < call.began
            self.require(not saved_before, ANSWER, f"{purchase.name} was told {outcome.reason} of {signed}")
            return
        self.require(hashlib.sha256(outcome.content).hexdigest() == signed.goods, ANSWER, f"{signed} bought another")
        if purchase.keyed and outcome.saved_id:
            first = self._answers.setdefault(purchase, signed)
            self.require(first is signed, ONCE, f"one key was answered by {first} and by {signed}")

    def check_at_rest(self, world, counted_today):
        """Once everything has expired and the chain has been asked, the ledger has just what the chain has."""
        standing = {nonce: row for nonce, row in self._rows.items() if row["state"] != "void"}
        states = sorted((row["id"], row["state"]) for row in standing.values())
        used = world.books.used_at
        self.require(standing.keys() == used.keys(), CHAIN, f"{len(used)} were charged, and the ledger has {states}")
        self.require(all(state == "settled" for _, state in states), CHAIN, f"not all are resolved: {states}")
        since = world.ledger_time() * 1000 - DAY_MS
        charged = sum(s.terms.amount for nonce, s in self.signed.items() if nonce in used and s.reserved_ms >= since)
        self.require(counted_today == charged, CHAIN, f"{charged} was charged today, and it counts {counted_today}")

    def _check_caps(self, live):
        caps = self.caps
        for last in live:
            of_process = [s.terms.amount for s in live if s.process == last.process]
            of_day = [s for s in live if s.row_id <= last.row_id and s.reserved_ms > last.reserved_ms - DAY_MS]
            of_host = [s for s in of_day if s.host == last.host and s.call.purchase.tool == "fetch"]
            sums = {
                "per_call": last.terms.amount,
                "total": sum(of_process),
                "calls": len(of_process),
                "daily": sum(s.terms.amount for s in of_day),
                "host_daily": sum(s.terms.amount for s in of_host),
            }
            for name, spent in sums.items():
                self.require(spent <= getattr(caps, name), CAPS, f"{last} brings {name} to {spent}")


def is_final(outcome):
    """Whether a caller who has had this is through with the purchase. Otherwise it is told to repeat the call."""
    if not isinstance(outcome, Exception):
        return True
    return isinstance(outcome, VerificationError) or outcome.reason == "charged_answer_lost"


def _is_live(signed, world):
    """It has left its process, and it has been or can be charged."""
    return signed.host and (signed.terms.reference in world.books.used_at or world.can_redeem(signed.terms))


def _may_pay_anew(older, newer, world):
    """Without a key, a payment serves until some caller has its outcome, or it expires with no answer saved."""
    saved_before = older.saved_at and older.saved_at < newer.call.began
    lapsed = older.terms.expires_at <= world.latest_time() and not saved_before
    return not newer.call.purchase.keyed and (older.told or lapsed)
