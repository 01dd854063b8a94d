"""How a page is declared, and what its function is given."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from x402_trust.console import rendering
from x402_trust.console.access import Access, Session
from x402_trust.core import Core
from x402_trust.errors import X402TrustError
from x402_trust.owner import operators
from x402_trust.owner.operators import Right


class NotAllowed(X402TrustError):
    """The role of whoever is signed in lacks the right."""


@dataclass
class PageRequest:
    http: Request
    access: Access
    # It acts as the owner, and the audit records its changes under the name of whoever is signed in.
    core: Core
    # Whether this process is an MCP server, and so also pays.
    is_in_a_server: bool
    session: Session | None = None
    # The fields of the form that was posted, or of the query.
    fields: Mapping[str, str] = field(default_factory=dict)
    # Why the form that was posted has changed nothing.
    error: X402TrustError | None = None

    def typed(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def may(self, right: Right) -> bool:
        return self.session is not None and operators.may(self.session.role, right)

    def require(self, right: Right) -> None:
        if not self.may(right):
            raise NotAllowed("not_allowed", "Your role may not do this.", "Nothing changed. Ask the wallet's owner.")

    def render(self, template: str, /, status: int = 200, **values: Any) -> Response:
        notices, new_token = [], None
        if self.session:
            self.session.unseen_replies.clear()
        # The page that refreshes itself must not use up what another tab is about to show.
        if self.session and "x-refresh" not in self.http.headers:
            notices, new_token = self.session.notices, self.session.new_token
            self.session.notices, self.session.new_token = [], None
        page = rendering.render(template, request=self, notices=notices, new_token=new_token, **values)
        return HTMLResponse(page, 400 if self.error and status == 200 else status)

    def done(self, path: str, *notices: str) -> Response:
        """Send the browser on to a page that says what was done. Reloading that page does not post the form again."""
        if self.session:
            self.session.notices += notices
        return RedirectResponse(path, 303)


Handler = Callable[[PageRequest], Awaitable[Response]]


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    handler: Handler
    # The right that it needs. None means that it is open to someone who is not signed in.
    right: Right | None = "view"
    # For a form: the page that is shown again, with the error and with what was typed, if the form is refused.
    form_page: Handler | None = None


def download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
