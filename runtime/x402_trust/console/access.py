"""Who is signed in. Sessions are kept in memory, so a restart or a new password ends them all."""

import asyncio
import hmac
import math
import secrets
import time
from collections import deque
from dataclasses import dataclass, field

from starlette.responses import Response

from x402_trust.core import Core
from x402_trust.errors import X402TrustError
from x402_trust.owner import operators

SESSION_SECONDS = 12 * 3600
_LINK_SECONDS = 15 * 60
_MAX_SESSIONS = 1000
# Guesses are counted for all visitors together. On loopback, and behind a proxy, they all have the same address.
_MAX_GUESSES = 5
_GUESSES_SECONDS = 60


class TooManyGuesses(X402TrustError):
    retry_after = _GUESSES_SECONDS


@dataclass
class Session:
    name: str
    role: str
    # An operator's token. It is looked up on every request, so that removing the operator ends the session.
    token: str | None = field(default=None, repr=False)
    id: str = field(default_factory=secrets.token_urlsafe, repr=False)
    # Every form carries this. Another site cannot read it, and so cannot post a form.
    form_secret: str = field(default_factory=secrets.token_urlsafe, repr=False)
    expires_at: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)
    # What the next page says about the form that was just posted. `new_token` is an agent's, and is shown once.
    notices: list[str] = field(default_factory=list)
    new_token: str | None = field(default=None, repr=False)
    # The replies to the forms that were posted since a page was last shown, by each form's path and body.
    unseen_replies: dict[tuple[str, bytes], asyncio.Task[Response]] = field(default_factory=dict, repr=False)


class Access:
    def __init__(self, password: str | None) -> None:
        self._password = password
        self._sessions: dict[str, Session] = {}
        self._links: dict[str, float] = {}
        self._wrong_guesses: deque[float] = deque(maxlen=_MAX_GUESSES)

    @property
    def has_password(self) -> bool:
        return self._password is not None

    def new_link_secret(self) -> str:
        self._links[secret := secrets.token_urlsafe()] = time.time() + _LINK_SECONDS
        return secret

    def sign_in_by_link(self, secret: str) -> Session | None:
        return self._opened(_of_the_owner()) if self._links.pop(secret, 0) > time.time() else None

    async def sign_in(self, core: Core, secret: str) -> Session | None:
        """`secret` is the owner's password or an operator's token. A token cannot be guessed, so it has no limit."""
        if operator := await operators.with_token(core, secret.strip()):
            return self._opened(Session(operator.name, operator.role, secret.strip()))
        return self._opened(_of_the_owner()) if self.is_the_password(secret) else None

    def is_the_password(self, guess: str) -> bool:
        """Raises `TooManyGuesses`, even for the right password, after five wrong ones within a minute."""
        now = time.time()
        if len(self._wrong_guesses) == _MAX_GUESSES and (wait := self._wrong_guesses[0] + _GUESSES_SECONDS - now) > 0:
            hint = f"Try again in {math.ceil(wait)} seconds."
            raise TooManyGuesses("too_many_guesses", "There have been too many wrong passwords.", hint)
        if self._password is not None and is_equal(guess.strip(), self._password):
            return True
        self._wrong_guesses.append(now)
        return False

    async def session(self, core: Core, session_id: str) -> Session | None:
        found = self._sessions.get(session_id)
        if (
            found
            and found.expires_at > time.time()
            and (not found.token or await operators.with_token(core, found.token))
        ):
            return found
        self.sign_out(session_id)
        return None

    def sign_out(self, session_id: str) -> None:
        self._sessions.pop(session_id, None)

    def _opened(self, session: Session) -> Session:
        if len(self._sessions) >= _MAX_SESSIONS:
            self.sign_out(next(iter(self._sessions)))
        self._sessions[session.id] = session
        return session


def is_equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogatepass"), secret.encode(errors="surrogatepass"))


def _of_the_owner() -> Session:
    return Session(operators.OWNER, operators.OWNER)
