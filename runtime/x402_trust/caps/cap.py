"""What a cap is, and what has to be known in order to check one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
