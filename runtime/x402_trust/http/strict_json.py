"""Parses JSON strictly, so that we read exactly the data that the service signed.

The service signs in JavaScript, where every number is a double. We refuse anything that two parsers could read
differently, such as a duplicate name in an object, NaN, or half a surrogate pair.
"""

import json
import math
import re
from itertools import accumulate
from typing import Any, NoReturn

from x402_trust.errors import VerificationError

# Real answers are nested six levels deep.
MAX_DEPTH = 64
# A limit on bytes is not enough to limit memory, because the three bytes `{},` become a dict and then a model. For
# comparison, a batch of 500 real reports has about 55,000 values.
MAX_VALUES = 250_000

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]")

# This table maps an opening bracket to 1, a closing bracket to -1 and a comma to 0, so a running sum gives the depth.
_STEPS = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]},"'))


def parse_object(content: bytes | str, *, lone_surrogates: bool = False) -> dict[str, Any]:
    """Parse a JSON object, or raise `VerificationError`.

    `lone_surrogates` allows half a surrogate pair, which JavaScript leaves behind when it cuts a text inside an emoji.
    """
    _check_size(content.encode(errors="replace") if isinstance(content, str) else content)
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
    if not lone_surrogates and ("\\u" in text or text is content) and _SURROGATE.search(text):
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


def _check_size(content: bytes) -> None:
    """Check the depth and the number of values first, as parsing could overflow the C stack or use up the memory."""
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    # Removing the strings takes memory for each string, so we first count the quotes. A value and its name have at most
    # four.
    crowded = marks.count(b'"') > 4 * MAX_VALUES
    steps = re.sub(rb'"[^"]*"?', b"", (marks[:MAX_VALUES] if crowded else marks).replace(b'""', b""))
    if max(accumulate(memoryview(steps)[: 2 * MAX_VALUES].cast("b")), default=0) > MAX_DEPTH:
        raise _ambiguous(f"has nesting more than {MAX_DEPTH} levels deep")
    # Each value follows an opening bracket or a comma.
    if crowded or len(steps) - steps.count(b"\xff") > MAX_VALUES:
        raise _ambiguous(f"holds more than {MAX_VALUES:,} values")


def _ambiguous(fault: str) -> VerificationError:
    return VerificationError("malformed_json", f"The answer {fault}.", "It cannot be verified; do not rely on it.")


def _not_json(message: str) -> VerificationError:
    return VerificationError(
        "not_json", message, "Try again later; if it persists, check X402_TRUST_API_BASE and any proxy."
    )
