"""What a cap is, and what has to be known in order to check one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from x402_trust.caps.windows import Window
from x402_trust.settings import Limits

# Whose payments are counted together. An agent's and a host's are those from one wallet, and a process's are those
# from any wallet.
Scope = Literal["process", "wallet", "agent", "host", "agent_in_process"]


@dataclass(frozen=True)
class Spender:
    """Who pays whom. `host` is None for a payment to the service, and `agent` for one by the wallet's owner."""

    process: str
    wallet: str
    agent: str | None = None
    host: str | None = None

    def name_in(self, scope: Scope) -> str | None:
        """The name under which this scope counts the payment, or None if it does not count it."""
        return f"{self.process} {self.agent}" if scope == "agent_in_process" and self.agent else vars(self).get(scope)


class Meter(NamedTuple):
    """One running sum over the payments that are not void: of their USDC units, or of their number."""

    scope: Scope
    window: Window
    measure: Literal["units", "calls"] = "units"


class Hold(NamedTuple):
    """Room that is kept for a purchase while its report is being bought."""

    spender: Spender
    units: int
    # A host's cap counts the report only until the purchase is made, so it needs less room than the others.
    host_units: int
    calls: int

    def share_of(self, meter: Meter, spender: Spender) -> int:
        """How much this takes from a meter of another spender's."""
        same_wallet = self.spender.wallet == spender.wallet or meter.scope in ("process", "agent_in_process")
        if not (same_wallet and self.spender.name_in(meter.scope) == spender.name_in(meter.scope)):
            return 0
        return self.calls if meter.measure == "calls" else self.host_units if meter.scope == "host" else self.units


class Controls(NamedTuple):
    """What the wallet's owner has stored. `agent_daily` is None if the spender is not one of the owner's agents."""

    frozen: bool
    daily: int | None
    agent_daily: int | None


@dataclass(frozen=True)
class Usage:
    """One reading of the ledger. `used` has only the meters whose scopes count this spender's payments."""

    spender: Spender
    controls: Controls
    used: Mapping[Meter, int]
    # In a reading for one order: the room that is kept for other purchases.
    holds: Sequence[Hold] = ()
    # In a reading for one order: what the reports on its own endpoint add to its host's meters. `used` leaves them out,
    # because they stop counting when the purchase is made.
    own_reports: Mapping[Meter, int] = field(default_factory=dict)

    def held(self, meter: Meter) -> int:
        return sum(hold.share_of(meter, self.spender) for hold in self.holds)

    @property
    def agent_is_unknown(self) -> bool:
        return self.spender.agent is not None and self.controls.agent_daily is None


@dataclass(frozen=True, kw_only=True)
class Cap:
    """A limit on one meter.

    `limit` finds the limit in the settings or in what the owner has stored, and returns None if there is none.
    `set_by` is the variable or the command that sets it. `reason`, `message` and `hint` make the refusal.

    `name` and `message` may contain `{name}`, which is the agent's or the host's. `message` may also contain `{used}`,
    `{limit}` and `{more}`.
    """

    meter: Meter
    limit: Callable[[Limits, Controls], int | None]
    name: str
    set_by: str
    reason: str
    message: str
    hint: str
