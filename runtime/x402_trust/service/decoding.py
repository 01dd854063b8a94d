"""The way from an answer's bytes to a result. Fresh answers and saved ones take the same way."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from x402_trust.errors import ServiceError, VerificationError, with_facts
from x402_trust.http.strict_json import parse_object
from x402_trust.records.calls import UNSIGNED_BY_DESIGN, Result, Verification
from x402_trust.service.salvage import build_model
from x402_trust.verification.envelope import UNKNOWN_KEY, check_signature, drop_stowaways, key_id
from x402_trust.verification.keys import KeyRing
from x402_trust.verification.subject import check_subject
from x402_trust_api import models
from x402_trust_api.operations import Operation

# Above this size the work takes more than a few milliseconds, and leaves the event loop.
_INLINE_BYTES = 32 * 1024

T = TypeVar("T")


class Decoder:
    def __init__(self, keys: KeyRing, *, warn_only: bool, sandbox: bool) -> None:
        self._keys = keys
        self._warn_only = warn_only
        self.sandbox = sandbox
        # Threads share one interpreter: a second large answer at once would only starve the event loop.
        self._worker = asyncio.Lock()

    def check_ready(self) -> None:
        """Before a purchase: raise if a setting would keep its answer from being verified."""
        self._keys.check_source()

    async def open(self, operation: Operation, question: Mapping[str, Any], content: bytes) -> Result[Any]:
        try:
            document = await self._compute(content, lambda: parse_object(content))
        except VerificationError as error:
            if error.reason == "not_json":
                raise ServiceError(error.reason, error.message, error.hint) from None
            raise
        keys = await self._keys.including(key_id(document))
        return await self._compute(content, lambda: self._judge(operation, question, content, document, keys))

    async def _compute(self, content: bytes, work: Callable[[], T]) -> T:
        if len(content) <= _INLINE_BYTES:
            return work()
        async with self._worker:
            return await asyncio.to_thread(work)

    def _judge(
        self,
        operation: Operation,
        question: Mapping[str, Any],
        content: bytes,
        document: dict[str, Any],
        keys: Mapping[str, bytes],
    ) -> Result[Any]:
        warnings = []
        try:
            if operation.signed or document.get("signature") is not None:
                verification = check_signature(document, keys)
                if drop_stowaways(document):
                    warnings.append("Fields that no signature covers were dropped from the signature block.")
            else:
                verification = Verification(verified=False, reason=UNSIGNED_BY_DESIGN)
            warnings += check_subject(operation, question, document)
        except VerificationError as found:
            trouble = self._keys.trouble if found.reason == UNKNOWN_KEY else None
            error = with_facts(found, message=f"{found.message} {trouble}") if trouble else found
            if not self._warn_only:
                raise error from None
            verification = Verification(verified=False, reason=error.reason)
            warnings.append(f"UNVERIFIED: {error.message} It is handed over only because X402_TRUST_VERIFY is warn.")

        version = document.get("schemaVersion")
        if operation.schema_major and version and str(version).partition(".")[0] != str(operation.schema_major):
            warnings.append(f"This client was made for version {operation.schema_major} of this schema, not this one.")
        data, departures = build_model(getattr(models, operation.model), document)
        return Result(data, document, content, verification, warnings=(*warnings, *departures), sandbox=self.sandbox)


def failed(verification: Verification) -> bool:
    """Whether an answer is in hand only because verification is set to warn."""
    return not verification.verified and verification.reason != UNSIGNED_BY_DESIGN
