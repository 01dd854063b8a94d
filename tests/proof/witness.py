"""The invariants. The witness sees what is signed, sent and told to callers, and compares it with ledger and chain.

It shares no code with the exchange, and works out every sum anew from single payments.
"""

import hashlib
import itertools
import json
import time
from dataclasses import dataclass, field
from typing import Any

from x402_trust import VerificationError

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
# A payment has its answer only for as long as that answer's own row is there.
ROWS = (
    "SELECT id, nonce, state, amount, settled_amount, created_at, signature, answer_id,"
    " (SELECT answer_sha256 FROM answers WHERE answers.id = answer_id) AS answer_sha256 FROM payments"
)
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
    """In USDC units. `total` and `calls` are each process's. None means that the cap is not set."""

    per_call: int
    total: int
    calls: int
    daily: int
    host_daily: int
    # The owner stores these in the ledger. Each agent has the same caps, and fills them by itself.
    hourly: int | None = None
    stored_daily: int | None = None
    monthly: int | None = None
    agent_hourly: int | None = None
    agent_daily: int | None = None
    agent_monthly: int | None = None
    # The budget of the job that X402_JOB names. Every process is in it.
    process_job: int | None = None
    # What may be paid without a report. If these are set, no origin is trusted.
    trial_daily: int | None = None
    trial_at_a_host: int | None = None


@dataclass(frozen=True)
class Purchase:
    """One thing that a caller wants, however often it has to call. `name` is its idempotency key, if `keyed`.

    A `live` caller reads the answer in pieces, as it arrives. A caller that `waits` wants the result of a seller's job.
    `job` names the job that the caller spends for, and `budget` is the budget with which the caller opens it.
    """

    name: str
    tool: str
    subject: str
    keyed: bool = False
    live: bool = False
    waits: bool = False
    agent: str | None = None
    job: str | None = None
    budget: int | None = None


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
    is_trial: bool = False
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
    # What the chain has moved for it, once it is redeemed.
    taken: int | None = None

    @property
    def cost(self):
        """What it has cost, or can still cost."""
        return self.terms.amount if self.taken is None else self.taken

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
        # The calls for which the gate has asked for a report.
        self.checked = set()
        # The caps that have had room for a payment only because older payments had left their window.
        self.renewed = set()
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
        reported = {other.call.purchase.subject for other in self.signed.values() if _bought_a_report(other)}
        is_checked = call in self.checked or call.purchase.subject.partition("?")[0] in reported
        is_trial = call.purchase.tool == "fetch" and not is_checked
        self.signed[terms.reference] = Signed(terms, call, process, self.now(), is_trial, purchases={call.purchase})

    def committed(self, world, rows, *, synced):
        self._rows = {row["nonce"]: dict(row) for row in rows}
        self._ever_counted.update(self._rows)
        self._look_at_the_chain(world)
        for nonce, signed in self.signed.items():
            if row := self._rows.get(nonce):
                signed.row_id, signed.reserved_ms = row["id"], row["created_at"]
                signed.on_disk |= synced and row["signature"] is not None
            if _is_live(signed, world):
                counted = row and row["state"] != "void" and row["amount"] == signed.terms.amount
                counted = counted and (row["settled_amount"] is None or row["settled_amount"] >= signed.cost)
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
            self._look_at_the_chain(world)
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
        if not signed and outcome.payment and not isinstance(outcome, Exception) and outcome.saved_id:
            # A shared report does not name another agent's payment, but the ledger links the two.
            nonces = (nonce for nonce, row in self._rows.items() if row["answer_id"] == outcome.saved_id)
            signed = self.signed.get(next(nonces, None))
        if not signed and getattr(outcome, "reason", None) == "charged_answer_lost":
            # Nor does an error name it. It is the last payment that this call sent.
            signed = next((each for each in reversed(self.signed.values()) if call.purchase in each.purchases), None)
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

    def check_at_rest(self, world, counted_for):
        """Once everything has expired and the chain has been asked, the ledger has just what the chain has.

        `counted_for(purchase)` gives the product's sums for that purchase's spender, by the names of the caps.
        """
        standing = {nonce: row for nonce, row in self._rows.items() if row["state"] != "void"}
        states = sorted((row["id"], row["state"]) for row in standing.values())
        used = world.books.used_at
        self.require(standing.keys() == used.keys(), CHAIN, f"{len(used)} were charged, and the ledger has {states}")
        self.require(all(state == "settled" for _, state in states), CHAIN, f"not all are resolved: {states}")
        charged = [signed for nonce, signed in self.signed.items() if nonce in used]
        for signed in self.signed.values():
            counting = _counting(charged, signed, int(world.ledger_time() * 1000))
            for name, counted in counted_for(signed.call.purchase).items():
                spent = _sum(counting[name])
                self.require(counted == spent, CHAIN, f"{spent} was charged under {name}, and it counts {counted}")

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

    def _look_at_the_chain(self, world):
        for nonce, signed in self.signed.items():
            signed.taken = world.books.taken.get(nonce)

    def _check_caps(self, live):
        """Each payment must have fitted, together with those that were reserved before it."""
        for last in live:
            so_far = [signed for signed in live if signed.row_id <= last.row_id]
            counting, ever = _counting(so_far, last, last.reserved_ms), _counting(so_far, last, DAY_MS)
            # A job keeps the lowest budget that it was ever given.
            lowest = min((signed.call.purchase.budget for signed in counting["job"]), default=None)
            for name, limit in (vars(self.caps) | {"job": lowest}).items():
                if limit is not None:
                    spent = len(counting[name]) if name == "calls" else _sum(counting[name])
                    self.require(spent <= limit, CAPS, f"{last} brings {name} to {spent}")
                    if name != "calls" and _sum(ever[name]) > limit:
                        self.renewed.add(name)


