"""Other people's text, made safe to show."""

import unicodedata

_SPACING = frozenset("\t\n\r\v\f\x85\u2028\u2029")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn"})
# Fillers and variation selectors draw nothing, although Unicode files them under letters and marks.
_HIDDEN = frozenset(
    map(chr, (0x34F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)))
)


def plain(text: str, limit: int | None = None) -> str:
    """One line without control or invisible characters, cut to `limit`."""
    if limit is not None and len(text) > limit:
        text = text[: max(limit - 3, 0)] + "..."
    return "".join(
        " " if character in _SPACING else character
        for character in text
        if character in _SPACING
        or (character not in _HIDDEN and unicodedata.category(character) not in _HIDDEN_CATEGORIES)
    )
