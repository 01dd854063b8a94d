"""Serves /via/HOST/PATH. It buys the request from https://HOST/PATH, and passes the seller's answer on as it comes."""

import asyncio
import time
from collections.abc import Collection, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from x402_trust.base.content_type import media_type
from x402_trust.errors import ArgumentError, PaymentRequiredError, X402TrustError
from x402_trust.payment.handover import Handover
from x402_trust.payment.outcome import Outcome
from x402_trust.records.fetch import FetchResult
from x402_trust.sandbox.advice import for_the_sandbox
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.incoming import Incoming
from x402_trust.sellers.uploads import MAX_MULTIPART_BYTES
from x402_trust.server import via_messages
from x402_trust.server.calls import ToolCalls, internal_error
from x402_trust.server.connections import Connections, live_transport, was_sent_in_full
from x402_trust.server.results import LoggedCall

T = TypeVar("T")

# After a piece of this size we do not wait for the caller's buffer to empty, because more is likely to follow.
_BULK_BYTES = 32 * 1024


class Via:
    """One request of a caller who has shown a valid token. `tokens` are the tokens of ours that the request holds."""

    def __init__(
        self, calls: ToolCalls, connections: Connections, agent: str | None, tokens: Collection[bytes]
    ) -> None:
        self._calls = calls
        self._connections = connections
        self._tokens = tokens
        self._logged = LoggedCall(agent, "via")
        # Whether everything that we have taken from the answer has been written to a live connection.
        self._has_reached = False
        self._has_started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send, self._transport = send, live_transport(self._connections, scope)
        handover, started = Handover(), time.monotonic()
        try:
            with handover.collecting():
                try:
                    await self._serve(scope, receive)
                except ClientDisconnect:
                    # A caller may leave as soon as it has the last byte or the last event. It has had its answer then.
                    self._logged.outcome = "ok" if handover and self._has_reached else "cancelled"
                except Exception as error:
                    await self._refuse(Outcome(internal_error(error)), None)
            if self._has_reached:
                handover.complete()
        finally:
            self._calls.record(self._logged, time.monotonic() - started)

    async def _serve(self, scope: Scope, receive: Receive) -> None:
        try:
            client = self._calls.client(self._logged.agent)
            call = via_messages.fetch_for(scope, await _body(Request(scope, receive)), self._tokens, client.settings)
            if job := via_messages.job_in(scope):
                client = await client.in_job(*job)
        except X402TrustError as error:
            return await self._refuse(Outcome(error), None)
        self._logged.host = call.request.url.host
        # Once the body has been read, the next message says that the caller has left.
        self._gone = asyncio.ensure_future(receive())
        try:
            outcome = await self._while_the_caller_stays(client.open(call))
            if isinstance(outcome.value, X402TrustError):
                if client.core.sandbox:
                    outcome = replace(outcome, value=for_the_sandbox(outcome.value, "Only its console can."))
                return await self._refuse(outcome, call)
            try:
                await self._pass_on(outcome.value, call)
            finally:
                await outcome.value.close(is_lost=not self._has_reached)
        except X402TrustError as error:
            await self._refuse(Outcome(error), call)
        finally:
            self._gone.cancel()
        return None

    async def _pass_on(self, incoming: Incoming, call: Fetch) -> None:
        result, stated = incoming.result, incoming.result.headers.get("content-length", "")
        self._note(result)
        left = int(stated) if stated.isascii() and stated.isdigit() else None
        if incoming.is_whole:
            left = left if call.request.method == "HEAD" else len(result.content)
            return await self._reply(await incoming.whole(), left)
        # Unless this is a stream of events, wait for the first piece. A failure can then still have its own status.
        piece = None
        if media_type(result.headers.get("content-type")) != "text/event-stream":
            try:
                piece = await self._while_the_caller_stays(incoming.read())
            except X402TrustError as error:
                return await self._refuse(Outcome(error, seconds_to_repeat=incoming.seconds_to_repeat), call)
        await self._start(result, left)
        try:
            while piece != b"":
                if piece:
                    left = left and left - len(piece)
                    await self._write(piece, more=True, in_bulk=len(piece) >= _BULK_BYTES and left != 0)
                piece = await self._while_the_caller_stays(incoming.read())
        except X402TrustError as error:
            return await self._refuse(Outcome(error), call)
        had_reached = self._has_reached
        await self._write(b"", more=False)
        self._has_reached |= had_reached
        return None

    async def _refuse(self, outcome: Outcome[Any], call: Fetch | None) -> None:
        error, reply = outcome.value, via_messages.reply_for(outcome, call)
        self._logged.outcome = "refused" if isinstance(error, PaymentRequiredError) else "error"
        self._logged.reason = error.reason
        self._logged.note_payment(error.payment)
        # A response that has begun is left unfinished. Its connection is then closed, and the caller sees the cut.
        if not self._has_started:
            await self._reply(reply, len(reply.content))

    async def _reply(self, result: FetchResult, length: int | None) -> None:
        await self._start(result, None if result.status_code in (204, 304) else length)
        await self._write(result.content, more=False)

    async def _start(self, result: FetchResult, length: int | None) -> None:
        headers, self._has_started = via_messages.headers_of(result, length), True
        await self._send({"type": "http.response.start", "status": result.status_code, "headers": headers})

    async def _write(self, piece: bytes, *, more: bool, in_bulk: bool = False) -> None:
        transport, self._has_reached = self._transport, False
        message: Message = {"type": "http.response.body", "body": piece, "more_body": more}
        if transport and not transport.is_closing():
            await self._send(message)
            self._has_reached = not in_bulk and await was_sent_in_full(transport)

    async def _while_the_caller_stays(self, work: Coroutine[Any, Any, T]) -> T:
        """If the caller leaves, the work is cancelled. That stops only what has not been signed yet."""
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task, self._gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if task.cancel():
                await asyncio.wait([task])
        if task.cancelled():
            raise ClientDisconnect
        return task.result()

    def _note(self, result: FetchResult) -> None:
        self._logged.outcome = "ok"
        self._logged.decision = None if result.decision is None else result.decision.decision
        self._logged.note_payment(result.payment if result.charged else None)


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_MULTIPART_BYTES:
            message = f"The request's body is over the limit of {MAX_MULTIPART_BYTES // 2**20} MB."
            raise ArgumentError("request_too_large", message, "Send less. Nothing was paid.")
    return bytes(body)
