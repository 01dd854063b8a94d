"""Every exchange with the service, kept until the end of the run: a secret may be learnt after it first appears."""

import json
import re
import time
from dataclasses import dataclass
from functools import cached_property

from tests.live.fields import shape_of
from tests.live.redaction import MASK, Redactor
from x402_trust import VerificationError
from x402_trust.http.reply import BrokenExchange, Reply
from x402_trust.http.strict_json import parse_object
from x402_trust.payment.wire import decode_header
from x402_trust.service.request import Request

_X402_HEADERS = ("payment-required", "payment-response", "x-payment-response")


@dataclass
class Capture:
    request: Request
    # The headers that were added to the request's own: the payment, if there was one.
    added: dict
    reply: Reply | None = None
    seconds: float = 0
    # The body as it may be saved, but for secrets that are learnt later.
    body: dict | str = ""

    @cached_property
    def document(self):
        try:
            return self.reply and parse_object(self.reply.body)
        except VerificationError:
            return None


class Captures:
    def __init__(self, settings):
        self.redactor = Redactor(settings)
        self.exchanges = []
        self.documents = {}

    async def attach(self, core):
        """Listen in on the client's connection to the service. Its calls to the RPC do not pass there."""
        send = core.service.connection.send

        async def recorded(request, headers=None):
            self.exchanges.append(capture := Capture(request, dict(headers or {})))
            self.redactor.add(*capture.added.values())
            started = time.monotonic()
            try:
                capture.reply = await send(request, headers)
            except BrokenExchange as broken:
                capture.reply = broken.head
                raise
            finally:
                capture.seconds = round(time.monotonic() - started, 3)
            capture.body = self._body(capture)
            return capture.reply

        core.service.connection.send = recorded

    def _body(self, capture):
        operation, reply, document = capture.request.operation, capture.reply, capture.document
        if operation.signed or not (reply.ok or (capture.added and document is None)):
            return reply.body.decode(errors="replace") if document is None else document
        if document is None:
            return f"{len(reply.body)} bytes that are no JSON object, left out as they may hold a secret."
        return self.redactor.capability(document, shape_of(operation.model))

    def save(self, directory, report):
        files = {"report.txt": report}
        for number, capture in enumerate(self.exchanges, 1):
            stem, body = f"{number:02}-{capture.request.operation.name}", self.redactor.json(capture.body)
            files[f"{stem}.json"] = _json(self.redactor.json(_head(capture)))
            if body:
                files |= {f"{stem}.body.json": _json(body)} if isinstance(body, dict) else {f"{stem}.body.txt": body}
        for path, text in self.documents.items():
            files["site" + re.sub(r"[^\w.-]", "-", path)[-200:]] = self.redactor.text(text)
        for name, text in files.items():
            (directory / name).write_text(text, "utf-8")


def _head(capture):
    request, reply = capture.request, capture.reply
    return {
        "request": {
            "method": request.route.method,
            "url": request.url,
            "headers": dict.fromkeys([*request.headers, *capture.added], MASK),
            "body": request.body and json.loads(request.body),
        },
        "seconds": capture.seconds,
        "status": reply and reply.status,
        # Decoded, so that they can be read and their secrets found.
        "headers": reply
        and {name: (name in _X402_HEADERS and decode_header(text)) or text for name, text in reply.headers.items()},
    }


def _json(value):
    return json.dumps(value, indent=2) + "\n"
