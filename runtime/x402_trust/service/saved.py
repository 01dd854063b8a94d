"""Saved answers as results. The file is not trusted: an answer is verified again each time that it is served."""

from collections.abc import Callable
from dataclasses import replace
from sqlite3 import Connection
from typing import Any, TypeVar

from x402_trust.base.records import Result
from x402_trust.errors import ArgumentError, X402TrustError
from x402_trust.payment.ledger import StoreError
from x402_trust.service.decoding import Decoder
from x402_trust.service.request import Request
from x402_trust.store import answers
from x402_trust.store.answers import Stored
from x402_trust.store.database import Database
from x402_trust.verification.envelope import UNKNOWN_KEY
from x402_trust_api.operations import OPERATIONS

T = TypeVar("T")


class SavedAnswers:
    def __init__(self, api_base: str, database: Database, decoder: Decoder) -> None:
        self._api_base = api_base
        self._database = database
        self._decoder = decoder

    async def cached(self, request: Request, max_age: int, warnings: list[str]) -> Result[Any] | None:
        """The newest young answer that holds. Those passed over are added to `warnings`."""
        return await self._first_that_holds(request, warnings, answers.young, max_age)

    async def bought_with(self, request: Request, nonce: str | None) -> Result[Any] | None:
        return await self._first_that_holds(request, [], answers.bought_with, nonce)

    async def open(self, answer_id: int, previous: Result[Any] | None = None) -> Result[Any]:
        """`previous` spares a reader who is paging through one answer the verification of the very same bytes."""
        stored = await self._load(answer_id)
        if previous and previous.saved_id == answer_id and previous.content == stored.body:
            return _as_saved(previous, stored)
        if stored.tool not in OPERATIONS:
            raise ArgumentError("not_saved", f"Answer {answer_id} is of a tool that this release lacks.", "Upgrade.")
        try:
            result = await self._decoder.open(OPERATIONS[stored.tool], stored.question, stored.body)
        except X402TrustError as error:
            error.saved_id, error.payment = answer_id, stored.payment
            raise
        return _as_saved(result, stored)

    async def keep(self, request: Request, result: Result[Any]) -> int | None:
        """Save an answer that cost nothing, if there is room."""

        def save(db: Connection) -> int:
            answer_id = answers.save(db, self._api_base, request.order, request.answer(result.content), None)
            answers.record_verification(db, answer_id, result.verification)
            return answer_id

        try:
            return await self._database.write(save)
        except StoreError:
            return None

    async def _first_that_holds(
        self, request: Request, warnings: list[str], find: Callable[[Connection, str, T], list[int]], by: T
    ) -> Result[Any] | None:
        """Each is checked against the question in hand, and not against the one that the file records."""
        try:
            answer_ids = await self._database.read(find, request.key, by)
        except StoreError:
            # Without a usable file there is no cache. A payment will be refused, with the quote and the reason.
            return None
        for answer_id in answer_ids:
            try:
                stored = await self._load(answer_id)
                return _as_saved(await self._decoder.open(request.operation, request.question, stored.body), stored)
            except X402TrustError as error:
                if error.reason == UNKNOWN_KEY:
                    raise awaiting_its_key(error, answer_id) from None
                warnings.append(passed_over(error, answer_id))
        return None

    async def _load(self, answer_id: int) -> Stored:
        stored = await self._database.read(answers.load, self._api_base, answer_id)
        if stored is None:
            raise ArgumentError(
                "not_saved",
                f"There is no saved answer {answer_id} from this service.",
                f"Omit the id to list them. Answers are kept for {answers.RETENTION_DAYS} days.",
            )
        return stored


def passed_over(error: X402TrustError, answer_id: int) -> str:
    return f"Saved answer {answer_id} was refused ({error.reason}) and not used."


def awaiting_its_key(error: X402TrustError, answer_id: int) -> X402TrustError:
    """The answer may be genuine, and a second purchase would be signed by the same key."""
    error.payment, error.saved_id = None, answer_id
    error.message += f" It was paid for earlier, is saved as answer {answer_id}, and was not bought again."
    return error


def _as_saved(result: Result[Any], stored: Stored) -> Result[Any]:
    return replace(result, payment=stored.payment, saved_id=stored.id, age_seconds=stored.age_seconds)
