"""How full each cap is, and which caps refuse a payment."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from x402_trust.base import urls
from x402_trust.base.money import dollars
from x402_trust.base.text import plain
from x402_trust.caps.cap import Cap, Spender, Usage
from x402_trust.caps.catalogue import CAPS
from x402_trust.errors import PaymentRequiredError, with_facts
from x402_trust.settings import Limits

_MINUTE = 60_000
# No window but a lifetime is longer than this.
_LONGEST_WINDOW = 32 * 24 * 60 * _MINUTE


@dataclass(frozen=True)
class Level:
    """A cap that is in force for a spender, and how much of it is used. Both figures are in the cap's measure."""

    cap: Cap
    spender: Spender
    limit: int
    used: int
    # The part of `used` that is only kept for purchases that are under way.
    held: int = 0
    # See `Usage.history`.
    history: Sequence[tuple[int, int]] = ()
    now_ms: int = 0

    @property
    def name(self) -> str:
        return self.cap.name.format(name=self.spender.shown_in(self.cap.meter.scope))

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
        return (calls if self.counts_calls else amount) <= self.limit - self.used

    def refusal(self, amount: int, report: int = 0) -> PaymentRequiredError:
        message = self.cap.message.format(
            name=self.spender.shown_in(self.cap.meter.scope),
            used=self.shown(self.after(report).used if report else self.used),
            limit=self.shown(self.limit),
            more=dollars(amount),
        )
        if report:
            message += f" That counts the report that would be bought first, for {dollars(report)}."
        if self.held:
            message += f" That counts {self.shown(self.held)} for purchases that are under way."
        if (room_at := self._room_at(amount + report)) is None:
            return PaymentRequiredError(self.cap.reason, message, self.cap.hint)
        message += f" That cap has room for it from {_shown(room_at)}."
        return with_facts(PaymentRequiredError(self.cap.reason, message, self.cap.hint), room_at=room_at)

    def _room_at(self, amount: int) -> int | None:
        """The first whole minute at which enough has left the window, if nothing more is paid. None means never."""
        excess = self.after(amount).used - self.limit
        for paid_at, size in self.history:
            if (excess := excess - size) <= 0:
                minutes = range(self.now_ms - self.now_ms % _MINUTE, self.now_ms + _LONGEST_WINDOW, _MINUTE)
                index = bisect_left(minutes, paid_at + 1, key=self.cap.meter.window.start)
                return minutes[index] if index < len(minutes) else None
        return None


def levels(usage: Usage, limits: Limits) -> list[Level]:
    """The caps in force, in the catalogue's order. Of two caps on the same meter, the lower comes first."""
    in_force = [
        Level(
            cap,
            usage.spender,
            limit,
            usage.used[cap.meter] + (held := usage.held(cap.meter)),
            held,
            usage.history.get(cap.meter, ()),
            usage.now_ms,
        )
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
    if (host := usage.spender.host) and limits.sellers and not urls.is_among(host, limits.sellers):
        message = f"{plain(host)} is not among the sellers that X402_FETCH_ALLOWED lists."
        hint = f"Use one of those: {', '.join(limits.sellers)}."
        found.append(PaymentRequiredError("seller_not_allowed", message, hint))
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
    """The refusals that hold at any price: a freeze, and an agent that is unknown, expired or not allowed this host."""
    found = [frozen()] if usage.controls.frozen else []
    if usage.controls.agent_frozen:
        found.append(frozen(usage.spender.agent))
    if usage.agent_is_unknown:
        hint = "Check X402_AGENT, or add the agent with `x402-trust agents add`."
        found.append(PaymentRequiredError("unknown_agent", f"There is no agent named {usage.spender.agent}.", hint))
    if rules := usage.controls.agent:
        agent, host = usage.spender.agent, usage.spender.host
        if rules.expires_at is not None and rules.expires_at <= usage.now_ms:
            message = f"The agent {agent} expired at {_shown(rules.expires_at)}."
            hint = f"The wallet's owner can extend it with `x402-trust agents set {agent} --expires`."
            found.append(PaymentRequiredError("agent_expired", message, hint))
        if host and rules.sellers and not urls.is_among(host, rules.sellers):
            message = f"The agent {agent} may pay only {', '.join(rules.sellers)}, and this seller is not among them."
            hint = f"Use one of those. The wallet's owner can change them with `x402-trust agents set {agent} --allow`."
            found.append(PaymentRequiredError("seller_not_allowed", message, hint))
    return found


def frozen(agent: str | None = None) -> PaymentRequiredError:
    """The refusal by the wallet's freeze, or by this agent's own."""
    if agent:
        hint = f"The wallet's owner can lift that with `x402-trust unfreeze --agent {agent}`."
        return PaymentRequiredError("frozen", f"The agent {agent} is frozen, and pays nothing.", hint)
    return PaymentRequiredError(
        "frozen", "This wallet is frozen, and pays nothing.", "Its owner can lift that with `x402-trust unfreeze`."
    )


def _shown(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%Y-%m-%d %H:%M} UTC"
