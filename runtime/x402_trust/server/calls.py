"""Running one `tools/call`: reading the arguments, calling the client, and building a result that fits the host."""

import asyncio
import re
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mcp_types
from mcp.server.context import ServerRequestContext

from x402_trust.caps import check
from x402_trust.client.asynchronous import SAVED_PAGE
from x402_trust.client.internal import ServerClient
from x402_trust.client.shapes import (
    Json,
    answer_json,
    decision_json,
    fetch_error_json,
    marked,
    scores_json,
    x402_quote_json,
)
from x402_trust.core import Core
from x402_trust.errors import PaymentRequiredError, SettingsError, X402TrustError
from x402_trust.owner import agents, freeze, gauges
from x402_trust.payment import handover
from x402_trust.planner.batch import Progress
from x402_trust.records.calls import Result
from x402_trust.sandbox.advice import for_the_sandbox
from x402_trust.sellers.fetch import describe
from x402_trust.server import brief, reading, summary
from x402_trust.server.coercion import coerce, job_in
from x402_trust.server.delivery import Delivery
from x402_trust.server.elicitation import ANSWERED_BY, Elicitation
from x402_trust.server.fetching import RESOURCE_PREFIX, supported_in
from x402_trust.server.files import Files
from x402_trust.server.listing import FETCH
from x402_trust.server.progress import reporting_the_wait
from x402_trust.server.results import LoggedCall, ToolResult
from x402_trust.server.sizing import compact, cut_to_fit, fits, largest
from x402_trust.service.request import BULK, invalid, validate
from x402_trust.settings import Settings
from x402_trust_api.operations import Operation, Tool

if TYPE_CHECKING:
    from x402_trust.server.monitoring import Monitor

RECEIPT_META = "x402/payment-response"


