"""Signing in and out."""

import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from x402_trust.console.access import SESSION_SECONDS, Session
from x402_trust.console.routes import PageRequest, Route
from x402_trust.errors import ArgumentError


def cookie_name(http: Request) -> str:
    """A browser shares its cookies among all the ports of a host, so two consoles need two names."""
    return f"x402_console_{http.scope['server'][1]}"


async def form(request: PageRequest) -> Response:
    return request.render("sign_in.html", next=_next_page(request))


async def by_link(request: PageRequest) -> Response:
    if session := request.access.sign_in_by_link(request.http.path_params["secret"]):
        return _signed_in(request, session)
    hint = "Start `x402-trust console` again for a new one."
    raise ArgumentError("used_link", "This link has been used already, or has expired.", hint)


async def by_password(request: PageRequest) -> Response:
    if session := await request.access.sign_in(request.core, request.typed("password")):
        return _signed_in(request, session)
    raise ArgumentError("wrong_password", "That is not the password, or an operator's token.", "Try again.")


async def sign_out(request: PageRequest) -> Response:
    request.access.sign_out(request.http.cookies[cookie_name(request.http)])
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(request.http))
    return response


def _signed_in(request: PageRequest, session: Session) -> Response:
    http, response = request.http, RedirectResponse(_next_page(request), 303)
    is_secure = request.core.settings.console_url == f"https://{http.headers['host']}" or (
        http.headers.get("origin", "").startswith("https:")
    )
    response.set_cookie(cookie_name(http), session.id, SESSION_SECONDS, secure=is_secure, httponly=True)
    return response


def _next_page(request: PageRequest) -> str:
    """The page that the visitor came for. A link that names anything but a page of ours leads to the first page."""
    return path if re.fullmatch(r"(/\w[\w.-]*)+", path := request.typed("next"), re.ASCII) else "/"


ROUTES = [
    Route("GET", "/sign-in", form, None),
    Route("GET", "/sign-in/{secret}", by_link, None, form),
    Route("POST", "/sign-in", by_password, None, form),
    Route("POST", "/sign-out", sign_out),
]
