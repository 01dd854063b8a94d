"""The sandbox's trust service. It serves the routes of the generated table, takes payments and signs its answers."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from nacl.signing import SigningKey

from x402_trust.base.clock import now_ms
from x402_trust.payment.wire import encode_header
from x402_trust.sandbox.catalogue import SITE, Json
from x402_trust.sandbox.chain import Rejected, Token
from x402_trust.sandbox.lookups import ANSWERS
from x402_trust.sandbox.market import Market
from x402_trust.sandbox.watches import SandboxWatches
from x402_trust.verification.canonical import signed_bytes
from x402_trust.verification.envelope import SUITE, to_base64url
from x402_trust_api.operations import OPERATIONS, Operation, Route

KEY_ID = "sandbox-throwaway"
PAY_TO = "0x5a4db0c5a4db0c5a4db0c5a4db0c5a4db0c5a4db"
RPC_PATH = "/rpc"
SOLANA_RPC_PATH = "/rpc/solana"
FACILITATOR_PATH = "/facilitator"
FACILITATOR_URL = SITE + FACILITATOR_PATH


@dataclass
class Response:
    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


class SandboxService:
    def __init__(self) -> None:
        self.token = Token()
        self.market = Market(self.token)
        self.watches = watches = SandboxWatches()
        self._key = SigningKey.generate()
        self.keys = {KEY_ID: bytes(self._key.verify_key)}
        verbs = (watches.create, watches.events, watches.edit, watches.cancel, watches.renew)
        self._answers = ANSWERS | {f"x402_watch_{verb.__name__}": verb for verb in verbs}
        self._answers["x402_trust_score"] = lambda body, now: self.market.report(body["resource"], now)

    def handle(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        """`target` is the path with its query, and the names of `headers` are in lower case."""
        parts = urlsplit(target)
        if parts.path == SOLANA_RPC_PATH:
            return Response(200, self.market.solana.rpc(json.loads(body)))
        if parts.path == RPC_PATH:
            return Response(200, self.token.rpc(json.loads(body)))
        if parts.path == f"{FACILITATOR_PATH}/settle":
            return Response(200, self.token.facilitate(json.loads(body)))
        for operation in OPERATIONS.values():
            for route in operation.routes:
                pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(route.path))
                if (
                    route.method == method
                    and operation.name in self._answers
                    and (match := re.fullmatch(pattern, parts.path))
                ):
                    in_path = {name: unquote(value) for name, value in match.groupdict().items()}
                    arguments = {**dict(parse_qsl(parts.query)), **json.loads(body or "{}"), **in_path}
                    return self._serve(operation, route, arguments | {"tier": route.capacity}, headers)
        return Response(404, {"error": "The sandbox has no such route."})

    def quote(self, route: Route) -> Json:
        offers = [self.token.offer(PAY_TO, route.price)]
        return {"x402Version": 2, "resource": {"url": SITE + route.path}, "accepts": offers}

    def sign(self, document: Json) -> Json:
        message = signed_bytes(document)
        value = to_base64url(self._key.sign(message).signature)
        signature = {**SUITE, "keyId": KEY_ID, "digest": hashlib.sha256(message).hexdigest(), "value": value}
        return {**document, "signature": signature}

    def answer(self, operation: Operation, arguments: Json) -> Json:
        return {**self._answers[operation.name](arguments, now_ms()), "sandbox": True}

    def _serve(self, operation: Operation, route: Route, arguments: Json, headers: Mapping[str, str]) -> Response:
        needs_secret = any(parameter.location == "bearer" for parameter in operation.parameters)
        if needs_secret and headers.get("authorization") != f"Bearer {self.watches.secret_of(arguments['id'])}":
            return Response(401, {"error": "The secret does not open this watch."})
        if "delivery" in arguments and (not route.price or "payment-signature" in headers):
            arguments.setdefault("id", self.watches.new_id())
            if not self.watches.reaches_receivers(arguments):
                return Response(400, {"error": "A delivery URL failed the connection test.", "notCharged": True})
        receipt = {}
        if route.price:
            quote = self.quote(route)
            try:
                receipt = {
                    "PAYMENT-RESPONSE": encode_header(self.token.collect(headers.get("payment-signature"), quote))
                }
            except Rejected as reason:
                quote["error"] = str(reason)
                return Response(402, quote, {"PAYMENT-REQUIRED": encode_header(quote)})
        try:
            answer = self.answer(operation, arguments)
        except (KeyError, ValueError):
            return Response(400, {"error": "An argument is missing or malformed."})
        return Response(200, self.sign(answer) if operation.signed else answer, receipt)
