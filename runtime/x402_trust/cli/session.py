"""One run of a command: its settings, its client, and the showing of its results."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import typer

from x402_trust.cli.exits import Exit
from x402_trust.cli.views import money
from x402_trust.cli.waiting import saving_after_interrupt
from x402_trust.errors import PaymentRequiredError, X402TrustError, with_facts
from x402_trust.payment.handover import Handover
from x402_trust.settings import Settings

if TYPE_CHECKING:
    from rich.console import RenderableType

    from x402_trust import Client, Plan, Result
    from x402_trust.cli.screen import Screen
    from x402_trust.client.internal import InternalClient
    from x402_trust.core import Core

P = ParamSpec("P")
T = TypeVar("T")


class Session:
    def __init__(self, screen: Screen, max_usd: str | None) -> None:
        self.screen = screen
        self.sandbox = screen.sandbox
        self.max_usd = max_usd
        # `fetch` sets this. Its JSON has a different shape, and its --max-usd limits the seller's price.
        self.is_fetch = False
        self._stack = ExitStack()
        self._internal: InternalClient | None = None
        self.handover = Handover()

    @cached_property
    def settings(self) -> Settings:
        overrides = {} if self.max_usd is None else {"fetch_max_usd" if self.is_fetch else "max_usd": self.max_usd}
        return Settings.from_env(**overrides, **({"api_base": Settings.api_base} if self.sandbox else {}))

    @cached_property
    def client(self) -> Client:
        self.screen.warn(*self.settings.warnings)
        return self._open(self.settings)

    def client_capped_at(self, usd: Decimal) -> Client:
        return self._open(replace(self.settings, max_usd=usd))

    def _open(self, settings: Settings) -> Client:
        from x402_trust import Client

        return self._stack.enter_context(Client.sandbox(settings) if self.sandbox else Client(settings))

    def confirm(self, question: str, plan: Plan | None = None) -> None:
        """Ask the person at the terminal, and end the command unless they agree to pay."""
        if not self.screen.confirm(question):
            raise with_facts(PaymentRequiredError("declined", "You declined.", "Nothing was signed."), plan=plan)

    @property
    def internal(self) -> InternalClient:
        """The internal client, which can do things that the public library does not offer."""
        import asyncio

        from x402_trust.client.internal import InternalClient

        if self._internal is None:
            self._internal = client = (
                InternalClient.sandbox(self.settings) if self.sandbox else InternalClient(self.settings)
            )
            self._stack.callback(lambda: asyncio.run(client.aclose()))
        return self._internal

    def run(self, call: Callable[[InternalClient], Coroutine[Any, Any, T]]) -> T:
        import asyncio

        return asyncio.run(call(self.internal))

    def do(self, job: Callable[Concatenate[Core, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.run(lambda client: client.do(job, *args, **kwargs))

    def report(self, document: Mapping[str, Any], *view: RenderableType) -> None:
        """Print a result that we produced ourselves: `document` with --json, and otherwise `view`."""
        if self.screen.as_json:
            self.screen.json(self.screen.marked(document))
        else:
            self.screen.show(*view)

    def note_if_sandbox(self) -> None:
        if self.sandbox:
            self.screen.note("The sandbox starts afresh with each command, so it has nothing from earlier ones.")

    def call(self, work: Callable[[Client], T]) -> T:
        """Use the client, and show a spinner meanwhile."""
        client = self.client
        with self.screen.waiting():
            return work(client)

    def call_and_present(
        self, work: Callable[[Client], Result[T]], view: Callable[[T], RenderableType], *, spends: bool = False
    ) -> None:
        self.present(self.call(work), view, spends=spends)

    def present(self, result: Result[T], view: Callable[[T], RenderableType], *, spends: bool = False) -> None:
        from x402_trust.client.shapes import answer_json
        from x402_trust.service.decoding import failed

        self.screen.warn(*result.warnings)
        if self.screen.as_json:
            self.screen.json(answer_json(result, spends=spends))
            return
        if failed(result.verification):
            self.screen.show(money.UNVERIFIED)
        self.screen.show(view(result.data), money.footer(result, kept=not self.sandbox))

    def __enter__(self) -> Self:
        self._stack.enter_context(self.handover.collecting())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Close the payments only if the user has seen the outcome. After an interrupt or a failed write they stay open,
        # so that the same command gets the answer again for free.
        has_exit_code = isinstance(error, typer.Exit) and error.exit_code != Exit.CLOSED_PIPE
        if error is None or has_exit_code or isinstance(error, X402TrustError):
            self.handover.complete()
        # Closing a client waits until every payment in flight has been answered and saved.
        with saving_after_interrupt(self.screen) if isinstance(error, KeyboardInterrupt) else nullcontext():
            self._stack.close()