class ToolCalls:
    def __init__(self, settings: Settings | SettingsError, *, sandbox: bool, over_http: bool) -> None:
        self._sandbox = sandbox
        self._x402_quotes = isinstance(settings, Settings) and settings.quote_format == "x402"
        self._limit = (settings if isinstance(settings, Settings) else Settings).max_result_bytes
        self._last_read: Result[Any] | None = None
        self._opened = settings if isinstance(settings, SettingsError) else _open(settings, sandbox=sandbox)
        files = None
        if isinstance(self._opened, ServerClient) and not over_http:
            files = Files(self._opened.settings._state_path / "files", self._opened.settings.max_store_bytes)
        self._delivery = Delivery(self._limit, files)
        self._monitor: Monitor | None = None
        if over_http:
            from x402_trust.server import monitoring

            self._monitor = monitoring.Monitor()

    def start_alerts(self) -> None:
        if isinstance(self._opened, ServerClient):
            self._opened.start_alerts()

    async def drain(self) -> None:
        if isinstance(self._opened, ServerClient):
            await self._opened.drain()

    async def aclose(self) -> None:
        if isinstance(self._opened, ServerClient):
            await self._opened.aclose()

    async def agent_with(self, token: str) -> str | None:
        return await self.client().do(agents.named_by, token)

    async def check_ledger(self) -> None:
        await self.client().do(gauges.check_ledger)

    async def metrics(self) -> bytes:
        assert self._monitor is not None
        try:
            return self._monitor.exposition(await self.client().do(gauges.read))
        except SettingsError:
            return self._monitor.exposition(None)

    async def resource(self, agent: str | None, uri: str) -> mcp_types.BlobResourceContents | None:
        """Return a seller's saved answer as an MCP resource, or None if the URI names none."""
        if found := re.fullmatch(rf"{RESOURCE_PREFIX}([0-9]{{1,15}})", uri):
            with suppress(X402TrustError):
                client = self.client(agent)
                if (stored := await client.saved_answers.find(int(found[1]))).tool == FETCH:
                    return await self._delivery.as_resource(client, stored, uri)
        return None

    async def run(
        self, tool: Tool, agent: str | None, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult | mcp_types.InputRequiredResult:
        call, started = LoggedCall(agent, tool.name), time.monotonic()
        try:
            result = await self._result(tool, call, context, params)
            if isinstance(result, ToolResult):
                call.note_result(result)
                return self._as_mcp_result(result, context.protocol_version)
            call.outcome = "asking"
            return result
        finally:
            self.record(call, time.monotonic() - started)

    def record(self, call: LoggedCall, seconds: float) -> None:
        if self._monitor:
            self._monitor.record(call, seconds)

    def client(self, agent: str | None = None) -> ServerClient:
        if isinstance(self._opened, SettingsError):
            raise self._opened.with_traceback(None)
        if self._opened.settings.console_password:
            self._opened.pick_up_a_new_wallet()
        return self._opened.acting_as(agent)

    async def _result(
        self, tool: Tool, call: LoggedCall, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> ToolResult | mcp_types.InputRequiredResult:
        try:
            client, arguments = self.client(call.agent), coerce(tool, params.arguments or {}, params.meta or {})
            if job := job_in(tool, params.meta or {}):
                client = await client.in_job(*job)
            if tool.name == FETCH:
                with reporting_the_wait(context.session):
                    return await self._fetch(
                        client, validate(tool, arguments), Elicitation(client, context, params), call
                    )
            return await self._dispatch(client, tool, arguments, context.session.report_progress)
        except X402TrustError as error:
            document = self._marked(
                fetch_error_json(error, self._delivery.header_limit) if tool.name == FETCH else error.to_json()
            )
            # The official x402 SDK pays any quote that it finds in a result. Only the service's own tools can accept
            # such a payment, so only they return a quote in that format.
            if self._x402_quotes and isinstance(tool, Operation) and "paymentRequired" in document:
                return ToolResult(x402_quote_json(document), is_error=True)
            return ToolResult(document, is_error=not isinstance(error, PaymentRequiredError), payment=error.payment)
        except Exception as error:
            unforeseen = internal_error(error)
            return ToolResult(self._marked(unforeseen.to_json()), is_error=True, payment=unforeseen.payment)

    async def _fetch(
        self, client: ServerClient, arguments: dict[str, Any], elicitation: Elicitation, call: LoggedCall
    ) -> ToolResult | mcp_types.InputRequiredResult:
        fetch = replace(describe(**arguments), approver=elicitation.approver, asked_by=ANSWERED_BY)
        call.host = fetch.request.url.host
        await elicitation.take_answer()
        try:
            return await self._delivery.of_a_purchase(client, fetch)
        except PaymentRequiredError as refusal:
            if refusal.approval and (question := await elicitation.question(refusal.approval, fetch.request)):
                return question
            if self._sandbox:
                raise for_the_sandbox(refusal, "A host that shows forms asks its user during the call.") from None
            raise

    async def _dispatch(
        self, client: ServerClient, tool: Tool, arguments: dict[str, Any], progress: Progress
    ) -> ToolResult:
        if isinstance(tool, Operation):
            return await self._answer(client, tool, arguments)
        valid = validate(tool, arguments)
        match tool.name:
            case "x402_check":
                document = decision_json(await client.check(**valid))
            case "x402_score_many":
                return await self._score_many(client, valid, progress)
            case "x402_spend":
                document = (await client.spend()).to_json()
            case "x402_freeze":
                document = await client.do(_freeze_the_caller)
            case "x402_watch_list":
                document = {"watches": [watch.to_json() for watch in await client.watch_list()]}
            case "x402_saved":
                return await self._saved(client, tool, valid)
            case _:
                raise NotImplementedError
        return ToolResult(self._marked(document))

    async def _answer(self, client: ServerClient, operation: Operation, arguments: dict[str, Any]) -> ToolResult:
        result = await client.call(operation, arguments)
        # The npm package adds the tier to the answer itself. We put it beside the answer, because a change would break
        # the answer's signature.
        tier = {}
        if operation.name == BULK:
            tier["tier"] = client.tier_of(operation, arguments)
        document = answer_json(result, spends=operation.spends) | tier
        payment = result.payment if result.charged else None
        # A paid answer that could not be saved is handed over whole, since the rest could not be read later.
        if arguments.get("brief") and (result.saved_id or not result.payment):
            short = await asyncio.to_thread(brief.of_answer, result, spends=operation.spends) | tier
            if fits(short, self._limit):
                return ToolResult(short, payment=payment)
        # Skip the size check for a huge answer. Serialising megabytes only to measure them would delay other calls.
        is_huge = 0 < 20 * self._limit < len(result.content)
        if not is_huge and fits(document, self._limit):
            notes = {"warnings": list(result.warnings)} if result.warnings and "warnings" not in document else {}
            return ToolResult(document, payment=payment, notes=notes, whole=True)
        if result.payment and not result.saved_id:
            # This paid answer was not saved, so return all of it. What a summary leaves out could not be read later.
            return ToolResult(document, payment=payment, whole=True)
        wrapped = answer_json(result, spends=True) | tier
        if not operation.spends:
            del wrapped["paid"], wrapped["charged"]
            if saved_id := await client.keep(operation, arguments, result):
                wrapped["savedId"] = saved_id
        return ToolResult(
            await asyncio.to_thread(summary.of_answer, operation.name, wrapped, self._limit), payment=payment
        )

    async def _score_many(self, client: ServerClient, arguments: dict[str, Any], progress: Progress) -> ToolResult:
        scores = await client.score_many(**arguments, progress=progress)
        unsaved = any(row.saved_id is None for row in scores.rows)

        def shape() -> Json:
            document = scores_json(scores)
            as_it_is = scores.dry_run or unsaved or fits(document, self._limit)
            return document if as_it_is else summary.of_scores(document, self._limit)

        return ToolResult(self._marked(await asyncio.to_thread(shape)), whole=unsaved)

    async def _saved(self, client: ServerClient, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        if "id" in arguments:
            if (stored := await client.saved_answers.find(arguments["id"])).tool == FETCH:
                goods = await self._delivery.of_a_saved_answer(client, stored, arguments.get("offset", 0))
                return replace(goods, document=self._marked(goods.document))
            result = self._last_read = await client.saved_answers.open(stored, self._last_read)
            await client.saved_answers.note_reading(stored)
            return ToolResult(self._marked(await asyncio.to_thread(reading.read, result, arguments, self._limit)))
        if arguments.keys() & {"verdict", "pointer"}:
            raise invalid(tool, "verdict and pointer need the id of a saved answer")
        offset, count = arguments.get("offset", 0), arguments.get("limit", SAVED_PAGE)
        lines = [answer.to_json() for answer in await client.saved(offset=offset, limit=count)]
        is_last = not await client.saved(offset=offset + count, limit=1)

        def page(n: int) -> Json:
            return self._marked(
                {"answers": lines[:n]} | ({} if is_last and n == len(lines) else {"nextOffset": offset + n})
            )

        return ToolResult(largest(page, len(lines), self._limit) or page(min(1, len(lines))))

    def _marked(self, document: Json) -> Json:
        return marked(document, sandbox=self._sandbox)

    def _as_mcp_result(self, result: ToolResult, version: str) -> mcp_types.CallToolResult:
        document = result.document if result.whole else cut_to_fit(result.document, self._limit)
        texts = [compact(document), *([compact(result.notes)] if result.notes else [])]
        blocks = supported_in(version, result.blocks)
        message = mcp_types.CallToolResult(
            content=[*(mcp_types.TextContent(type="text", text=text) for text in texts), *blocks],
            is_error=result.is_error,
        )
        # Hosts check structured content against the output schema even in an error. The only error that fits the schema
        # is a quote.
        if not result.is_error or "accepts" in document:
            message.structured_content = document
        if (payment := result.payment) and payment.success is not None:
            names = ("success", "transaction", "network", "payer", "errorReason")
            message.meta = {RECEIPT_META: {k: v for k, v in payment.to_json().items() if k in names and v is not None}}
        return message


async def _freeze_the_caller(core: Core) -> Json:
    """Freeze the caller's agent, or the wallet if the caller is not an agent."""
    done = await freeze.freeze(core, core.agent)
    refusal = check.frozen(core.agent)
    return {
        "frozen": True,
        "agent": core.agent,
        "stillRedeemable": len(done.outstanding),
        "message": refusal.message,
        "hint": f"Tell the user why you did this. {refusal.hint}",
    }


def _open(settings: Settings, *, sandbox: bool) -> ServerClient | SettingsError:
    try:
        return ServerClient.sandbox(settings) if sandbox else ServerClient(settings)
    except SettingsError as error:
        return error


def internal_error(error: Exception) -> X402TrustError:
    """The text of an unexpected error could hold a secret, so only its type and its place in the code are reported."""
    place = "".join(traceback.format_tb(error.__traceback__))
    print(f"x402-trust-mcp: internal error {type(error).__name__}\n{place}", file=sys.stderr, flush=True)
    return X402TrustError(
        "internal_error",
        f"x402-trust failed unexpectedly ({type(error).__name__}).",
        "Please report it. x402_spend shows whether anything was paid, and x402_saved has any answer that was.",
        payment=handover.keep_open(),
    )
