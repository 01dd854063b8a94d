"""What the owner's commands and `Owner` return. Times are epoch milliseconds, and a cap of None means no limit."""

from typing import Any, Literal

from pydantic import Field

from x402_trust.records.calls import Payment, Record, Usd

WithdrawalState = Literal["unknown", "settled", "void"]


class StoredCaps(Record):
    """Caps for the last 60 minutes, the last 24 hours, and the calendar month in UTC."""

    hourly_usd: Usd | None
    daily_usd: Usd | None
    monthly_usd: Usd | None


class AgentRecord(StoredCaps):
    """An agent. If `allow` lists hosts, it may buy only from them and their subdomains.

    `frozen` says whether the agent has a freeze of its own. The wallet's freeze stops it too.
    """

    name: str
    allow: list[str]
    expires_at: int | None
    spent_24h_usd: Usd = Field(alias="spent24hUsd")
    frozen: bool = False


class Operator(Record):
    """Someone who may sign in to the console. `role` is "viewer" or "approver"."""

    name: str
    role: str
    created_at: int


class JobRecord(Record):
    """A job's budget, and what the job has cost so far. `agent` is None for a job of the wallet's owner."""

    name: str
    agent: str | None
    max_usd: Usd
    spent_usd: Usd
    payments: int
    created_at: int


class SellerRecord(Record):
    """What one seller's host was paid, and what came of it. Void payments and those in progress are not counted.

    Each of the `purchases` either was `delivered` or has `failed`. `latency_ms` is the mean time from sending a payment
    to the seller's answer, or None if no answer was timed. `last_price_usd` and `last_at` describe the newest payment,
    even if it has become void since. `prices` has the mean price on each of the last 30 days with a purchase, oldest
    first, as pairs of the day's start in UTC and the price.
    """

    host: str
    spent_usd: Usd
    purchases: int
    delivered: int
    failed: int
    latency_ms: int | None
    last_price_usd: Usd
    last_at: int
    prices: list[tuple[int, Usd]]


class ClaimRecord(Record):
    """A claim that was written to `file`. It asks `host` for `amount_usd`, which is what the `payments` cost."""

    host: str
    file: str
    amount_usd: Usd
    payments: list[Payment]
    warnings: list[str]


class AuditEntry(Record):
    """One change of a control. `before` is None if the control was new, and `after` is None if it was removed."""

    id: int
    at: int
    by: str
    action: str
    subject: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class WithdrawalRecord(Record):
    """Money that the owner took out.

    `state` is `settled` once the chain shows the transfer, and `void` once the chain shows that it expired unused. In
    between it is `unknown`: the money can still move until `expires_at`, and `problem` says what went wrong so far.
    """

    id: int
    created_at: int
    to: str
    amount_usd: Usd
    state: WithdrawalState
    transaction: str | None
    by: str
    expires_at: int
    problem: str | None


class OtherTransfer(Record):
    """A transfer out of the wallet that is neither a payment nor a withdrawal in this ledger."""

    at: int
    to: str
    amount_usd: Usd
    transaction: str


class BookTotals(Record):
    """opening + deposits - payments - withdrawals - other = closing, exactly."""

    opening_usd: Usd
    deposits_usd: Usd
    payments_usd: Usd
    withdrawals_usd: Usd
    other_usd: Usd
    closing_usd: Usd


class Reconciliation(Record):
    """One wallet's books for a period, as the chain shows them.

    If the whole period could not be read, `totals` is None, `problem` says why, and `other_transfers` has only those
    that were found. `hashes_filled` counts the entries of the ledger whose transaction hash was missing or wrong.

    Only one network is read. `left_out` has a sentence for each other network on which the ledger has payments in the
    period, or for which a wallet is set.
    """

    address: str
    network: str
    since: int
    until: int
    totals: BookTotals | None
    problem: str | None
    other_transfers: list[OtherTransfer]
    hashes_filled: int
    left_out: list[str]
