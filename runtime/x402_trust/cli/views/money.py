"""Views of prices, payments and saved answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from x402_trust.base.money import dollars
from x402_trust.cli.names import COMMANDS
from x402_trust.cli.views.cells import cell, coloured, count, duration, lines, moment, network, price, records, table
from x402_trust.cli.views.wallet import wallet
from x402_trust_api.operations import OPERATIONS

if TYPE_CHECKING:
    from x402_trust import Payment, Plan, Quote, Result, SavedAnswer, Spend
    from x402_trust.owner.statements import Total

UNVERIFIED = Text("UNVERIFIED: nothing proves that this is the service's answer.", "bold red")


def footer(result: Result[Any], *, kept: bool) -> Text:
    """Make the line under an answer, which says who signed it, what it cost and where it is saved."""
    proof = result.verification
    words = [f"Signed by {proof.key_id}." if proof.verified else "No verified signature."]
    if proof.reason == "unsigned_by_design":
        words = ["The service does not sign this kind of answer."]
    if result.charged and result.payment:
        words.append(f"Paid {price(result.payment.amount_usd)}.")
    elif result.age_seconds is not None:
        words.append(f"From {duration(result.age_seconds)} ago, at no new cost.")
    if kept and result.saved_id is not None:
        words.append(f"Saved answer {result.saved_id}.")
    return cell(" ".join(words), "dim")


def statement(total: Total, groups: dict[str, Total], by: str | None) -> RenderableType:
    rows = (
        (name, dollars(part.settled), f"{part.payments:,}", dollars(part.unknown), f"{part.unknown_payments:,}")
        for name, part in [*groups.items(), ("Total", total)]
    )
    sums = table(((by or "").title(), ">Settled", ">Payments", ">Unknown", ">Payments"), rows)
    if not total.undelivered_payments:
        return sums
    headline = cell(f"Settled, but not delivered: {_undelivered(total)}", "bold red")
    shares = (cell(f"  {name}: {_undelivered(part)}") for name, part in groups.items() if part.undelivered_payments)
    return Group(sums, "", lines(headline, *shares))


def _undelivered(total: Total) -> str:
    return f"{dollars(total.undelivered)} in {count(total.undelivered_payments, 'payment')}"


def not_delivered(http_status: int | None) -> str:
    return f"not delivered (HTTP {http_status})" if http_status else "not delivered"


def quote(asked: Quote) -> str:
    if asked.accept is None:
        return "The quote has no offer that this client can pay."
    terms = asked.accept
    if asked.amount_usd is None:
        units = terms.get("amount", terms.get("maxAmountRequired"))
        return f"Quote: {units} units of {terms.get('asset')} on {network(str(terms.get('network')))}."
    amount = "up to " * asked.by_usage + price(asked.amount_usd)
    return f"Quote: {amount} in USDC on {network(str(terms.get('network')))} to {terms.get('payTo')}."


def cost(sent: Payment) -> str:
    """A payment's amount. For a payment by usage, it tells the charge from the maximum."""
    if not sent.by_usage:
        return price(sent.amount_usd)
    most = f"up to {price(sent.max_amount_usd)}"
    return f"{price(sent.amount_usd)} of {most}" if sent.state == "settled" else most


def payment(sent: Payment) -> str:
    transaction = f", transaction {sent.transaction}" if sent.transaction else ""
    return f"Payment of {cost(sent)}: {sent.state}{transaction}."


def plan(planned: Plan) -> Text:
    steps = [
        f"  {step.requests:,} x {'single look-up' if step.tier is None else f'batch of up to {step.tier}'}: "
        f"{count(step.urls, 'URL')}, {price(step.price_usd)}"
        for step in planned.steps
    ]
    spared = {"already saved": planned.cached, "repeated": planned.duplicates, "invalid": len(planned.invalid)}
    left_out = ", ".join(f"{amount:,} {why}" for why, amount in spared.items() if amount)
    head = f"Price: {price(planned.price_usd)} for {count(planned.to_buy, 'URL')}"
    parts = [cell(f"{head} (not bought: {left_out})" if left_out else head, "bold"), *map(cell, steps)]
    if any(step.tier is None for step in planned.steps):
        parts.append(cell("A single look-up publishes a URL that is new; --bulk-only avoids that.", "dim"))
    return lines(*parts)


def spend(overview: Spend) -> RenderableType:
    parts = [wallet(overview)]
    if overview.recent:
        parts += ["", _payments("Recent payments", overview.recent)]
    if overview.unknown:
        parts += ["", _payments(f"Unresolved ({overview.unknown_count:,})", overview.unknown)]
    return Group(*parts)


def undelivered(payments: list[Payment]) -> RenderableType:
    if not payments:
        return cell("No payment is known to have been charged without an answer.")
    total = f"{dollars(sum(sent.amount or 0 for sent in payments))} in {count(len(payments), 'payment')}"
    advice = cell("To ask a seller for a refund: x402-trust claim HOST --output claim.zip", "dim")
    return Group(_payments("When", payments), "", cell(f"Settled, but not delivered: {total}", "bold red"), advice)


def saved(answers: list[SavedAnswer]) -> RenderableType:
    rows = (
        (
            answer.id,
            moment(answer.saved_at),
            cost(answer.payment) if answer.payment else price(None),
            COMMANDS.get(answer.tool, answer.tool),
            _signature(answer),
            cell(f"{answer.subject}{_state(answer)}", "dim"),
        )
        for answer in answers
    )
    return records((">Id", "Saved", ">Paid", "Command", "Signature"), rows, "No answers are saved.")


def _state(answer: SavedAnswer) -> str:
    notes = [note for note, holds in (("unread", answer.unread), ("not complete", not answer.complete)) if holds]
    return f" ({', '.join(notes)}; {answer.size:,} bytes)" if notes else ""


def _signature(answer: SavedAnswer) -> Text:
    """Sellers do not sign their answers, and the service signs only some kinds."""
    if answer.verified:
        return cell("verified", "green")
    if answer.tool not in OPERATIONS or not OPERATIONS[answer.tool].signed:
        return cell("none expected", "dim")
    return cell("not checked yet", "yellow") if answer.verified is None else cell("NOT VERIFIED", "bold red")


def _payments(title: str, payments: list[Payment]) -> RenderableType:
    rows = (
        (
            sent.id,
            moment(sent.created_at),
            cost(sent),
            COMMANDS.get(sent.tool, sent.tool),
            _outcome(sent),
            cell(sent.subject, "dim"),
        )
        for sent in payments
    )
    return records((">Id", title, ">Amount", "For", "State"), rows)


def _outcome(sent: Payment) -> Text:
    """A void payment cost nothing, so no answer is owed for it."""
    if sent.delivered is False and sent.state != "void":
        return cell(f"{sent.state}, {not_delivered(sent.http_status)}", "red")
    return coloured(sent.state)
