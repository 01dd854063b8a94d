"""The first page, the freeze, and the page of one question."""

from typing import Any

from starlette.responses import Response

from x402_trust.base import parsers
from x402_trust.console.routes import PageRequest, Route
from x402_trust.errors import read_argument
from x402_trust.owner import approvals, freeze, history, operators, purchases, spend
from x402_trust.records.approval import CHOICES

_DAYS_IN_THE_CHART = 30
_ANSWERED = {
    "once": "Approved once. Tell the agent to try again within an hour.",
    "always": "Allowed for 30 days. Tell the agent to try again.",
    "no": "Rejected. Nothing will be paid on it.",
}


async def overview(request: PageRequest) -> Response:
    core, settings = request.core, request.core.settings
    account = await spend.account(core)
    return request.render(
        "now.html",
        spend=account,
        # If the ledger has a wallet, the key file may only have been moved, and other programs may still be paying.
        has_no_wallet_yet=settings._is_a_bundle_without_a_wallet
        or (settings._awaits_a_key_file and not account.wallets),
        days=await history.by_day(core, _DAYS_IN_THE_CHART),
        questions=[each for each in await approvals.listing(core) if each.status == "pending"],
    )


async def stop(request: PageRequest) -> Response:
    frozen = await freeze.freeze(request.core)
    signed = len(frozen.outstanding)
    late = [f"Payments that were signed before, and that a seller can still redeem: {signed}."] if signed else []
    others = [
        f"This freeze does not stop the wallet {each}, which also uses this ledger." for each in frozen.not_covered
    ]
    return request.done("/", *late, *others)


async def resume(request: PageRequest) -> Response:
    await freeze.unfreeze(request.core)
    return request.done("/", "Payments are allowed again.")


async def question(request: PageRequest) -> Response:
    approval = await approvals.get(request.core, request.http.path_params["id"])
    return request.render(
        "question.html",
        approval=approval,
        report=await purchases.report_behind(request.core, approval.id),
        may_answer=request.may(operators.right_to_answer(approval)),
    )


async def answer(request: PageRequest) -> Response:
    choice: Any = read_argument("The answer", parsers.one_of(*CHOICES), request.typed("choice"))
    approval = await approvals.get(request.core, request.http.path_params["id"])
    request.require(operators.right_to_answer(approval))
    await approvals.answer(request.core, approval.id, choice, "console")
    return request.done("/", _ANSWERED[choice])


ROUTES = [
    Route("GET", "/", overview),
    Route("POST", "/freeze", stop, "freeze"),
    Route("POST", "/unfreeze", resume, "manage"),
    Route("GET", "/questions/{id}", question),
    Route("POST", "/questions/{id}", answer, "answer"),
]
