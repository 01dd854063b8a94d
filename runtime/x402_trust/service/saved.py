"""Serves saved answers. We do not trust the database, so an answer is verified again each time it is served.

The only shortcut is in `Decoder`, which does not check the signature of the very same cached bytes twice.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from x402_trust.errors import ArgumentError, VerificationError, X402TrustError, with_facts
from x402_trust.files import NewFile
from x402_trust.http.reply import MAX_BODY_BYTES
from x402_trust.http.strict_json import parse_object
from x402_trust.payment.body import InMemory, read_all
from x402_trust.payment.ledger import StoreError
from x402_trust.payment.order import Answer
from x402_trust.records.calls import UNSIGNED_BY_DESIGN, Payment, Result, Verification
from x402_trust.service.decoding import Decoder
from x402_trust.service.request import Request
from x402_trust.store import answers, bodies, retention, watches
from x402_trust.store.answers import SavedAnswer, Stored
from x402_trust.store.database import Database, Transaction, Work
from x402_trust.store.saving import Saver
from x402_trust.verification.envelope import UNKNOWN_KEY
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

T = TypeVar("T")


class SavedAnswers:
    def __init__(self, api_base: str, agent: str | None, database: Database, saver: Saver, decoder: Decoder) -> None:
        self.saver = saver
        self._api_base = api_base
        self._agent = agent
        self._database = database
        self._decoder = decoder

    async def listing(self, offset: int, limit: int) -> list[SavedAnswer]:
        lines = await self._database.read(answers.listing, self._database, self._api_base, self._agent, offset, limit)
        return [line.model_copy(update={"payment": seen_by(self._agent, line.payment)}) for line in lines]

    async def cached(self, request: Request, max_age: int, warnings: list[str]) -> Result[Any] | None:
        """The newest saved answer that is recent enough and verifies. Each answer that fails adds to `warnings`."""
        return await self._first_that_holds(request, warnings, answers.young, max_age)

    async def newest_verified(self, request: Request, max_age: int) -> Result[Any] | None:
        with suppress(X402TrustError):
            result = await self.cached(request, max_age, [])
            return result if result and result.verification.verified else None
        return None

    async def bought_with(self, request: Request, nonce: str | None) -> Result[Any] | None:
        return await self._first_that_holds(request, [], answers.bought_with, nonce)

    async def read(self, answer_id: int, to: NewFile | None = None) -> Result[Any]:
        """The whole answer, which then counts as read. With `to`, its bytes are written to that file."""
        stored = await self.find(answer_id)
        if to and stored.tool in LOCAL_TOOLS:
            result, body = _of_a_seller(stored, b""), stored.body
        else:
            result = await self.open(stored)
            body = InMemory(result.content)
        if to:
            async for piece in body.pieces():
                await asyncio.to_thread(to.write, piece)
            await asyncio.to_thread(to.finish)
        await self.note_reading(stored)
        return result

    async def describe(self, answer_id: int) -> tuple[Result[Any], int]:
        """The answer and its size. A seller's answer is checked, but comes without its bytes and stays unread."""
        if (stored := await self.find(answer_id)).tool not in LOCAL_TOOLS:
            return await self.read(answer_id), stored.body.size
        async for _ in stored.body.pieces():
            pass
        return _of_a_seller(stored, b""), stored.body.size

    async def find(self, answer_id: int) -> Stored:
        return self._own(
            answer_id, await self._database.read_latest(answers.load, self._database, self._api_base, answer_id)
        )

    async def note_reading(self, stored: Stored) -> None:
        """A reader has had all that `stored` holds. That does not count if more was still to come."""
        if stored.unread and stored.payment and stored.payment.id and not stored.is_arriving:
            await self.mark_read(stored.id)

    async def mark_read(self, answer_id: int) -> None:
        await self.mark(answer_id, retention.READ)

    async def mark(self, answer_id: int, unread: int) -> None:
        with suppress(StoreError):
            await self._database.write_unsynced(retention.mark, answer_id, unread)

    async def keep_unread(self, answer_id: int) -> None:
        with suppress(StoreError):
            await self._database.write_unsynced(retention.keep_unread, answer_id)

    async def delete(self, answer_id: int) -> None:
        if self._agent:
            raise ArgumentError("owner_only", "Only the wallet's owner can delete an answer.", "Unset X402_AGENT.")
        if not await self._database.write(answers.delete, self._api_base, answer_id):
            self._own(answer_id, None)
        await bodies.sweep(self._database)

    async def open(self, stored: Stored, previous: Result[Any] | None = None) -> Result[Any]:
        """`previous` spares a reader who is paging through one answer the verification of the very same bytes."""
        answer_id = stored.id
        if stored.body.size > MAX_BODY_BYTES:
            message = f"Answer {answer_id} has {stored.body.size:,} bytes, which is too large for memory."
            hint = f"Write it to a file: `to=` in Python, or `x402-trust saved {answer_id} --export FILE`."
            raise with_facts(ArgumentError("response_too_large", message, hint), saved_id=answer_id)
        content = await read_all(stored.body)
        if previous and previous.saved_id == answer_id and previous.content == content:
            return _as_saved(previous, stored)
        if stored.tool in LOCAL_TOOLS:
            return _of_a_seller(stored, content)
        if stored.tool not in OPERATIONS:
            raise ArgumentError("not_saved", f"Answer {answer_id} is of a tool that this release lacks.", "Upgrade.")
        try:
            result = await self._decoder.open(OPERATIONS[stored.tool], stored.question, content)
        except X402TrustError as error:
            raise with_facts(error, saved_id=answer_id, payment=stored.payment) from None
        return _as_saved(result, stored)

    async def keep(self, request: Request, result: Result[Any]) -> int | None:
        """Save an answer that cost nothing, if there is room."""
        answer = to_save(request, result.content, result.verification)
        return await self.saver.save_free(request.order, answer)

    async def _first_that_holds(
        self, request: Request, warnings: list[str], find: Work[[Database, str, T], dict[int, Stored | None]], by: T
    ) -> Result[Any] | None:
        """The first answer that verifies for this request. The question that was saved with an answer is ignored."""
        try:
            found = await self._database.read_latest(find, self._database, request.digest, by)
        except StoreError:
            # Without a usable database there is no cache. The payment will then be refused, with the reason.
            return None
        for answer_id, stored in found.items():
            try:
                if stored is None:
                    raise bodies.changed(answer_id)
                stored = self._own(answer_id, stored)
                content = await read_all(stored.body)
                result = await self._decoder.open(request.operation, request.question, content, is_cached=True)
                return _as_saved(result, stored)
            except X402TrustError as error:
                if error.reason == UNKNOWN_KEY:
                    raise awaiting_its_key(error, answer_id) from None
                warnings.append(passed_over(error, answer_id))
        return None

    def _own(self, answer_id: int, stored: Stored | None) -> Stored:
        """The answer as this agent may see it. Raises `ArgumentError` if it is missing or belongs to another agent."""
        shared = stored and stored.tool in OPERATIONS and OPERATIONS[stored.tool].cacheable
        if stored is None or not (shared or self._agent in (None, stored.agent)):
            raise ArgumentError(
                "not_saved",
                f"There is no saved answer {answer_id} from this service.",
                f"Omit the id to list them. Answers are kept for {retention.RETENTION_DAYS} days.",
            )
        return replace(stored, payment=seen_by(self._agent, stored.payment))


