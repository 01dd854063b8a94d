"""The blocking client. It wraps an `AsyncClient`, from whose source most of its methods are generated."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from copy import copy
from decimal import Decimal
from typing import Any, Self, TypeVar

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.blocking_methods import BlockingMethods
from x402_trust.client.job_budgets import JobBudget
from x402_trust.methods.evm.wallet import Signer
from x402_trust.records.calls import Result
from x402_trust.sellers.consent import Approver
from x402_trust.settings import Settings

T = TypeVar("T")


class Client(BlockingMethods):
    """The blocking client. Any number of threads may share it, you may use it after a fork, and you need not close it.

    Without `settings`, the client reads its settings from the environment. A `signer` signs in place of the wallet key,
    under the same caps. The client calls `approve` when a purchase needs a person's approval. That function returns
    "once", "always" or "no".
    """

    def __init__(
        self, settings: Settings | None = None, *, signer: Signer | None = None, approve: Approver | None = None
    ) -> None:
        self._start(AsyncClient(settings, signer=signer, approve=approve))

    @classmethod
    def sandbox(cls, settings: Settings | None = None, *, approve: Approver | None = None) -> Self:
        """Make a client that spends play money on an invented service inside this process.

        The caps in `settings` apply. The wallet key, the state and the service's address are the sandbox's own.
        """
        client = cls.__new__(cls)
        client._start(AsyncClient.sandbox(settings, approve=approve))
        return client

    def _start(self, client: AsyncClient) -> None:
        self.settings = client.settings
        self._client = client

    def _run(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        return self._client._engine.block(lambda _: function(*args, **kwargs))

    def _iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        while True:
            try:
                item = self._run(items.__anext__)
            except StopAsyncIteration:
                return
            yield item

    def _call(self, tool: str, arguments: dict[str, object]) -> Result[Any]:
        return self._run(self._client._call, tool, arguments)

    def job(self, name: str, *, max_usd: Decimal | float | str | None = None) -> JobBudget:
        """Open a job's budget, in a `with` statement. What is bought through it, reports too, stays within `max_usd`.

        The budget is kept in the ledger under this name, and can only be lowered. Without `max_usd`, the job must have
        been opened before.
        """
        view = copy(self)
        view._start(self._client._in_job(name, max_usd))
        return JobBudget(view)

    def close(self) -> None:
        """Close the client, after the payments in progress have finished and been saved."""
        if closing := self._client._engine.close():
            closing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
