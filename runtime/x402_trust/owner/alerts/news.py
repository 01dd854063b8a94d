"""What the owner should hear about, and in which words.

Of a seller's text, an alert holds only the host name. A path may hold a secret, and a chat would read markup in it.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit

from x402_trust.base.money import dollars
from x402_trust.caps.check import Level
from x402_trust.core import Core
from x402_trust.gate.sellers import REPORT_PRICE
from x402_trust.owner.levels import levels_in_view
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry
from x402_trust.payment.method import Method
from x402_trust.records.approval import Approval
from x402_trust.store import approvals, controls, decisions, payments, usage
from x402_trust.store.database import Transaction
from x402_trust.store.outbox import Alert

_MAX_CHARGES = 1000


def of_events(db: Transaction, core: Core, wallets: Sequence[str]) -> Iterator[Alert]:
    """The questions that wait, and the last day's freezes and charges without goods."""
    since = db.now_ms - usage.DAY
    for asked in approvals.waiting(db, core.payer.wallet):
        yield _question(asked, core.settings._link_to_question(asked.id))
    yield from map(_freeze, controls.freezes_since(db, core.payer.wallet, since))
    for wallet in wallets:
        for entry in reversed(payments.without_goods(db, wallet, None, since, _MAX_CHARGES)):
            # While a call still works on a payment, its answer may be on the way.
            if not entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, db.now_ms / 1000):
                yield _charge_without_goods(entry)


def of_caps(db: Transaction, core: Core, wallet: str) -> Iterator[Alert]:
    """A job's budget is left out. It is meant to be used up, and a model could open any number of jobs."""
    refused = decisions.latest_refusals(db, wallet)
    for level in levels_in_view(db, core, usage.read(db, wallet, core.agent)):
        meter = level.cap.meter
        if meter.scope in ("job", "process_job") or not level.used:
            continue
        since = meter.window.start(db.now_ms)
        whose = f"{wallet} {meter.scope} {level.spender.name_in(meter.scope)}"
        topic = f"cap {whose} {meter.window} {meter.measure} {level.limit}"
        used, limit = level.shown(level.used), level.shown(level.limit)
        figures = f'The cap "{_safe(level.name)}" of wallet {wallet} has {used} of {limit} used.'
        set_by = f"It is set by {level.cap.set_by}."
        is_nearly_full = 5 * level.used >= 4 * level.limit
        if is_nearly_full:
            yield Alert(f"{topic} 80", "A cap has reached 80%", f"{figures} {set_by}", since)
        # Payments seldom add up to a cap exactly. So it also counts as full if what is left is too little to use.
        has_no_room = not level.left or (is_nearly_full and not level.allows(REPORT_PRICE))
        if has_no_room or (
            2 * level.used >= level.limit and any(_was_refused_by(level, each, since) for each in refused)
        ):
            body = f"{figures} It has no room for the next payment. {set_by}"
            yield Alert(f"{topic} 100", "A cap is used up (100%)", body, since)


def of_the_balance(core: Core, method: Method, balance: int, in_a_day: int, now_ms: int) -> Iterator[Alert]:
    """`in_a_day` is what the method's wallet has spent in the last 24 hours. Only the first wallet pays for reports."""
    fetch, for_a_report = core.settings._fetch, core.payer.limits.per_call if method is core.payer.home_method else 0
    one_call = for_a_report + (fetch.per_call if fetch else 0)
    if balance < max(one_call, in_a_day):
        than = f"{dollars(in_a_day)} that it spent in the last 24 hours"
        than = than if balance < in_a_day else f"{dollars(one_call)} that one call may cost"
        body = f"Wallet {method.payer} has {dollars(balance)} in USDC, which is less than the {than}."
        yield Alert(f"balance {method.spelling(method.payer)}", "The balance is low", body, now_ms - usage.DAY)


def _was_refused_by(level: Level, refusal: decisions.Refusal, since: int) -> bool:
    """Whether this cap has refused that purchase, and would still refuse it with its report."""
    whose = {"agent": refusal.agent, "host": _host(refusal.endpoint)}
    name = level.spender.name_in(level.cap.meter.scope)
    return (
        refusal.reason == level.cap.reason
        and refusal.at >= since
        and whose.get(level.cap.meter.scope, name) == name
        and not level.allows(refusal.amount + REPORT_PRICE, calls=2)
    )


def _question(asked: Approval, link: str | None) -> Alert:
    how = f"open {link} or run" if link else "run"
    who = f"The agent {asked.agent}" if asked.agent else "A call"
    body = (
        f"{who} wants to pay {'up to ' * asked.by_usage}{dollars(asked.amount)} to {_host(asked.endpoint)}. "
        f"Why we ask: {', '.join(asked.reasons)}. "
        f"To read the question and answer it, {how} `x402-trust approve {asked.id}` before {_time(asked.expires_at)}."
    )
    return Alert(f"question {asked.id}", f"Question {asked.id} waits for your approval", body)


def _freeze(freeze: controls.PastFreeze) -> Alert:
    whose = f"by the agent {freeze.subject}" if freeze.is_an_agent else f"from {freeze.subject}"
    command = f"x402-trust unfreeze --agent {freeze.subject}" if freeze.is_an_agent else "x402-trust unfreeze"
    body = (
        f"Payments {whose} were stopped at {_time(freeze.at)}. `x402-trust audit` shows who did it, and `{command}` "
        "allows them again."
    )
    return Alert(f"freeze {freeze.audit_id} {freeze.at}", "Payments are frozen", body)


def _charge_without_goods(entry: Entry) -> Alert:
    paid = entry.payment
    by = f" by the agent {paid.agent}" if paid.agent else ""
    body = (
        f"Payment {entry.id}{by}, of {dollars(paid.amount or 0)} to {_host(entry.seller)}, was charged and brought "
        "no complete answer. `x402-trust spend` lists it, and says whether a repeat of the call can still get one."
    )
    return Alert(f"charge {entry.id} {paid.created_at}", "A payment was charged without goods", body)


def _host(url: str) -> str:
    return _safe(urlsplit(url).hostname or "a seller")


def _safe(name: str) -> str:
    """A name without the characters that a chat reads as markup or as a mention."""
    return re.sub(r"[^A-Za-z0-9 .,:_-]", "?", name[:300])


def _time(epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms // 1000, UTC):%Y-%m-%d %H:%M} UTC"
