"""Which wallets and caps `spend`, `doctor` and `budget` look at. An agent is shown only its own spending."""

from x402_trust.caps import check
from x402_trust.caps.cap import Scope, Usage
from x402_trust.caps.catalogue import CAPS
from x402_trust.caps.check import Level
from x402_trust.core import Core
from x402_trust.store import agents, controls, payments, usage
from x402_trust.store.database import Transaction

# The chain is asked about the unresolved payments of this many wallets at most.
_MAX_RECONCILED = 10
# At most this many sellers' hosts are examined. Every host whose cap is used up is listed. Of the other hosts, only the
# few that are closest to their cap are listed.
_MAX_HOSTS = 100
_HOSTS_WITH_ROOM = 5


def wallets_in_view(db: Transaction, core: Core) -> list[str]:
    """Return this process's wallet.

    For a process without a wallet key, return every wallet that has paid, or that has its own freeze or budget.
    """
    if core.payer.address:
        return [core.payer.wallet]
    return list(dict.fromkeys([*usage.paying_wallets(db, core.agent), *([] if core.agent else controls.wallets(db))]))


async def reconcile(core: Core, wallets: list[str]) -> None:
    """Ask the chain about unresolved payments, so that one that was never charged does not show as spent."""
    for wallet in wallets[:_MAX_RECONCILED]:
        await core.payer.reconciler.free_room(wallet, in_flight=True)


def levels_in_view(db: Transaction, core: Core, reading: Usage) -> list[Level]:
    """List the caps that apply to every payment of this spender, then the agents' caps, then the caps per host.

    A process without a wallet key pays nothing. Its own caps are left out, because the programs that do pay may have
    different ones.
    """
    limits, wallet = core.payer.limits, reading.spender.wallet

    def of_scope(scope: Scope, agent: str | None, host: str | None) -> list[Level]:
        levels = check.levels(usage.read(db, wallet, agent, host), limits)
        return [level for level in levels if level.cap.meter.scope == scope]

    own = [level for level in check.levels(reading, limits) if core.payer.address or level.cap.meter.scope != "process"]
    of_agents = [] if core.agent else [level for name in agents.listing(db) for level in of_scope("agent", name, None)]
    of_hosts = [level for host in _hosts(db, core, reading) for level in of_scope("host", core.agent, host)]
    of_hosts.sort(key=lambda level: level.left)
    used_up = sum(not level.left for level in of_hosts)
    return [*own, *of_agents, *(level for level in of_hosts[: used_up + _HOSTS_WITH_ROOM] if level.used)]


def _hosts(db: Transaction, core: Core, reading: Usage) -> list[str]:
    starts = [
        cap.meter.window.start(db.now_ms)
        for cap in CAPS
        if cap.meter.scope == "host" and cap.limit(core.payer.limits, reading.controls) is not None
    ]
    if not starts:
        return []
    if core.agent:
        return payments.hosts_paid_by(db, reading.spender.wallet, core.agent, min(starts), _MAX_HOSTS)
    return usage.busiest_hosts(db, reading.spender.wallet, min(starts), _MAX_HOSTS)
