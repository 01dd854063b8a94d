"""JSON as the signer saw it.

The service signs in JavaScript, where every number is a double. Whatever two parsers could read differently
(duplicate keys, NaN, half a surrogate pair) is refused, so the data handed over is exactly the data that was signed.
"""

import json
import math
import re
from itertools import accumulate
from typing import Any, NoReturn

from x402_trust.errors import VerificationError

# Real answers nest six deep.
MAX_DEPTH = 64

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]")

# As signed bytes, an opening bracket is 1 and a closing one is -1.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[{]}"'))


def parse_object(content: bytes | str) -> dict[str, Any]:
    if _depth(content.encode(errors="replace") if isinstance(content, str) else content) > MAX_DEPTH:
        raise _ambiguous(f"has nesting more than {MAX_DEPTH} levels deep")
    try:
        text = content if isinstance(content, str) else content.decode("utf-8-sig")
        document = json.loads(
            text, object_pairs_hook=_object, parse_int=_integer, parse_float=_double, parse_constant=_constant
        )
    except ValueError:
        start = content[:100].lstrip()[:1]
        what = "an HTML page" if start in ("<", b"<") else "cut off or garbled" if start else "empty"
        raise _not_json(f"The answer is not JSON: it is {what}.") from None
    if not isinstance(document, dict):
        raise _not_json("The answer is not a JSON object.")
    if ("\\u" in text or text is content) and _SURROGATE.search(text):
        try:
            json.dumps(document, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise _ambiguous("holds a lone surrogate, which is not valid Unicode") from None
    return document


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise _ambiguous("holds a duplicate key")
    return members


def _integer(digits: str) -> int | float:
    if len(digits) < 16:
        return int(digits)
    number = _double(digits)
    return int(number) if abs(number) < 2**53 else number


def _double(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise _ambiguous("holds a number too large for a double")
    return number


def _constant(name: str) -> NoReturn:
    raise _ambiguous(f"holds {name}, which JSON does not allow")


def _depth(content: bytes) -> int:
    """Counted before parsing: eth-account lifts the recursion limit, and the parser would overflow the C stack."""
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NEITHER_BRACKET_NOR_QUOTE)
    outside_strings = re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b""))
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0)


def _ambiguous(fault: str) -> VerificationError:
    return VerificationError("malformed_json", f"The answer {fault}.", "It cannot be verified; do not rely on it.")


def _not_json(message: str) -> VerificationError:
    return VerificationError(
        "not_json", message, "Try again later; if it persists, check X402_TRUST_API_BASE and any proxy."
    )
