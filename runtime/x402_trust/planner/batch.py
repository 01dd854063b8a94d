"""Runs one `score_many` call.

It drops the URLs that are invalid, repeated or already saved, plans the cheapest way to score the rest, and makes
several of those purchases at a time.

A bulk request reports only on URLs that the service already knows, while a single look-up makes the service probe a new
URL. So if a bulk request did not find a URL, in this call or in a saved answer, we look that URL up singly, as long as
the cap for the call allows it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

from x402_trust.base import urls
from x402_trust.base.money import usd
from x402_trust.base.threads import call_back
from x402_trust.caps.call import CallCap
from x402_trust.errors import ArgumentError, PaymentRequiredError, X402TrustError
from x402_trust.http.status import NotCharged
from x402_trust.payment.ledger import StoreError
from x402_trust.planner.caps import check_can_start
from x402_trust.planner.prices import cheapest
from x402_trust.planner.scores import ScoreRow, Scores, rows_of
from x402_trust.records.calls import Payment, Plan, Result, Step, Unscored
from x402_trust.service.calls import TrustService
from x402_trust.service.request import BULK, SCORE, validate
from x402_trust.service.saved import awaiting_its_key, passed_over
from x402_trust.store import answers, batches, usage
from x402_trust.verification.envelope import UNKNOWN_KEY
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS, Route

# The number of purchases at a time. It is low because a large answer takes megabytes while it waits to be verified.
AT_ONCE = 4
_SINGLE = OPERATIONS[SCORE].routes[0]

Progress = Callable[[int, int], Awaitable[object] | object]


async def score_many(service: TrustService, arguments: Mapping[str, object], progress: Progress | None) -> Scores:
    valid = validate(LOCAL_TOOLS["x402_score_many"], arguments)
    return await _Batch(service, valid, progress).run()


class _Batch:
    def __init__(self, service: TrustService, arguments: Mapping[str, Any], progress: Progress | None) -> None:
        self._service = service
        self._arguments = arguments
        self._progress = progress
        self._cap = CallCap(service.settings._limits.per_call)
        self._slots = asyncio.Semaphore(AT_ONCE)
        # Maps each normalised URL to the way in which the caller first wrote it.
        self._wanted: dict[str, str] = {}
        self._invalid: list[Unscored] = []
        self._duplicates = 0
        self._rows: dict[str, ScoreRow] = {}
        self._failed: dict[str, str] = {}
        # The URLs of the batches that the service rejected because it knows none of them.
        self._turned_away: list[str] = []
        # Once this is set, the call makes no further request. It is the reason that the remaining URLs are given.
        self._halted: str | None = None
        self._done = 0
        self._errors: list[X402TrustError] = []
        self._payments: list[Payment] = []
        self._warnings: list[str] = []

    async def run(self) -> Scores:
        self._sort_out()
        if not self._arguments.get("fresh"):
            await self._reuse()
        requests = await self._requests()
        if self._service.payer.why_off() is None:
            requests += self._probes(sum(route.price for route, _ in requests))
        plan = self._describe(requests)
        dry_run = bool(self._arguments.get("dry_run"))
        if requests and not dry_run:
            await self._check_can_start(plan)
            await self._advance(len(self._wanted) - plan.to_buy)
            await self._buy_all(requests)
            await self._buy_turned_away()
        # We raise only if one error tells the whole story. If there are rows, rejected batches or several payments, the
        # caller needs the full result.
        if self._errors and not dry_run and not self._rows and not self._turned_away and len(self._payments) <= 1:
            raise max(self._errors, key=lambda error: error.payment is not None)
        missing = [url for url in self._wanted.values() if url not in self._rows and not dry_run]
        return Scores(
            rows=[self._rows[url] for url in self._wanted.values() if url in self._rows],
            missing=[Unscored(resource=url, reason=self._failed.get(url, "no_row")) for url in missing],
            plan=plan,
            dry_run=dry_run,
            cost_usd=usd(sum(payment.amount or 0 for payment in self._payments if payment.state != "void")),
            payments=self._payments,
            errors=[_brief(error) for error in self._errors],
            warnings=list(dict.fromkeys(self._warnings)),
            sandbox=self._service.sandbox,
        )

    def _sort_out(self) -> None:
        for url in filter(None, map(str.strip, self._arguments["resources"])):
            try:
                spelling = urls.spelling(url)
            except ValueError as error:
                self._invalid.append(Unscored(resource=urls.shown(url), reason="invalid_url", detail=f"It {error}."))
                continue
            self._duplicates += spelling in self._wanted
            self._wanted.setdefault(spelling, url)
        if not self._wanted:
            first = f" The first is {self._invalid[0].resource!r}. {self._invalid[0].detail}" if self._invalid else ""
            raise ArgumentError(
                "invalid_arguments", f"None of the resources is a valid URL.{first}", "Nothing was sent or paid."
            )

    async def _reuse(self) -> None:
        settings, saved = self._service.settings, {}
        with suppress(StoreError):
            saved = await self._service.database.read(
                answers.scored, settings.api_base, self._wanted, settings.cache_seconds
            )
        for answer_id, spellings in saved.items():
            resources = [self._wanted[spelling] for spelling in spellings]
            try:
                result = await self._service.saved.read(answer_id)
                await self._take(result, resources)
                if result.payment and result.payment.id:
                    # The call that bought this answer may have been cancelled. A caller gets the answer now, so its
                    # payment can be closed.
                    self._service.payer.close_on_handover(f"answer {answer_id}", result.payment)
            except X402TrustError as error:
                if error.reason == UNKNOWN_KEY:
                    self._fail(awaiting_its_key(error, answer_id), resources)
                else:
                    self._warnings.append(passed_over(error, answer_id))

    async def _requests(self) -> list[tuple[Route, list[str]]]:
        """Divide the remaining URLs into requests.

        A request whose payment is still open is repeated exactly as it was. If its URLs were divided in any other way,
        they would be paid for again.
        """
        routes = (*(() if self._arguments.get("bulk_only") else OPERATIONS[SCORE].routes), *OPERATIONS[BULK].routes)
        by_tier = {route.capacity: route for route in routes}
        left = {
            spelling: url for spelling, url in self._wanted.items() if url not in self._rows and url not in self._failed
        }
        repeats = []
        for tier, spellings in await self._open_batches():
            if tier in by_tier and left.keys() >= set(spellings):
                repeats.append((by_tier[tier], [left.pop(spelling) for spelling in spellings]))
        queue = iter(left.values())
        return repeats + [(route, list(islice(queue, size))) for route, size in cheapest(len(left), routes)]

    def _probes(self, planned_price: int) -> list[tuple[Route, list[str]]]:
        """Single look-ups for saved rows that say `found: false`. URLs that do not fit the cap keep their saved row."""
        if self._arguments.get("bulk_only"):
            return []
        unknown = [url for url in self._wanted.values() if url in self._rows and not self._rows[url].found]
        affordable = max(0, self._service.settings._limits.per_call - planned_price) // _SINGLE.price
        if left_out := unknown[affordable:]:
            self._warnings.append(f"X402_MAX_USD leaves no room to probe {len(left_out)} of the URLs not found before.")
        return [(_SINGLE, [url]) for url in unknown[:affordable]]

    async def _open_batches(self) -> list[tuple[int | None, list[str]]]:
        service = self._service
        with suppress(StoreError):
            if wallet := service.payer.wallet:
                return await service.database.read(batches.still_open, service.settings.api_base, wallet, SCORE)
        return []

    def _describe(self, requests: list[tuple[Route, list[str]]]) -> Plan:
        steps = []
        for route, group in groupby(requests, lambda request: request[0]):
            sizes = [len(resources) for _, resources in group]
            price = usd(route.price * len(sizes))
            steps.append(Step(tier=route.capacity, requests=len(sizes), urls=sum(sizes), price_usd=price))
        total = sum(route.price for route, _ in requests)
        return Plan(
            steps=steps,
            price=total,
            price_usd=usd(total),
            to_buy=sum(step.urls for step in steps),
            cached=len(self._rows.keys() - {url for _, resources in requests for url in resources}),
            duplicates=self._duplicates,
            invalid=self._invalid,
        )

    async def _check_can_start(self, plan: Plan) -> None:
        service, spent = self._service, None
        if not self._cap.allows(plan.price):
            with suppress(StoreError):
                spent = await service.database.read_latest(
                    usage.read, service.payer.wallet, service.agent, jobs=service.jobs
                )
        check_can_start(plan, service.settings, spent, has_wallet=bool(service.payer.wallet))

    async def _buy_all(self, requests: list[tuple[Route, list[str]]]) -> None:
        tasks = [asyncio.create_task(self._buy(*request)) for request in requests]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _buy_turned_away(self) -> None:
        """Look up the URLs of rejected batches singly. This comes last, so that it cannot use up the plan's cap."""
        if self._turned_away and self._arguments.get("bulk_only"):
            self._failed |= dict.fromkeys(self._turned_away, "not_found")
            await self._advance(len(self._turned_away))
        else:
            await self._buy_all([(_SINGLE, [url]) for url in self._turned_away])

    async def _buy(self, route: Route, resources: list[str]) -> None:
        single = route.capacity is None
        question = {"resource": resources[0]} if single else {"resources": resources, "tier": route.capacity}
        async with self._slots:
            if self._halted:
                self._failed |= dict.fromkeys(resources, self._halted)
                return
            try:
                result = await self._service.call(
                    SCORE if single else BULK, {**question, "fresh": self._arguments.get("fresh")}, self._cap
                )
            except X402TrustError as error:
                if isinstance(error, NotCharged) and not single:
                    self._turn_away(error, resources)
                    return
                self._fail(error, resources)
            else:
                self._payments += [result.payment] if result.payment and result.charged else []
                await self._take(result, resources)
        await self._advance(len(resources))

    def _turn_away(self, error: NotCharged, resources: list[str]) -> None:
        self._turned_away += resources
        self._payments += [error.payment] if error.payment else []
        warning = f"A batch was rejected, as happens when the service knows none of its URLs. {error.message}"
        if error.payment:
            warning += " Its signed amount counts in the cost and against the caps until it expires unused."
        self._warnings.append(warning)

    def _fail(self, error: X402TrustError, resources: list[str]) -> None:
        if error.reason == UNKNOWN_KEY:
            # The signing key is unknown, so no further answer could be verified either.
            self._halted = "not_bought"
        elif isinstance(error, PaymentRequiredError) and resources[0] in self._turned_away:
            # Only single look-ups are left, and each would be refused in the same way.
            self._halted = self._halted or error.reason
        self._errors.append(error)
        self._payments += [error.payment] if error.payment else []
        self._failed |= dict.fromkeys(resources, error.reason)

    async def _take(self, result: Result[Any], resources: list[str]) -> None:
        rows = await asyncio.to_thread(lambda: {row.resource: row for row in rows_of(result, resources)})
        self._rows |= rows
        self._warnings += result.warnings
        if getattr(result.data, "recompute_limit_hit", None):
            self._warnings.append("The service hit its limit for recomputing scores, so some rows are older.")

    async def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            await call_back(self._progress, self._done, len(self._wanted))


def _brief(error: X402TrustError) -> dict[str, Any]:
    """The error as JSON, without a refusal's quote. This tool accepts no presigned payment, so a quote is of no use."""
    return X402TrustError.to_json(error)
