"""What a cap is, and what has to be known in order to check one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from x402_trust.base.money import usd_number
from x402_trust.caps.windows import Window
from x402_trust.settings import Limits

# Whose payments are counted together. An agent's and a host's are those from one wallet, and a process's and a
# job's are those from any wallet. "process_job" is the job that X402_JOB names.
Scope = Literal["process", "wallet", "agent", "host", "agent_in_process", "job", "process_job"]


class JobLimit(NamedTuple):
    """A job, and the budget that this caller has given it. The lowest budget that it was ever given holds."""

    agent: str | None
    name: str
    limit: int | None
    # False if this caller may only lower a budget that someone else has given the job.
    may_open: bool = True

    @property
    def key(self) -> str:
        return f"{self.agent or ''} {self.name}"


class Jobs(NamedTuple):
    """The jobs that a payment counts for. A job that a call names lies inside the one of its process."""

    own: JobLimit | None = None
    of_the_process: JobLimit | None = None

    @property
    def keys(self) -> dict[str, str | None]:
        """By scope, which is also the name of the column in the ledger."""
        return {"job": self.own and self.own.key, "process_job": self.of_the_process and self.of_the_process.key}


NO_JOBS = Jobs()


@dataclass(frozen=True)
class Spender:
    """Who pays whom. `host` is None for a payment to the service, and `agent` for one by the wallet's owner."""

    process: str
    wallet: str
    agent: str | None = None
    host: str | None = None
    # The keys of its jobs.
    job: str | None = None
    process_job: str | None = None

    def name_in(self, scope: Scope) -> str | None:
        """The name under which this scope counts the payment, or None if it does not count it."""
        return f"{self.process} {self.agent}" if scope == "agent_in_process" and self.agent else vars(self).get(scope)

    def shown_in(self, scope: Scope) -> str | None:
        name = self.name_in(scope)
        return name.partition(" ")[2] if name and scope in ("job", "process_job") else name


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
    # The purchase's price and its network. The rest of `units` is for the report, on `report_network`.
    price: int = 0
    network: str = ""
    report_network: str = ""

    def on(self, network: str) -> int:
        """How much this takes from the wallet's balance on one network."""
        parts = ((self.price, self.network), (max(0, self.units - self.price), self.report_network))
        return sum(units for units, place in parts if place == network)

    def share_of(self, meter: Meter, spender: Spender) -> int:
        """How much this takes from a meter of another spender's."""
        same_wallet = self.spender.wallet == spender.wallet or meter.scope not in ("wallet", "agent", "host")
        if not (same_wallet and self.spender.name_in(meter.scope) == spender.name_in(meter.scope)):
            return 0
        return self.calls if meter.measure == "calls" else self.host_units if meter.scope == "host" else self.units


class Periods(NamedTuple):
    """One figure each for the last hour, the last 24 hours and the calendar month. A cap of None means no limit."""

    hourly: int | None = None
    daily: int | None = None
    monthly: int | None = None

    def to_json(self) -> dict[str, float | None]:
        return {f"{period}Usd": usd_number(units) for period, units in self._asdict().items()}


class AgentRules(NamedTuple):
    caps: Periods
    # The only hosts that the agent may pay, with their subdomains. If it is empty, the agent may pay any.
    sellers: tuple[str, ...] = ()
    expires_at: int | None = None

    def to_json(self) -> dict[str, object]:
        return {**self.caps.to_json(), "allow": list(self.sellers), "expiresAt": self.expires_at}


class Controls(NamedTuple):
    """What is stored for a spender. `agent` is None if the spender is not one of the owner's agents."""

    frozen: bool
    wallet: Periods
    agent: AgentRules | None
    # The budgets of the spender's jobs. A job that was never given one has a budget of 0.
    job: int = 0
    process_job: int = 0
    # `frozen` is the wallet's freeze. An agent can have a freeze of its own.
    agent_frozen: bool = False

    @property
    def of_the_agent(self) -> Periods:
        return self.agent.caps if self.agent else Periods()


@dataclass(frozen=True)
class Usage:
    """One reading of the ledger. `used` has only the meters whose scopes count this spender's payments."""

    spender: Spender
    controls: Controls
    used: Mapping[Meter, int]
    now_ms: int
    # In a reading for one order: the room that is kept for other purchases.
    holds: Sequence[Hold] = ()
    # In a reading for one order: what the reports on its own endpoint add to its host's meters. `used` leaves them out,
    # because they stop counting when the purchase is made.
    own_reports: Mapping[Meter, int] = field(default_factory=dict)
    # For the meters of caps that refuse: when each part of `used` was paid at the latest, and its size. Oldest first.
    history: Mapping[Meter, Sequence[tuple[int, int]]] = field(default_factory=dict)

    def held(self, meter: Meter) -> int:
        return sum(hold.share_of(meter, self.spender) for hold in self.holds)

    @property
    def agent_is_unknown(self) -> bool:
        return self.spender.agent is not None and self.controls.agent is None


@dataclass(frozen=True, kw_only=True)
class Cap:
    """A limit on one meter.

    `limit` finds the limit in the settings or in what the owner has stored, and returns None if there is none.
    `set_by` is the variable or the command that sets it. `reason`, `message` and `hint` make the refusal.

    `name` and `message` may contain `{name}`, which is the agent's, the host's or the job's. `message` may also
    contain `{used}`, `{limit}` and `{more}`.
    """

    meter: Meter
    limit: Callable[[Limits, Controls], int | None]
    name: str
    set_by: str
    reason: str
    message: str
    hint: str