def to_save(request: Request, content: bytes, verification: Verification | None = None) -> Answer:
    """The service's answer, with what is saved together with it: the URLs that it scores, and a watch's secret."""

    def on_save(db: Transaction, answer_id: int, payment: Payment | None) -> None:
        answers.index_scores(db, request.api_base, request.scored_urls, answer_id)
        if verification:
            answers.record_verification(db, answer_id, verification)
        if (tool := request.operation.name) in watches.TOOLS:
            with suppress(VerificationError):
                watches.record(db, request.api_base, request.agent, tool, request.question, parse_object(content))

    return Answer(InMemory(content), request.question, on_save=on_save)


def seen_by(agent: str | None, payment: Payment | None) -> Payment | None:
    """Hide the details of another agent's payment. Agents share reports, whichever of them paid."""
    hidden = dict.fromkeys(("id", "transaction", "nonce", "valid_before", "agent"))
    return payment.model_copy(update=hidden) if payment and agent not in (None, payment.agent) else payment


def passed_over(error: X402TrustError, answer_id: int) -> str:
    return f"Saved answer {answer_id} was refused ({error.reason}) and not used."


def awaiting_its_key(error: X402TrustError, answer_id: int) -> X402TrustError:
    """The error for a saved answer with an unknown signing key. Buying again would only bring the same signing key."""
    earlier = f" It was paid for earlier, is saved as answer {answer_id}, and was not bought again."
    return with_facts(error, message=error.message + earlier, payment=None, saved_id=answer_id)


def _of_a_seller(stored: Stored, content: bytes) -> Result[Any]:
    """The result for a seller's answer. The goods are in `content`. `data` and `raw` hold the status and headers."""
    about = {name: stored.question.get(name) for name in ("status", "contentType")}
    # An answer that release 0.1 saved has only sealed headers, which cannot be read here.
    if headers := stored.question.get("shownHeaders"):
        about["headers"] = headers
    result: Result[Any] = Result(about, about, content, Verification(verified=False, reason=UNSIGNED_BY_DESIGN))
    if not stored.complete:
        about["complete"] = False
        result = replace(
            result, warnings=("This is only the start of the answer. It was cut off, or is still arriving.",)
        )
    return _as_saved(result, stored)


def _as_saved(result: Result[Any], stored: Stored) -> Result[Any]:
    return replace(result, payment=stored.payment, saved_id=stored.id, age_seconds=stored.age_seconds)
