"""Asking the MCP host's user whether to pay, with a form. MCP calls this elicitation.

Up to protocol version 2025-11-25, the server sends the host a request during the call. From version 2026-07-28, the
server ends the call with the question, and the host repeats the call with the answer.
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
        # Older protocol versions have no elicitation modes. A host that names no mode supports forms.
        self._has_forms = modes is not None and (modes.form is not None or modes.url is None)
        self._repeats_calls = context.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def approver(self) -> Approver | None:
        """The function that asks during the call, or None if this host cannot be asked that way."""
        can_ask = self._has_forms and not self._repeats_calls and self._context.session.can_send_request
        return self._elicit if can_ask else None

    async def question(self, approval: Approval, request: SellerRequest) -> mcp_types.InputRequiredResult | None:
        """Return the result that makes the host ask its user and repeat the call. A repeated call never asks again."""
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
        """Ask with a form, and wait for the reply.

        The ticket is used up only when the host replies. If the host never replies, a repeat of the call gets no new
        ticket, and so does not wait for a form again.
        """
        if (ticket := await self._client.do(approvals.issue_ticket, approval.id)) is None:
            return None
        reply = await self._context.session.elicit_form(approval.question, _FORM, self._context.request_id)
        await self._client.do(approvals.answer_with_ticket, ticket, None, ANSWERED_BY)
        return _answer_in(reply)


def _answer_in(reply: object) -> Choice | None:
    """Some hosts decline a form without showing it, so only a form that was filled in counts as a person's answer."""
    said = (reply.content or {}) if isinstance(reply, mcp_types.ElicitResult) and reply.action == "accept" else {}
    return next((answer for answer in CHOICES if answer == said.get("answer")), None)
