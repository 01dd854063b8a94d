"""Replies that ask for payment in a way that we cannot meet. The caller is told what is asked for. No I/O."""

import re
from collections.abc import Sequence
from typing import Any

from x402_trust.base.money import dollars
from x402_trust.base.text import plain, without
from x402_trust.errors import ServiceError
from x402_trust.http.reply import MAX_QUOTE_BYTES, Reply
from x402_trust.http.status import remark
from x402_trust.payment.wire import decode_header

_SCHEMES = {"payment": "the Machine Payments Protocol (MPP)", "l402": "Lightning (L402)", "lsat": "Lightning (L402)"}
_MAX_QUOTED = 300


def without_a_quote(reply: Reply, role: str, secrets: Sequence[str]) -> ServiceError:
    """The error for a 402 that has no x402 quote. `role` is `seller` or `service`."""
    message = f"The {role} asks for payment (HTTP 402) and has no readable quote of up to {MAX_QUOTE_BYTES // 1024} kB."
    hint = "Nothing was signed. Check the address."
    if said := remark(reply, secrets) or _plain_words(reply, secrets):
        hint = f"Nothing was signed. The {role} may want an account or credits, which this client cannot buy."
    if challenge := without(reply.headers.get("www-authenticate", ""), secrets).strip():
        scheme = challenge.split()[0]
        message += (
            f" It asks for {_SCHEMES.get(scheme.lower(), 'another scheme')}: WWW-Authenticate is {plain(scheme, 40)!r}"
        )
        method = re.search(r'\bmethod="?([\w.-]{1,40})', challenge, re.ASCII)
        message += f", with the method {method[1]!r}." if method else "."
        hint = "Nothing was signed. This client pays only by x402, so repeating the call will not help."
    return ServiceError("invalid_quote", message + said, hint, status=402)


def of_an_mcp_tool(reply: Reply) -> str | None:
    """A warning if this reply is an MCP tool's quote. Such a quote comes with HTTP 200, like a free answer."""
    if len(reply.body) > 4 * MAX_QUOTE_BYTES or b"accepts" not in reply.body or b"jsonrpc" not in reply.body:
        return None
    text = reply.body.decode(errors="replace")
    # The message is the whole body, or one event of a stream.
    for line in (text, *re.findall(r"^data:(.*)", text, re.MULTILINE)):
        message = decode_header(line.strip()) or {}
        if "jsonrpc" in message and (quote := _quote_in(message)):
            return (
                f"This is not the answer: it is an MCP tool's x402 quote{_price(quote)}. "
                "This client does not pay inside MCP messages, and nothing was paid."
            )
    return None


def _plain_words(reply: Reply, secrets: Sequence[str]) -> str:
    words = without(reply.body.decode(errors="replace"), secrets).strip()
    return "" if words[:1] in ("", "<", "{") else f' It said: "{plain(words, _MAX_QUOTED)}".'


def _quote_in(part: Any, *, inside_text: bool = False) -> dict[str, Any] | None:
    """Sellers put it into the result, the result's text, its `_meta` or an error's data. Text in text is not read."""
    if isinstance(part, str) and part.startswith("{") and not inside_text:
        return _quote_in(decode_header(part), inside_text=True)
    if isinstance(part, dict) and "x402Version" in part and isinstance(part.get("accepts"), list):
        return part
    members = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return next(filter(None, (_quote_in(member, inside_text=inside_text) for member in members)), None)


def _price(quote: dict[str, Any]) -> str:
    offer = next((offer for offer in quote["accepts"] if isinstance(offer, dict)), {})
    amount = str(offer.get("amount", offer.get("maxAmountRequired")))
    return f", for {amount} units ({dollars(int(amount))} if in USDC)" if re.fullmatch(r"[0-9]{1,15}", amount) else ""
