"""Takes a seller's answer from a purchase or from the store to an MCP result, within a bounded amount of memory."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import mcp_types

from x402_trust.base.content_type import media_type
from x402_trust.base.threads import DaemonThreads
from x402_trust.client.internal import ServerClient
from x402_trust.client.shapes import Json, fetch_json, saved_goods_json
from x402_trust.errors import ArgumentError
from x402_trust.files import NewFile
from x402_trust.http.reply import MAX_BODY_BYTES, PIECE_BYTES
from x402_trust.records.calls import Result
from x402_trust.records.fetch import FetchResult, text_of
from x402_trust.sellers.fetch import Fetch
from x402_trust.sellers.incoming import Incoming
from x402_trust.server.fetching import Block, BodyPresenter, as_resource, is_all_there
from x402_trust.server.files import Files
from x402_trust.server.results import ToolResult
from x402_trust.store import retention
from x402_trust.store.answers import Stored

T = TypeVar("T")

# A text this short is put into a result in less time than it takes to hand the work to a thread.
_SHORT_TEXT_BYTES = 8 * 1024


class Delivery:
    """`files` is None if the MCP host may be on another machine."""

    def __init__(self, limit: int, files: Files | None) -> None:
        self._files = files
        self._bodies = BodyPresenter(limit, files)
        self.header_limit = self._bodies.header_limit
        # One large body is in memory at a time, and the others wait on disk. Two would slow every other call.
        self._turn = asyncio.Lock()
        # The C library keeps freed memory for the thread that used it. So all large bodies go through the same thread.
        self._thread = DaemonThreads(1)

    async def of_a_purchase(self, client: ServerClient, call: Fetch) -> ToolResult:
        incoming = (await client.open(call)).result()
        blocks: list[Block] = []
        try:
            size = await incoming.arrived() or 0
            if file := await self._file_for(incoming, size):
                with file:
                    result = await incoming.write_to(file)
                document = fetch_json(result, self.header_limit)
            else:
                async with self._memory_for(size):
                    result = await incoming.whole()
                    document, blocks = await self._attach(client, call, result)
        finally:
            await incoming.close()
        if result.payment and result.saved_id and not is_all_there(document):
            await client.saved_answers.mark(result.saved_id, retention.UNTIL_READ_TO_ITS_END)
        await self._count_files(client, document)
        payment = result.payment if result.charged else None
        return ToolResult(document, payment=payment, blocks=blocks, whole=not result.quote)

    async def of_a_saved_answer(self, client: ServerClient, stored: Stored, offset: int) -> ToolResult:
        saved = client.saved_answers
        blocks: list[Block] = []
        if self._files and MAX_BODY_BYTES < stored.body.size <= self._files.max_bytes:
            kind = media_type(stored.question.get("contentType"))
            with await asyncio.to_thread(self._files.new, stored.body.size, kind) as file:
                head = saved_goods_json(await saved.read(stored.id, file), self.header_limit)
            document = head | {"bytes": stored.body.size, "file": str(file.path)}
        else:
            async with self._memory_for(size := stored.body.size):
                document, blocks = await self._off_the_loop(
                    size, partial(self._bodies.from_saved, await saved.open(stored), offset)
                )
            if is_all_there(document):
                await saved.note_reading(stored)
        await self._count_files(client, document)
        return ToolResult(document, blocks=blocks, whole=True)

    async def as_resource(self, client: ServerClient, stored: Stored, uri: str) -> mcp_types.BlobResourceContents:
        async with self._memory_for(stored.body.size):
            saved: Result[Any] = await client.saved_answers.read(stored.id)
            return await self._off_the_loop(stored.body.size, partial(as_resource, uri, saved))

    async def _attach(self, client: ServerClient, call: Fetch, result: FetchResult) -> tuple[Json, list[Block]]:
        head = fetch_json(result, self.header_limit)
        if result.quote:
            return head, []
        content, content_type = result.content, result.headers.get("content-type")
        is_free = result.payment is None or not (result.saved_id or result.charged)
        if is_free and await self._off_the_loop(len(content), partial(self._bodies.needs_saving, head, result)):
            head |= {"savedId": saved_id} if (saved_id := await client.keep_fetched(call, result)) else {}
        if len(content) <= _SHORT_TEXT_BYTES and text_of(content, content_type) is not None:
            return self._bodies.attach(head, content, content_type)
        return await self._off_the_loop(len(content), partial(self._bodies.attach, head, content, content_type))

    async def _file_for(self, incoming: Incoming, size: int) -> NewFile | None:
        """A file for an answer that is too large for memory. Without one, the error says where the answer is saved."""
        if self._files and MAX_BODY_BYTES < size <= self._files.max_bytes:
            kind = media_type(incoming.result.headers.get("content-type"))
            with suppress(ArgumentError):
                return await asyncio.to_thread(self._files.new, size, kind)
        return None

    async def _count_files(self, client: ServerClient, document: Json) -> None:
        if self._files and "file" in document:
            await client.saved_answers.saver.make_room(self._files.size)

    def _memory_for(self, size: int) -> AbstractAsyncContextManager[object]:
        return self._turn if size > PIECE_BYTES else nullcontext()

    async def _off_the_loop(self, size: int, work: Callable[[], T]) -> T:
        return await (self._thread.run(work) if size > PIECE_BYTES else asyncio.to_thread(work))
