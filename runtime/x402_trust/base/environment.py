"""Environment variables as hosts really pass them: with references left unexpanded, and under misspelt names."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

# The spellings of shells, of Windows and of MCP hosts: $NAME, %NAME%, ${NAME}, ${env:NAME} and ${NAME:-default}.
REFERENCE = re.compile(
    r"\$(?P<shell>[A-Za-z_]\w*)|%(?P<windows>[A-Za-z_]\w*)%|\$\{(?:env:)?(?P<braced>[^}]*?)(?::-(?P<default>[^}]*))?\}"
)
_CAP_WORDS = {"MAX", "CAP", "LIMIT", "BUDGET", "DAILY", "SPEND", "USD", "USDC"}


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace references to variables by their values. One to an unset or empty variable is left as it is."""

    def value(match: re.Match[str]) -> str:
        return environ.get(match["shell"] or match["windows"] or match["braced"]) or match["default"] or match[0]

    return REFERENCE.sub(value, text)


def near_miss(name: str, known: Collection[str]) -> str | None:
    """The known variable that `name` was probably meant to be. Other x402 programs have variables of their own."""
    if name in known:
        return None
    if misspelt := get_close_matches(name.upper(), known, 1, 0.9):
        return misspelt[0]
    if not name.strip().upper().startswith("X402"):
        return None
    words = _words(name)
    by_words = {" ".join(_words(variable)): variable for variable in known}
    # Whatever looks like a cap is reported, however far it is from the name of one.
    closest = get_close_matches(" ".join(words), by_words, 1, 0 if _CAP_WORDS.intersection(words) else 0.75)
    return by_words[closest[0]] if closest else None


def _words(name: str) -> list[str]:
    return sorted(set(re.findall(r"[A-Z0-9]+", name.upper())) - {"X402", "TRUST"})
