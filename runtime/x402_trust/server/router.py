"""Routing HTTP requests: identifying the caller, choosing what serves each path, and refusing calls at shutdown."""

import hmac
from collections.abc import Iterable

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from x402_trust.errors import SettingsError
from x402_trust.server.app import AGENT, App
from x402_trust.server.connections import Connections
from x402_trust.server.via import Via
from x402_trust.server.via_messages import PREFIX

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OR_ELSE = ", or in X402-Token or X-Api-Key"


class Router:
    """`token` is the owner's token. Only the sandbox may run without one, and every caller is then the owner."""

    def __init__(
        self, app: App, mcp: ASGIApp, token: str | None, security: TransportSecuritySettings, connections: Connections
    ) -> None:
        self._security = TransportSecurityMiddleware(security)
        self._connections = connections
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
            await (await self._app.calls()).check_ledger()
            return JSONResponse({"status": "ok"})
        headers, is_via = dict(scope["headers"]), scope["raw_path"].startswith(PREFIX.encode())
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        given = [bearer if scheme.lower() == b"bearer" else b""]
        if is_via:
            # An SDK sends its API key in one of the last two. The first leaves them free for a key of the seller's.
            given = [headers.get(b"x402-token", b""), *given, headers.get(b"x-api-key", b"")]
        known = await self._callers(token.strip() for token in given)
        if self._token and not known:
            error = f"Send X402_TRUST_HTTP_TOKEN, or an agent's token, as a Bearer token{_OR_ELSE if is_via else ''}."
            return JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        agent = next(iter(known.values()), None)
        if is_via:
            via = Via(await self._app.calls(), self._connections, agent, known.keys())
            return await self._security.validate_request(Request(scope)) or via
        if scope["path"] == "/metrics":
            if agent:
                return JSONResponse({"error": "Only X402_TRUST_HTTP_TOKEN opens /metrics."}, 403)
            return Response(await (await self._app.calls()).metrics(), media_type=_METRICS_TYPE)
        # Name the user, so that the MCP SDK stops one caller from using a session that another has opened.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=agent or "", scopes=[]))
        scope[AGENT] = agent
        return self._mcp

    async def _callers(self, tokens: Iterable[bytes]) -> dict[bytes, str | None]:
        """Each of these tokens that is valid, with the name of its agent. The owner has no name."""
        known: dict[bytes, str | None] = {}
        for token in dict.fromkeys(filter(None, tokens)) if self._token else ():
            if hmac.compare_digest(token, str(self._token).encode()):
                known[token] = None
            elif agent := await (await self._app.calls()).agent_with(token.decode("latin-1")):
                known[token] = agent
        return known
