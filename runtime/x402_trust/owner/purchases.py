"""The owner's view of single payments: a search through them, and all that is known about one."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple, get_args

from x402_trust.base import parsers
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, read_argument
from x402_trust.gate.denials import verified_again
from x402_trust.owner import receipts
from x402_trust.owner.levels import wallets_in_view
from x402_trust.owner.statements import OWNER, Period
from x402_trust.records.calls import Payment
from x402_trust.store import purchases, statements
from x402_trust.store.answers import Stored
from x402_trust.store.database import Transaction
from x402_trust.store.purchases import Outcome, Search
from x402_trust.store.statements import Line
from x402_trust_api.models import TrustReport
from x402_trust_api.operations import LOCAL_TOOLS

_EXPORT_PAGE = 1000


class Purchase(NamedTuple):
    payment: Payment
    # What the gate decided, as `decisions` lists it, and the report behind that. A payment to the service has neither.
    decision: dict[str, Any] | None
    report: TrustReport | None
    # The seller's answer, for as long as it is saved.
    answer: Stored | None


def search_for(agent: str, seller: str, since: str, until: str, outcome: str) -> Search:
    """Read the filters as a person typed them. One that is empty matches every payment."""
    period = Period.between(
        read_argument("The first day", parsers.start_of_period, since) if since else None,
        read_argument("The last day", parsers.end_of_period, until) if until else None,
    )
    hosts = read_argument("The seller", parsers.hosts, seller)
    if len(hosts) > 1:
        raise ArgumentError("invalid_arguments", "The seller must be one host.", "Write it like api.example.com.")
    wanted: Any = read_argument("The outcome", parsers.one_of(*get_args(Outcome)), outcome) if outcome else None
    name = "" if agent == OWNER else read_argument("The agent", parsers.agent, agent) if agent else None
    return Search(*period, name, min(hosts, default=None), wanted)


async def page(core: Core, search: Search, before: int | None, limit: int) -> list[Line]:
    def read(db: Transaction) -> list[Line]:
        return purchases.page(db, wallets_in_view(db, core), search, before, limit)

    return await core.database.read(read)


async def every_page(core: Core, search: Search) -> AsyncIterator[list[Line]]:
    before = None
    while lines := await page(core, search, before, _EXPORT_PAGE):
        yield lines
        before = lines[-1].id


async def get(core: Core, payment_id: int) -> Purchase:
    found = await receipts.details(core, payment_id)
    entry, answer = found.entry, None
    if (answer_id := entry.answer_id or entry.partial_id) and entry.payment.tool in LOCAL_TOOLS:
        try:
            answer = await core.service.saved.find(answer_id)
        except ArgumentError:
            answer = None
    return Purchase(entry.payment, found.decision, await _report(core, found.decision, found.report), answer)


async def report_behind(core: Core, approval_id: str) -> TrustReport | None:
    """The report that the gate read before it asked this question, if it had one."""
    return await _report(core, *await core.database.read(statements.decision_that_asked, approval_id))


async def _report(core: Core, decision: dict[str, Any] | None, kept: bytes | None) -> TrustReport | None:
    report = decision and await verified_again(core.service, decision["endpoint"], kept)
    return report.data if report else None
