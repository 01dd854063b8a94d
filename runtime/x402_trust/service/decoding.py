"""Turns the bytes of an answer into a verified result. New answers and saved answers go through the same checks."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from x402_trust.errors import ServiceError, VerificationError, with_facts
from x402_trust.http.strict_json import parse_object
from x402_trust.records.calls import UNSIGNED_BY_DESIGN, Result, Verification
from x402_trust.service.salvage import build_model
from x402_trust.verification.envelope import UNKNOWN_KEY, check_signature, drop_unsigned_fields, key_id
from x402_trust.verification.keys import KeyRing
from x402_trust.verification.subject import check_subject
from x402_trust_api import models
from x402_trust_api.operations import Operation

# Decoding a larger answer takes more than a few milliseconds, so it runs in a thread and not on the event loop.
_INLINE_BYTES = 32 * 1024
_MAX_REMEMBERED = 1000

T = TypeVar("T")


class Decoder:
    def __init__(self, keys: KeyRing, *, warn_only: bool, sandbox: bool) -> None:
        self._keys = keys
        self._warn_only = warn_only
        self.sandbox = sandbox
        # Large answers are decoded one at a time. Threads share the interpreter, so a second thread would be no faster
        # and would only slow down the event loop.
        self._worker = asyncio.Lock()
        # By the SHA-256 of a saved answer's bytes. The key ring never drops a signing key, so these stay true.
        self._proven: dict[bytes, Verification] = {}

    def check_ready(self) -> None:
        """Raise if a setting would prevent an answer from being verified. Call this before a purchase."""
        self._keys.check_source()

    async def open(
        self, operation: Operation, question: Mapping[str, Any], content: bytes, *, is_cached: bool = False
    ) -> Result[Any]:
        """A cached answer is opened again and again, so the signature of the very same bytes is checked only once."""
        try:
            document = await self._compute(content, lambda: parse_object(content))
        except VerificationError as error:
            if error.reason == "not_json":
                raise ServiceError(error.reason, error.message, error.hint) from None
            raise
        keys = await self._keys.including(key_id(document))
        prove = partial(self._prove_once, content, keys) if is_cached else partial(check_signature, keys=keys)
        return await self._compute(content, lambda: self._judge(operation, question, content, document, prove))

    def _prove_once(self, content: bytes, keys: Mapping[str, bytes], document: dict[str, Any]) -> Verification:
        digest = hashlib.sha256(content).digest()
        if (verification := self._proven.get(digest)) is None:
            if len(self._proven) >= _MAX_REMEMBERED:
                self._proven.clear()
            verification = self._proven[digest] = check_signature(document, keys)
        return verification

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
        prove: Callable[[dict[str, Any]], Verification],
    ) -> Result[Any]:
        warnings = []
        try:
            if operation.signed or document.get("signature") is not None:
                verification = prove(document)
                if drop_unsigned_fields(document):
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
    """Whether the answer failed verification, and was handed over only because X402_TRUST_VERIFY is `warn`."""
    return not verification.verified and verification.reason != UNSIGNED_BY_DESIGN
