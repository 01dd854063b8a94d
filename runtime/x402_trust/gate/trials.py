"""Trial purchases: paying a seller without a report, while that risks no more than the report would cost.

A trial is only for an endpoint of which we know nothing. If we know anything, the gate decides by a report as usual.
"""

from collections.abc import Collection

from x402_trust.base.money import dollars
from x402_trust.payment.order import Order, TrialLimits
from x402_trust.records.reasons import Reason, reason
from x402_trust.service.calls import TrustService
from x402_trust.store import trials
from x402_trust.store.database import Transaction


async def is_open(
    service: TrustService, order: Order, amount: int, limits: TrialLimits, endpoints: Collection[str]
) -> bool:
    """Whether this purchase can be a trial. `endpoints` holds every URL and template by which it is known."""

    def read(db: Transaction) -> bool:
        has_room = trials.has_room(db, service.payer.wallet, order.host, amount, limits)
        return has_room and not trials.is_reported_on(db, service.settings.api_base, endpoints)

    return amount <= min(limits) and await service.database.read_latest(read)


def reason_for(limits: TrialLimits) -> Reason:
    message = (
        f"This is a trial, so no report checks the seller or its payee. Trials may pay one host "
        f"{dollars(limits.per_host)} in all, and all hosts {dollars(limits.per_day)} in 24 hours."
    )
    return reason("trial", "allow", message)
