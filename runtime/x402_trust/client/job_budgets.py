"""What `client.job(...)` returns: the client's ways to buy, with every payment counted against one job's budget."""

from decimal import Decimal
from typing import TYPE_CHECKING, Self

from x402_trust.client.engine import Engine
from x402_trust.core import Core
from x402_trust.store import job_budgets

if TYPE_CHECKING:
    from x402_trust.client.asynchronous import AsyncClient
    from x402_trust.client.blocking import Client


class _Budget:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def spent_usd(self) -> Decimal:
        """What the job has cost so far, reports included, in every process. Reading it asks the ledger."""
        return self._engine.block(_spent)


class JobBudget(_Budget):
    """A job's budget on a `Client`. Its `fetch`, `stream` and `transport` take the same arguments as the client's."""

    def __init__(self, client: "Client") -> None:
        super().__init__(client._client._engine)
        self.fetch, self.stream, self.transport = client.fetch, client.stream, client.transport

    def __enter__(self) -> Self:
        self._engine.block(Core.open_jobs)
        return self

    def __exit__(self, *_: object) -> None:
        """The budget stays in the ledger, so that the job can be opened again."""


class AsyncJobBudget(_Budget):
    """A job's budget on an `AsyncClient`. Its `fetch`, `stream` and `transport` are like the client's."""

    def __init__(self, client: "AsyncClient") -> None:
        super().__init__(client._engine)
        self.fetch, self.stream, self.transport = client.fetch, client.stream, client.transport

    async def __aenter__(self) -> Self:
        await self._engine.run(Core.open_jobs)
        return self

    async def __aexit__(self, *_: object) -> None:
        """The budget stays in the ledger, so that the job can be opened again."""


async def _spent(core: Core) -> Decimal:
    job = core.jobs.own or core.jobs.of_the_process
    found = await core.database.read_latest(job_budgets.get, job) if job else None
    return found.spent_usd if found else Decimal(0)
