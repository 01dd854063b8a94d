"""The console as an ASGI application. Every request passes the checks here before it reaches a page."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

from starlette import routing
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from x402_trust.console.access import Access, TooManyGuesses, is_equal
from x402_trust.console.pages import controls, lists, now, purchases, sign_in, wallet
from x402_trust.console.routes import NotAllowed, PageRequest, Route
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, X402TrustError

CurrentCore = Callable[[], Awaitable[Core]]

_MAX_FORM_BYTES = 16_384
# A page loads nothing from another host, runs no script but our own file, and cannot be shown inside another page.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Console:
    def __init__(
        self, core: CurrentCore, access: Access, names: Collection[str], url: str | None, *, is_in_a_server: bool
    ) -> None:
        """`names` are the host names by which it may be reached. `url` is its address behind a proxy, if it has one."""
        self._core, self._access, self._url = core, access, url
        self._is_in_a_server = is_in_a_server
        self._names = {name.strip("[]").lower() for name in names} | ({urlsplit(url).hostname} if url else set())
        pages = [route for part in (sign_in, now, purchases, lists, controls, wallet) for route in part.ROUTES]
        self._router = routing.Router(
            [
                routing.Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
                *(
                    routing.Route(route.path, partial(self._respond, route), methods=[route.method])
                    for route in (*pages, Route("GET", "/{rest:path}", _not_found))
                ),
            ]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            await (self._refusal(scope) or self._router)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        """Another site can point its own name at this machine, or post a form here. A browser's headers show both."""
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]") not in self._names:
            return PlainTextResponse("The console does not answer to this name. Set X402_CONSOLE_URL to it.", 421)
        if headers.get("origin") not in (None, f"http://{host}", self._url):
            return PlainTextResponse("The console takes no request from another site.", 403)
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length[:20]) > _MAX_FORM_BYTES:
            return PlainTextResponse(f"A form must state its length, which may be {_MAX_FORM_BYTES:,} bytes.", 413)
        return None

    async def _respond(self, route: Route, http: Request) -> Response:
        try:
            request = PageRequest(http, self._access, await self._core(), self._is_in_a_server)
        except X402TrustError as error:
            return PlainTextResponse(str(error), 503)
        try:
            return await self._page(route, request)
        except X402TrustError as error:
            return request.render("problem.html", _status(error, route), problem=error)
        except Exception as error:
            # The text of an unexpected error could hold a secret, so only its type and its place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            print(f"x402-trust console: internal error {type(error).__name__}\n{place}", file=sys.stderr, flush=True)
            problem = X402TrustError("internal_error", "The console failed unexpectedly.", "Please report it.")
            return request.render("problem.html", 500, problem=problem)

    async def _page(self, route: Route, request: PageRequest) -> Response:
        http, is_form = request.http, route.method == "POST"
        sent = await http.body() if is_form else http.scope["query_string"]
        request.fields = dict(parse_qsl(sent.decode(errors="replace"), keep_blank_values=True))
        session = await self._access.session(request.core, http.cookies.get(sign_in.cookie_name(http), ""))
        if route.right is None:
            return await _handle(route, request)
        if session is None:
            back = "" if http.url.path == "/" else f"?next={quote(http.url.path)}"
            return RedirectResponse("/sign-in?ended=1" if is_form else f"/sign-in{back}", 303)
        request.session, request.core = session, request.core.operated_by(f"{session.name} at the console")
        if is_form and not is_equal(request.typed("form_secret"), session.form_secret):
            raise NotAllowed("stale_form", "This form is out of date.", "Nothing changed. Open its page again.")
        request.require(route.right)
        if not is_form:
            return await _handle(route, request)
        # A double click posts a form twice, and the browser shows only the second reply. So both get the first one's.
        if (form := (http.url.path, sent)) not in session.unseen_replies:
            session.unseen_replies[form] = asyncio.create_task(_handle(route, request))
        # A change that has begun is finished, even if the browser goes away.
        return await asyncio.shield(session.unseen_replies[form])


async def _handle(route: Route, request: PageRequest) -> Response:
    try:
        return await route.handler(request)
    except X402TrustError as error:
        if route.form_page is None or isinstance(error, NotAllowed):
            raise
        request.error = error
        response = await route.form_page(request)
        if isinstance(error, TooManyGuesses):
            response.status_code, response.headers["Retry-After"] = 429, str(error.retry_after)
        return response


async def _not_found(_request: PageRequest) -> Response:
    raise ArgumentError("not_found", "There is no such page.", "Choose one from the menu.")


def _status(error: X402TrustError, route: Route) -> int:
    if isinstance(error, ArgumentError):
        return 404 if route.method == "GET" else 400
    return 403 if isinstance(error, NotAllowed) else 503
