"""One `tools/call`: from a host's arguments, through the client, to a result that the host can take."""

import asyncio
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import mcp_types

from x402_trust.base.records import Payment, Result
from x402_trust.client.asynchronous import SAVED_PAGE
from x402_trust.client.internal import InternalClient
from x402_trust.client.shapes import Json, answer_json, decision_json, marked, scores_json, x402_quote_json
from x402_trust.errors import PaymentRequiredError, SettingsError, X402TrustError
from x402_trust.planner.batch import Progress
from x402_trust.server import reading, summary
from x402_trust.server.coercion import understand
from x402_trust.server.sizing import compact, fits, force, largest
from x402_trust.service.request import BULK, invalid, validate
from x402_trust.settings import Settings
from x402_trust_api.operations import Operation, Tool

RECEIPT_META = "x402/payment-response"


@dataclass
class _Outcome:
    document: Json
    is_error: bool = False
    payment: Payment | None = None
    # What must be said about a signed body without touching it.
    notes: Json = field(default_factory=dict)
    # Set if the document must not be cut, however large it is.
    whole: bool = False


class Calls:
    def __init__(self, settings: Settings | SettingsError, *, sandbox: bool) -> None:
        self._sandbox = sandbox
        self._x402_quotes = isinstance(settings, Settings) and settings.quote_format == "x402"
        self._last_read: Result[Any] | None = None
        self._client: InternalClient | SettingsError
        if isinstance(settings, SettingsError):
            self._client, self._limit = settings, Settings.max_result_bytes
        else:
            self._client = InternalClient.sandbox(settings) if sandbox else InternalClient(settings)
            self._limit = settings.max_result_bytes

    async def aclose(self) -> None:
        if isinstance(self._client, InternalClient):
            await self._client.aclose()

    async def run(
        self, tool: Tool, given: Mapping[str, Any], meta: Mapping[str, Any], progress: Progress
    ) -> mcp_types.CallToolResult:
        try:
            if isinstance(self._client, SettingsError):
                raise self._client.with_traceback(None)
            outcome = await self._dispatch(self._client, tool, understand(tool, given, meta), progress)
        except X402TrustError as error:
            is_quote = isinstance(error, PaymentRequiredError)
            outcome = _Outcome(self._marked(error.to_json()), is_error=not is_quote, payment=error.payment)
            # The SDK pays any quote that it finds, and only the service's own tools can take that payment.
            if self._x402_quotes and isinstance(tool, Operation) and "paymentRequired" in outcome.document:
                outcome = _Outcome(x402_quote_json(outcome.document), is_error=True)
        except Exception as error:
            outcome = _Outcome(self._marked(_internal(error).to_json()), is_error=True)
        return self._as_result(outcome)

    async def _dispatch(
        self, client: InternalClient, tool: Tool, arguments: dict[str, Any], progress: Progress
    ) -> _Outcome:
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
            case "x402_watch_list":
                document = {"watches": [watch.to_json() for watch in await client.watch_list()]}
            case "x402_saved":
                document = await self._saved(client, tool, valid)
            case _:
                raise NotImplementedError
        return _Outcome(self._marked(document))

    async def _answer(self, client: InternalClient, operation: Operation, arguments: dict[str, Any]) -> _Outcome:
        result = await client.call(operation, arguments)
        # The npm package puts the tier into the answer. Here it stands beside the answer, which is signed.
        tier = {}
        if operation.name == BULK:
            tier["tier"] = client.request_for(operation, arguments).route.capacity
        document = answer_json(result, spends=operation.spends) | tier
        payment = result.payment if result.charged else None
        # Writing megabytes of JSON only to measure them would hold up every other call.
        is_huge = 0 < 20 * self._limit < len(result.content)
        if not is_huge and fits(document, self._limit):
            notes = {"warnings": list(result.warnings)} if result.warnings and "warnings" not in document else {}
            return _Outcome(document, payment=payment, notes=notes)
        if result.payment and not result.saved_id:
            # The rest of a summary could not be read later.
            return _Outcome(document, payment=payment, whole=True)
        wrapped = answer_json(result, spends=True) | tier
        if not operation.spends:
            request = client.request_for(operation, arguments)
            del wrapped["paid"], wrapped["charged"]
            if saved_id := await client.keep(request, result):
                wrapped["savedId"] = saved_id
        return _Outcome(
            await asyncio.to_thread(summary.of_answer, operation.name, wrapped, self._limit), payment=payment
        )

    async def _score_many(self, client: InternalClient, arguments: dict[str, Any], progress: Progress) -> _Outcome:
        scores = await client.score_many(**arguments, progress=progress)
        unsaved = any(row.saved_id is None for row in scores.rows)

        def shape() -> Json:
            document = scores_json(scores)
            as_it_is = scores.dry_run or unsaved or fits(document, self._limit)
            return document if as_it_is else summary.of_scores(document, self._limit)

        return _Outcome(self._marked(await asyncio.to_thread(shape)), whole=unsaved)

    async def _saved(self, client: InternalClient, tool: Tool, arguments: dict[str, Any]) -> Json:
        if "id" in arguments:
            result = self._last_read = await client.read_on(arguments["id"], self._last_read)
            return await asyncio.to_thread(reading.read, result, arguments, self._limit)
        if arguments.keys() & {"verdict", "pointer"}:
            raise invalid(tool, "verdict and pointer need the id of a saved answer")
        offset, count = arguments.get("offset", 0), arguments.get("limit", SAVED_PAGE)
        lines = [answer.to_json() for answer in await client.saved(offset=offset, limit=count)]
        is_last = not await client.saved(offset=offset + count, limit=1)

        def page(n: int) -> Json:
            return self._marked(
                {"answers": lines[:n]} | ({} if is_last and n == len(lines) else {"nextOffset": offset + n})
            )

        return largest(page, len(lines), self._limit) or page(min(1, len(lines)))

    def _marked(self, document: Json) -> Json:
        return marked(document, sandbox=self._sandbox)

    def _as_result(self, outcome: _Outcome) -> mcp_types.CallToolResult:
        document = outcome.document if outcome.whole else force(outcome.document, self._limit)
        texts = [compact(document), *([compact(outcome.notes)] if outcome.notes else [])]
        result = mcp_types.CallToolResult(
            content=[mcp_types.TextContent(type="text", text=text) for text in texts], is_error=outcome.is_error
        )
        # Hosts check structured content against the output schema even on an error. Of errors, only a quote fits it.
        if not outcome.is_error or "accepts" in document:
            result.structured_content = document
        if (payment := outcome.payment) and payment.success is not None:
            names = ("success", "transaction", "network", "payer", "errorReason")
            result.meta = {RECEIPT_META: {k: v for k, v in payment.to_json().items() if k in names and v is not None}}
        return result


def _internal(error: Exception) -> X402TrustError:
    """An unforeseen error's own text could hold anything, so only its type and place are told."""
    place = "".join(traceback.format_tb(error.__traceback__))
    print(f"x402-trust-mcp: internal error {type(error).__name__}\n{place}", file=sys.stderr, flush=True)
    return X402TrustError(
        "internal_error",
        f"x402-trust failed unexpectedly ({type(error).__name__}).",
        "Please report it. x402_spend shows whether anything was paid, and x402_saved has any answer that was.",
    )
