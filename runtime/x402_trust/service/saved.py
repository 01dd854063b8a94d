"""Saved answers as results. The file is not trusted: an answer is verified again each time that it is served."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from x402_trust.base.records import UNSIGNED_BY_DESIGN, Payment, Result, Verification
from x402_trust.errors import ArgumentError, X402TrustError
from x402_trust.payment.ledger import StoreError
from x402_trust.service.decoding import Decoder
from x402_trust.service.request import Request
from x402_trust.store import answers
from x402_trust.store.answers import SavedAnswer, Stored
from x402_trust.store.database import Database, Transaction, Work
from x402_trust.verification.envelope import UNKNOWN_KEY
from x402_trust_api.operations import LOCAL_TOOLS, OPERATIONS

T = TypeVar("T")


class SavedAnswers:
    def __init__(self, api_base: str, agent: str | None, database: Database, decoder: Decoder) -> None:
        self._api_base = api_base
        self._agent = agent
        self._database = database
        self._decoder = decoder

    async def listing(self, offset: int, limit: int) -> list[SavedAnswer]:
        lines = await self._database.read(answers.listing, self._api_base, self._agent, offset, limit)
        return [line.model_copy(update={"payment": seen_by(self._agent, line.payment)}) for line in lines]

    async def cached(self, request: Request, max_age: int, warnings: list[str]) -> Result[Any] | None:
        """The newest young answer that holds. Those passed over are added to `warnings`."""
        return await self._first_that_holds(request, warnings, answers.young, max_age)

    async def newest_verified(self, request: Request, max_age: int) -> Result[Any] | None:
        with suppress(X402TrustError):
            result = await self.cached(request, max_age, [])
            return result if result and result.verification.verified else None
        return None

    async def bought_with(self, request: Request, nonce: str | None) -> Result[Any] | None:
        return await self._first_that_holds(request, [], answers.bought_with, nonce)

    async def open(self, answer_id: int, previous: Result[Any] | None = None) -> Result[Any]:
        """`previous` spares a reader who is paging through one answer the verification of the very same bytes."""
        stored = self._own(answer_id, await self._database.glance(answers.load, self._api_base, answer_id))
        if previous and previous.saved_id == answer_id and previous.content == stored.body:
            return _as_saved(previous, stored)
        if stored.tool in LOCAL_TOOLS:
            return _as_saved(_of_a_seller(stored), stored)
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

        def save(db: Transaction) -> int:
            answer_id = answers.save(db, self._api_base, request.order, request.answer(result.content), None)
            answers.record_verification(db, answer_id, result.verification)
            return answer_id

        try:
            return await self._database.write(save)
        except StoreError:
            return None

    async def _first_that_holds(
        self, request: Request, warnings: list[str], find: Work[[str, T], dict[int, Stored | None]], by: T
    ) -> Result[Any] | None:
        """Each is checked against the question in hand, and not against the one that the file records."""
        try:
            found = await self._database.glance(find, request.key, by)
        except StoreError:
            # Without a usable file there is no cache. A payment will be refused, with the quote and the reason.
            return None
        for answer_id, stored in found.items():
            try:
                if stored is None:
                    raise answers.changed(answer_id)
                stored = self._own(answer_id, stored)
                return _as_saved(await self._decoder.open(request.operation, request.question, stored.body), stored)
            except X402TrustError as error:
                if error.reason == UNKNOWN_KEY:
                    raise awaiting_its_key(error, answer_id) from None
                warnings.append(passed_over(error, answer_id))
        return None

    def _own(self, answer_id: int, stored: Stored | None) -> Stored:
        """The answer as this agent may see it, if it may."""
        shared = stored and stored.tool in OPERATIONS and OPERATIONS[stored.tool].cacheable
        if stored is None or not (shared or self._agent in (None, stored.agent)):
            raise ArgumentError(
                "not_saved",
                f"There is no saved answer {answer_id} from this service.",
                f"Omit the id to list them. Answers are kept for {answers.RETENTION_DAYS} days.",
            )
        return replace(stored, payment=seen_by(self._agent, stored.payment))


def seen_by(agent: str | None, payment: Payment | None) -> Payment | None:
    """Agents share reports. Of another's payment for one, an agent learns only that it was made."""
    hidden = dict.fromkeys(("id", "transaction", "nonce", "valid_before", "agent"))
    return payment.model_copy(update=hidden) if payment and agent not in (None, payment.agent) else payment


def passed_over(error: X402TrustError, answer_id: int) -> str:
    return f"Saved answer {answer_id} was refused ({error.reason}) and not used."


def awaiting_its_key(error: X402TrustError, answer_id: int) -> X402TrustError:
    """The answer may be genuine, and a second purchase would be signed by the same key."""
    error.payment, error.saved_id = None, answer_id
    error.message += f" It was paid for earlier, is saved as answer {answer_id}, and was not bought again."
    return error


def _of_a_seller(stored: Stored) -> Result[Any]:
    """A seller's answer is its bytes. `data` and `raw` hold only its status, its type and any headers to show."""
    about = {name: stored.question.get(name) for name in ("status", "contentType")}
    # An answer that release 0.1 saved has only sealed headers, which cannot be read here.
    if headers := stored.question.get("shownHeaders"):
        about["headers"] = headers
    return Result(about, about, stored.body, Verification(verified=False, reason=UNSIGNED_BY_DESIGN))


def _as_saved(result: Result[Any], stored: Stored) -> Result[Any]:
    return replace(result, payment=stored.payment, saved_id=stored.id, age_seconds=stored.age_seconds)
