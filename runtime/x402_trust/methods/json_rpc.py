"""One JSON-RPC call to a blockchain's node."""

import json
from collections.abc import Sequence
from typing import Any

from x402_trust.errors import X402TrustError
from x402_trust.http.strict_json import parse_object
from x402_trust.http.transport import Transport
from x402_trust.payment.method import RpcError

# The caps do not depend on the node, so a payment does not wait long for it.
RPC_SECONDS = 3.0
_MAX_REPLY_BYTES = 2 * 1024 * 1024


class RpcBusy(RpcError):
    """The node says that we ask too often."""


async def call(transport: Transport, url: str, method: str, params: Sequence[object], seconds: float) -> Any:
    """Return the call's result. Raises `RpcError` if the node fails or is too slow."""
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    try:
        reply = await transport.send("POST", url, body=body, seconds=seconds, max_bytes=_MAX_REPLY_BYTES)
        if not reply.ok:
            raise (RpcBusy if reply.status == 429 else RpcError)(f"answered HTTP {reply.status}")
        answer = parse_object(reply.body)
    except X402TrustError as error:
        raise RpcError(f"gave no answer ({error.reason})") from None
    if answer.get("error") is not None:
        raise RpcError("answered with an error")
    return answer.get("result")
