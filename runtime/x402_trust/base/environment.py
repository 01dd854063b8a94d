"""Handles two usual faults in environment variables: references that nobody expanded, and misspelt names."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache

from x402_trust.base.text import plain

# The ways in which shells, Windows and MCP hosts refer to a variable: $NAME, %NAME%, ${NAME}, ${env:NAME} and
# ${NAME:-default}.
REFERENCE = re.compile(
    r"\$(?P<shell>[A-Za-z_]\w*)|%(?P<windows>[A-Za-z_]\w*)%|\$\{(?:env:)?(?P<braced>[^}]*?)(?::-(?P<default>[^}]*))?\}"
)
_CAP_WORDS = {"MAX", "CAP", "LIMIT", "BUDGET", "DAILY", "SPEND", "USD", "USDC"}
# The words that decide what a setting does, such as allow or block. Each has the synonyms that people write for it.
_SYNONYMS = {
    "ALLOWED": "ALLOW ALLOWLIST WHITELIST PERMIT PERMITTED APPROVED ACCEPTED INCLUDE ENABLED UNBLOCKED UNLOCKED",
    "TRUSTED": "TRUSTLIST",
    "BLOCKED": "BLOCK BLOCKLIST BLACKLIST DENY DENIED DENYLIST BANNED FORBIDDEN EXCLUDE REJECTED DISALLOWED UNTRUSTED",
    "MIN": "MINIMUM LOWEST FLOOR",
    "MAX": "MAXIMUM HIGHEST CEILING",
    "PUBLIC": "PUB",
    "NOT": "NO NON NEVER WITHOUT DISABLE SKIP IGNORE NOVERIFY",
}
_USUAL_WORDS = {word: usual for usual, others in _SYNONYMS.items() for word in (usual, *others.split())}
_OPPOSITES = ({"ALLOWED", "BLOCKED"}, {"TRUSTED", "BLOCKED"}, {"MIN", "MAX"}, {"PUBLIC", "PRIVATE"})


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace references to variables with their values. A reference to an unset or empty variable stays as it is."""

    def value(match: re.Match[str]) -> str:
        return environ.get(match["shell"] or match["windows"] or match["braced"]) or match["default"] or match[0]

    return REFERENCE.sub(value, text)


def warning_about(name: str, known: Collection[str]) -> str | None:
    """A warning if `name` looks like one of our settings but is not one.

    Other names get no warning, because other x402 programs have variables of their own.
    """
    if name in known:
        return None
    ignored = f"{plain(name, 60)} is not a setting and is ignored."
    if meant := _closest(name, known):
        return ignored if _is_opposite(name, meant) else f"{ignored} Did you mean {meant}?"
    # Someone who sets X402_BLOCKED_CHAINS expects it to restrict us, so we must say that it is ignored.
    words, our_words = _words(name), {word for variable in known for word in _words(variable)}
    is_rule = words & _SYNONYMS.keys() and (words - _SYNONYMS.keys()) & our_words
    return ignored if is_rule and _has_our_prefix(name) else None


def _closest(name: str, known: Collection[str]) -> str | None:
    misspelt = get_close_matches(name.upper(), known, 1, 0.9)
    if misspelt or not _has_our_prefix(name):
        return next(iter(misspelt), None)
    words = _words(name)
    by_words = {" ".join(sorted(_words(variable))): variable for variable in known}
    # A name that looks like a cap is always reported, even if it is not close to the name of any real cap.
    closest = get_close_matches(" ".join(sorted(words)), by_words, 1, 0 if words & _CAP_WORDS else 0.75)
    return by_words[closest[0]] if closest else None


def _is_opposite(name: str, meant: str) -> bool:
    """Whether the two names have opposite meanings, such as ALLOWED and BLOCKED.

    We must not suggest `meant` in that case, because the same value would do the reverse of what the user wants.
    """
    words, other_words = _words(name), _words(meant)
    pairs = ({word, other} for word in words - other_words for other in other_words)
    return "NOT" in words or any(pair in _OPPOSITES for pair in pairs)


def _has_our_prefix(name: str) -> bool:
    return name.strip().upper().startswith("X402")


def _words(name: str) -> set[str]:
    return set(map(_usual_word, set(re.findall(r"[A-Z0-9]+", name.upper())) - {"X402", "TRUST"}))


@cache
def _usual_word(word: str) -> str:
    """The synonym of this word that our settings use. A long word is recognised even if it is misspelt."""
    spelt = get_close_matches(word, _USUAL_WORDS, 1, 0.8 if len(word) > 5 else 1)
    return _USUAL_WORDS[spelt[0]] if spelt else word
