"""Routing HTTP requests: identifying the caller, serving /healthz and /metrics, and refusing calls at shutdown."""

import hmac

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from x402_trust.errors import SettingsError
from x402_trust.server.app import AGENT, App

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Router:
    """`token` is the owner's token. Only the sandbox may run without one, and every caller is then the owner."""

    def __init__(self, app: App, mcp: ASGIApp, token: str | None) -> None:
        self._app = app
        self._mcp = mcp
        self._token = token
        self.stopping = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            respond = await self._route(scope) if scope["type"] == "http" else self._mcp
        except SettingsError as error:
            # The error's own message can name the database's address, which an unauthenticated caller must not see.
            cause = "The ledger's database is down or slow." if error.reason == "ledger_unavailable" else "Not set up."
            respond = JSONResponse({"error": cause, "reason": error.reason}, 503, {"Retry-After": "1"})
        await respond(scope, receive, send)

    async def _route(self, scope: Scope) -> ASGIApp:
        if self.stopping:
            return JSONResponse({"error": "This server is stopping."}, 503, {"Connection": "close"})
        if scope["path"] == "/healthz":
            await (await self._app.calls()).gauges()
            return JSONResponse({"status": "ok"})
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        given = given.strip() if scheme.lower() == b"bearer" else b""
        is_owner = not self._token or hmac.compare_digest(given, self._token.encode())
        agent = None if is_owner or not given else await (await self._app.calls()).agent_with(given.decode("latin-1"))
        if not (is_owner or agent):
            error = "Send X402_TRUST_HTTP_TOKEN, or an agent's token, as a Bearer token."
            return JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        if scope["path"] == "/metrics":
            if not is_owner:
                return JSONResponse({"error": "Only X402_TRUST_HTTP_TOKEN opens /metrics."}, 403)
            return Response(await (await self._app.calls()).metrics(), media_type=_METRICS_TYPE)
        # Name the user, so that the MCP SDK stops one caller from using a session that another has opened.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=agent or "", scopes=[]))
        scope[AGENT] = agent
        return self._mcp
