"""Makes other people's text safe to show."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Any, TypeVar, cast

from x402_trust.base import solana

T = TypeVar("T")

_SPACING = frozenset("\t\n\r\v\f\x85\u2028\u2029")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn"})
# Fillers and variation selectors are invisible, although Unicode classifies them as letters and marks.
_HIDDEN = frozenset(
    map(chr, (0x34F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)))
)
# Matches where a formula could start. That includes the place after each semicolon, because some spreadsheets start a
# new cell there.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_HARMLESS = re.compile(r"\w[\w.:/-]*", re.ASCII)


def plain(text: str, limit: int | None = None) -> str:
    """The text as one line, without control or invisible characters, and cut to `limit` characters."""
    if limit is not None and len(text) > limit:
        text = text[: max(limit - 3, 0)] + "..."
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        " " if character in _SPACING else character
        for character in text
        if character in _SPACING
        or (character not in _HIDDEN and unicodedata.category(character) not in _HIDDEN_CATEGORIES)
    )


def escape_formulas(text: str) -> str:
    """Make text safe for a spreadsheet, by putting `'` before anything that it would run as a formula."""
    return text if _HARMLESS.fullmatch(text) else _FORMULA.sub(r"\1'", plain(text))


def without(value: T, secrets: Collection[str], mask: str = "***") -> T:
    """Replace each secret with `mask`, in a string or in all the string values of a JSON document."""
    hidden: Any = value
    if isinstance(value, dict):
        hidden = {name: without(member, secrets, mask) for name, member in value.items()}
    elif isinstance(value, list):
        hidden = [without(item, secrets, mask) for item in value]
    elif isinstance(value, str):
        # The longest secrets go first. Masking a short secret inside a longer one would leave the rest of it visible.
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            hidden = hidden.replace(secret, mask)
    return cast(T, hidden)


def valid_unicode(document: T) -> T:
    """Replace each lone surrogate in a JSON document with a question mark, as it cannot be printed or stored."""
    return cast(T, json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace")))


def keys_in(text: str) -> list[str]:
    """Everything in the text that looks like a wallet key.

    A user may paste a wallet key in the place of an argument, and an error message must not repeat it.
    """
    return re.findall(r"(?<![0-9a-fA-F])[0-9a-fA-F]{64}(?![0-9a-fA-F])", text) + solana.KEY.findall(text)
