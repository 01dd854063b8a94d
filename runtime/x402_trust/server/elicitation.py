"""Asking the person at the host about a payment, by elicitation.

Up to protocol 2025-11-25 the server sends a request of its own during the call. From 2026-07-28 it ends the call with
the question, and the host repeats the call with the answer.
"""

from typing import Any

import mcp_types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from x402_trust.client.internal import ServerClient
from x402_trust.owner import approvals
from x402_trust.records.approval import CHOICES, Approval, Choice
from x402_trust.sellers import fields
from x402_trust.sellers.consent import Approver, may_ask_in_the_call
from x402_trust.sellers.request import SellerRequest

ANSWERED_BY = "elicitation"
# The answer is required and has no default, since some hosts accept an empty form by themselves.
_FORM = {
    "type": "object",
    "properties": {
        "answer": {
            "type": "string",
            "enum": list(CHOICES),
            "title": "Pay?",
            "description": "always: also pay this endpoint on these terms for 30 days, without asking",
        }
    },
    "required": ["answer"],
}


class Elicitation:
    def __init__(
        self, client: ServerClient, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> None:
        self._client = client
        self._context = context
        self._params = params
        modes = capabilities.elicitation if (capabilities := context.session.client_capabilities) else None
        # Before there were modes, the bare capability meant forms.
        self._has_forms = modes is not None and (modes.form is not None or modes.url is None)
        self._repeats_calls = context.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def approver(self) -> Approver | None:
        """The way to ask during the call, if there is one."""
        can_ask = self._has_forms and not self._repeats_calls and self._context.session.can_send_request
        return self._elicit if can_ask else None

    async def question(self, approval: Approval, request: SellerRequest) -> mcp_types.InputRequiredResult | None:
        """The result that makes the host ask and repeat the call. One call asks once."""
        is_first_try = self._repeats_calls and self._params.request_state is None
        if not (self._has_forms and is_first_try and may_ask_in_the_call(approval)):
            return None
        ticket = await self._client.do(approvals.issue_ticket, approval.id)
        message = fields.with_values(approval, request).question
        form = mcp_types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
        requests: mcp_types.InputRequests = {"approval": mcp_types.ElicitRequest(params=form)}
        return mcp_types.InputRequiredResult(input_requests=requests, request_state=ticket) if ticket else None

    async def take_answer(self) -> None:
        """Record the answer that a repeated call carries."""
        if self._repeats_calls and (ticket := self._params.request_state):
            reply = (self._params.input_responses or {}).get("approval")
            await self._client.do(approvals.answer_with_ticket, ticket, _answer_in(reply), ANSWERED_BY)

    async def _elicit(self, approval: Approval) -> Choice | None:
        """The ticket stays out until the host replies. If it never does, a repeat of the call is not kept waiting."""
        if (ticket := await self._client.do(approvals.issue_ticket, approval.id)) is None:
            return None
        reply = await self._context.session.elicit_form(approval.question, _FORM, self._context.request_id)
        await self._client.do(approvals.answer_with_ticket, ticket, None, ANSWERED_BY)
        return _answer_in(reply)


def _answer_in(reply: object) -> Choice | None:
    """Some hosts decline by themselves, so only a filled form is a person's answer."""
    said = (reply.content or {}) if isinstance(reply, mcp_types.ElicitResult) and reply.action == "accept" else {}
    return next((answer for answer in CHOICES if answer == said.get("answer")), None)
