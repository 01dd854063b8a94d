"""The tokens of agents and operators."""

import hashlib
import secrets


def new(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """A token has 256 random bits and cannot be guessed, so it needs no slow password hash."""
    return hashlib.sha256(token.encode()).hexdigest()
