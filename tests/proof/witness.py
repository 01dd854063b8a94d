"""The invariants. The witness sees what is signed, sent and told to callers, and compares it with ledger and chain.

It shares no code with the exchange, and works out every sum anew from single payments.
"""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from x402_trust import VerificationError

DAY_MS = 86_400_000
ROWS = "SELECT id, nonce, state, amount, created_at, signature, answer_sha256 FROM payments"
# The bytes of the saved answers, in order. An answer has them either in one row or in pieces.
BODIES = (
    "SELECT a.id, a.payment, coalesce(p.content, b.body) AS content FROM answers a"
    " JOIN answer_bodies b ON b.answer_id = a.id LEFT JOIN body_pieces p ON p.body_id = a.body_id ORDER BY a.id, number"
)

# Each violation begins with one of these.
CAPS = "signed stays within the caps"
ONCE = "a purchase is charged at most once"
CHAIN = "the ledger agrees with the chain"
ANSWER = "a saved answer is not lost"
ARRIVED = "what has arrived of a stream is kept"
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
    """One thing that a caller wants, however often it has to call. `name` is its idempotency key, if `keyed`.

    A `live` caller reads the answer in pieces, as it arrives. A caller that `waits` wants the result of a seller's job.
    """

    name: str
    tool: str
    subject: str
    keyed: bool = False
    live: bool = False
    waits: bool = False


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
    # What the seller gave for it: the goods, or a 202 that names a job and then that job's result.
    answers: list[bytes] = field(default_factory=list)
    # Which of those the ledger has, counting from 1, and the moment at which it first had one.
    saved: int = 0
    saved_at: int | None = None
    # For each process, the pieces of the longest part of a stream that has reached it.
    arrived: dict[str, list[bytes]] = field(default_factory=dict)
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
        # What excuses the loss of a part of a stream.
        self.killed, self.ledger_has_failed = set(), False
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
            digests = [hashlib.sha256(answer).hexdigest() for answer in signed.answers]
            saved = digests.index(row["answer_sha256"]) + 1 if row and row["answer_sha256"] in digests else 0
            self.require(saved >= signed.saved, ANSWER, f"the ledger has dropped the answer to {signed}")
            signed.saved = max(signed.saved, saved)
            if saved and not signed.saved_at:
                signed.saved_at = self.now()

    def sending(self, world, nonce, url, call, asked_at):
        """`asked_at` is when the exchange that sends it last asked for a quote or had something signed."""
        signed = self.signed[nonce]
        self.require(signed.on_disk, CHAIN, f"{signed} was sent before its signature was on disk")
        self.require(self.frozen_at is None or self.frozen_at > asked_at, FREEZE, f"{signed} was sent")
        signed.purchases.add(call.purchase)
        if job := world.books.jobs.get(url.path):
            self.require(job.nonce == nonce, ONCE, f"{signed} was sent to a job that was paid for")
        if signed.host is None:
            signed.host = url.host
            live = [other for other in self.signed.values() if _is_live(other, world)]
            self._check_caps(live)
            for older, newer in itertools.combinations(live, 2):
                if signed in (older, newer) and newer.call.purchase in older.purchases:
                    self.require(_may_pay_anew(older, newer, world), ONCE, f"{newer} came on top of {older}")

    def delivered(self, nonce, body):
        if body not in (answers := self.signed[nonce].answers):
            answers.append(body)

    def streamed(self, nonce, process, pieces):
        """These first pieces of a stream have reached a process."""
        arrived = self.signed[nonce].arrived
        arrived[process] = max(arrived.get(process, []), pieces, key=len)

    def took(self, payment, content):
        """A caller has read this much of a stream. With its last byte, the caller has the outcome."""
        signed = self.signed[payment.nonce]
        self.require(signed.answers[-1].startswith(content), ANSWER, f"{signed} bought another stream")
        signed.told |= content == signed.answers[-1]

    def told(self, world, call, outcome):
        """A caller has had a result or an error."""
        signed = self.signed.get(outcome.payment.nonce) if outcome.payment else None
        if not (signed and (is_final(outcome) or _names_a_forgotten_job(outcome, signed, world))):
            return
        purchase, signed.told = call.purchase, True
        if isinstance(outcome, Exception):
            saved_before = signed.saved_at and signed.saved_at < call.began
            self.require(not saved_before, ANSWER, f"{purchase.name} was told {outcome.reason} of {signed}")
            return
        bought = signed.answers[:1] if getattr(outcome, "job", None) else signed.answers[-1:]
        self.require([outcome.content] == bought, ANSWER, f"{signed} bought another")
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

    def check_streams(self, rows, *, pieces_lost_in_a_crash):
        """The ledger has what arrived of each stream. `rows` are those of `BODIES`."""
        kept = {}
        for row in rows:
            answers = kept.setdefault(json.loads(row["payment"])["nonce"], {})
            answers[row["id"]] = answers.get(row["id"], b"") + row["content"]
        for nonce, signed in self.signed.items():
            parts = kept.get(nonce, {}).values()
            for process, pieces in signed.arrived.items():
                lost = pieces_lost_in_a_crash if process in self.killed else 0
                owed = b"".join(piece for number, piece in enumerate(pieces) if number < len(pieces) - lost)
                is_kept = not owed or any(part.startswith(owed) for part in parts)
                self.require(is_kept or self.ledger_has_failed, ARRIVED, f"{len(owed)} bytes of {signed} are not")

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
        return not getattr(outcome, "job", None)
    return isinstance(outcome, VerificationError) or outcome.reason == "charged_answer_lost"


def _names_a_forgotten_job(outcome, signed, world):
    """The ledger knows a job for a day. After that, the 202 is all that its payment brings."""
    is_old = world.latest_time() * 1000 > signed.reserved_ms + DAY_MS
    return is_old and not isinstance(outcome, Exception)


def _is_live(signed, world):
    """It has left its process, and it has been or can be charged."""
    return signed.host and (signed.terms.reference in world.books.used_at or world.can_redeem(signed.terms))


def _may_pay_anew(older, newer, world):
    """Without a key, a payment serves until some caller has its outcome, or it expires with no answer saved."""
    saved_before = older.saved_at and older.saved_at < newer.call.began
    lapsed = older.terms.expires_at <= world.latest_time() and not saved_before
    return not newer.call.purchase.keyed and (older.told or lapsed)