def _counting(payments, like, now_ms):
    """For each cap that applies to the payment `like`, those of `payments` that count against it at `now_ms`.

    A payment that is dated later than `now_ms` counts, because the clock may have been set back.
    """
    purchase, this_month = like.call.purchase, _month(now_ms)
    hour = [s for s in payments if s.reserved_ms >= now_ms - HOUR_MS]
    day = [s for s in payments if s.reserved_ms >= now_ms - DAY_MS]
    month = [s for s in payments if _month(s.reserved_ms) >= this_month]
    of_the_process = [s for s in payments if s.process == like.process]
    of_the_spender = [s for s in payments if s.call.purchase.agent == purchase.agent]
    of_the_agent = of_the_spender if purchase.agent else []
    trials = [s for s in payments if s.is_trial and like.is_trial]
    return {
        "per_call": [like],
        "total": of_the_process,
        "calls": of_the_process,
        "hourly": hour,
        "daily": day,
        "stored_daily": day,
        "monthly": month,
        "host_daily": [s for s in day if s.host == like.host and s.call.purchase.tool == "fetch"],
        "agent_hourly": _in_both(hour, of_the_agent),
        "agent_daily": _in_both(day, of_the_agent),
        "agent_monthly": _in_both(month, of_the_agent),
        "job": [s for s in of_the_spender if purchase.job and s.call.purchase.job == purchase.job],
        "process_job": payments,
        "trial_daily": _in_both(day, trials),
        "trial_at_a_host": [s for s in trials if s.host == like.host],
    }


def _in_both(some, others):
    return [signed for signed in some if any(signed is other for other in others)]


def _sum(payments):
    return sum(signed.cost for signed in payments)


def _month(time_ms):
    """The year and the month, in UTC."""
    return time.gmtime(time_ms // 1000)[:2]


def _bought_a_report(signed):
    return signed.call.purchase.tool == "x402_trust_score" and signed.answers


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
