"""The wallet's budget and the agents, with the forms that edit them."""

from typing import Any

from starlette.responses import Response

from x402_trust.base import parsers
from x402_trust.caps.cap import AgentRules, Periods
from x402_trust.console.routes import PageRequest, Route
from x402_trust.errors import read_argument
from x402_trust.owner import agents, approvals, budgets, freeze

_GRACE_SECONDS = 3600


async def overview(request: PageRequest) -> Response:
    core = request.core
    return request.render(
        "controls.html",
        budget=await budgets.get(core),
        agents=await agents.listing(core),
        standing=[each for each in await approvals.listing(core) if each.status in ("once", "always")],
    )


async def set_budget(request: PageRequest) -> Response:
    await budgets.change(request.core, _changes(request))
    return request.done("/agents", "The wallet's caps are saved.")


async def new_agent(request: PageRequest) -> Response:
    return request.render("agent.html", agent=None)


async def add(request: PageRequest) -> Response:
    name, rules = read_argument("The name", parsers.agent, request.typed("name")), _changes(request)
    caps = Periods(*(rules.pop(period, None) for period in Periods._fields))
    return _with_token(request, name, (await agents.add(request.core, name, AgentRules(caps, **rules))).token)


async def one(request: PageRequest) -> Response:
    return request.render("agent.html", agent=await agents.get(request.core, _name(request)))


async def change(request: PageRequest) -> Response:
    await agents.change(request.core, _name(request), _changes(request))
    return request.done("/agents", f"The rules of {_name(request)} are saved. It keeps its token.")


async def rotate(request: PageRequest) -> Response:
    grace = 0 if request.typed("at_once") else _GRACE_SECONDS
    token = await agents.rotate(request.core, _name(request), grace)
    return _with_token(
        request, _name(request), token, f"The old token {'works for one more hour' if grace else 'no longer works'}."
    )


async def remove(request: PageRequest) -> Response:
    await agents.remove(request.core, _name(request))
    return request.done("/agents", f"Removed {_name(request)}. Its payments stay in the ledger.")


async def stop(request: PageRequest) -> Response:
    await freeze.freeze(request.core, _name(request))
    return request.done("/agents", f"The agent {_name(request)} is frozen, and pays nothing.")


async def resume(request: PageRequest) -> Response:
    await freeze.unfreeze(request.core, _name(request))
    return request.done("/agents", f"The agent {_name(request)} is no longer frozen.")


def _name(request: PageRequest) -> str:
    return read_argument("The name", parsers.agent, request.http.path_params["name"])


def _changes(request: PageRequest) -> dict[str, Any]:
    """The rules whose fields the person has changed. An empty field removes its rule.

    Each field has a hidden twin with the value that the page showed. So an old page does not undo a newer change.
    """
    fields: dict[str, tuple[str, Any, object]] = {
        **{period: (f"The {period} cap", parsers.units, None) for period in Periods._fields},
        "sellers": ("The sellers", parsers.sellers, ()),
        "expires_at": ("The expiry", parsers.expiry, None),
    }
    return {
        name: read_argument(label, parse, request.typed(name)) if request.typed(name) else removed
        for name, (label, parse, removed) in fields.items()
        if request.typed(name) != request.typed(f"shown_{name}")
    }


def _with_token(request: PageRequest, name: str, token: str, *notices: str) -> Response:
    assert request.session is not None
    request.session.new_token = token
    return request.done("/agents", f"The agent {name} has a new token.", *notices)


ROUTES = [
    Route("GET", "/agents", overview),
    Route("POST", "/budget", set_budget, "manage", overview),
    Route("GET", "/new-agent", new_agent, "manage"),
    Route("POST", "/new-agent", add, "manage", new_agent),
    Route("GET", "/agents/{name}", one, "manage"),
    Route("POST", "/agents/{name}", change, "manage", one),
    Route("POST", "/agents/{name}/rotate", rotate, "manage"),
    Route("POST", "/agents/{name}/remove", remove, "manage"),
    Route("POST", "/agents/{name}/freeze", stop, "freeze"),
    Route("POST", "/agents/{name}/unfreeze", resume, "manage"),
]
