"""How full each cap is, and which caps refuse a payment."""

from dataclasses import dataclass, replace

from x402_trust.base.money import dollars
from x402_trust.caps.cap import Cap, Spender, Usage
from x402_trust.caps.catalogue import CAPS
from x402_trust.errors import PaymentRequiredError
from x402_trust.settings import Limits


@dataclass(frozen=True)
class Level:
    """A cap that is in force for a spender, and how much of it is used. Both figures are in the cap's measure."""

    cap: Cap
    spender: Spender
    limit: int
    used: int
    # The part of `used` that is only kept for purchases that are under way.
    held: int = 0

    @property
    def name(self) -> str:
        return self.cap.name.format(name=self.spender.name_in(self.cap.meter.scope))

    @property
    def left(self) -> int:
        return max(0, self.limit - self.used)

    @property
    def counts_calls(self) -> bool:
        return self.cap.meter.measure == "calls"

    def shown(self, figure: int) -> str:
        return str(figure) if self.counts_calls else dollars(figure)

    def after(self, amount: int, calls: int = 1) -> "Level":
        """The level once `calls` more payments have been made, for `amount` in all."""
        return replace(self, used=self.used + (calls if self.counts_calls else amount))

    def allows(self, amount: int, calls: int = 1) -> bool:
        return self.after(amount, calls).used <= self.limit

    def refusal(self, amount: int, report: int = 0) -> PaymentRequiredError:
        message = self.cap.message.format(
            name=self.spender.name_in(self.cap.meter.scope),
            used=self.shown(self.after(report).used if report else self.used),
            limit=self.shown(self.limit),
            more=dollars(amount),
        )
        if report:
            message += f" That counts the report that would be bought first, for {dollars(report)}."
        if self.held:
            message += f" That counts {self.shown(self.held)} for purchases that are under way."
        return PaymentRequiredError(self.cap.reason, message, self.cap.hint)


def levels(usage: Usage, limits: Limits) -> list[Level]:
    """The caps in force, in the catalogue's order. Of two caps on the same meter, the lower comes first."""
    in_force = [
        Level(cap, usage.spender, limit, usage.used[cap.meter] + usage.held(cap.meter), usage.held(cap.meter))
        for cap in CAPS
        if cap.meter in usage.used and (limit := cap.limit(limits, usage.controls)) is not None
    ]
    meters = [level.cap.meter for level in in_force]
    return sorted(in_force, key=lambda level: (meters.index(level.cap.meter), level.limit))


def refusals(
    usage: Usage, limits: Limits, amount: int, *, calls: int = 1, first: int = 0
) -> list[PaymentRequiredError]:
    """One refusal for each thing that forbids `calls` payments of `amount` in all. Empty if they may be made.

    `first` is the price of a payment to the service that would have to come before them, such as for a report.
    """
    found = blocks(usage)
    for level in levels(usage, limits):
        if level.cap.meter.scope == "host":
            found += _of_a_host(level, usage.own_reports.get(level.cap.meter, 0), amount, calls, first)
        elif not (level.after(first) if first else level).allows(amount, calls):
            found.append(level.refusal(amount, first))
    return found


def _of_a_host(level: Level, own_reports: int, amount: int, calls: int, first: int) -> list[PaymentRequiredError]:
    """A host's cap counts a report only until its purchase is made, so it never needs room for both.

    An endpoint's first report may even pass the cap, or a cap below the price of a report would allow no purchase. A
    further report must fit, and so must one that would take the room that another purchase holds.
    """
    if not level.allows(amount, calls):
        return [level.refusal(amount)]
    with_reports = replace(level, used=level.used + own_reports)
    if first and (own_reports or level.held) and not with_reports.allows(first):
        return [with_reports.refusal(first)]
    return []


def blocks(usage: Usage) -> list[PaymentRequiredError]:
    """The refusals that hold at any price: a freeze, and an agent whom the owner does not know."""
    found = [frozen()] if usage.controls.frozen else []
    if usage.agent_is_unknown:
        hint = "Check X402_AGENT, or add the agent with `x402-trust agents add`."
        found.append(PaymentRequiredError("unknown_agent", f"There is no agent named {usage.spender.agent}.", hint))
    return found


def frozen() -> PaymentRequiredError:
    return PaymentRequiredError(
        "frozen", "This wallet is frozen, and pays nothing.", "Its owner can lift that with `x402-trust unfreeze`."
    )
