"""A question to a person about a payment, and what they chose."""

from typing import Literal, get_args

from pydantic import Field

from x402_trust.base.chains import name_of
from x402_trust.base.money import dollars
from x402_trust.base.text import plain
from x402_trust.records.calls import Record, Usd

Choice = Literal["once", "always", "no"]
CHOICES: tuple[Choice, ...] = get_args(Choice)
# The method and the network of an approval that covers all of them.
ANY = "*"


class Approval(Record):
    """A payment that needs a person's approval. `reasons` maps each reason's code to its message.

    `endpoint` has no query, and is a template if the seller has one. With `payee_varies`, the approval covers any payee
    of this endpoint. Times are epoch milliseconds.

    The choice `once` covers one request, and `query_fields` and `body_fields` name that request's fields. Their values
    are never stored, so `query` and `body_start` are set only when a person is asked during the call.

    With `by_usage`, `amount` is a maximum, and the seller charges for what is used.

    `purpose` is why the agent wants this, in its own words. Nothing has checked them, so show them as the agent's.

    With `overrules_gate`, nobody was asked: the owner gave this approval with `allow`. It covers every agent, and its
    `method` and `network` are `*`.
    """

    id: str
    status: Literal["pending", "once", "always", "rejected"]
    endpoint: str
    method: str
    pay_to: str
    amount: int
    amount_usd: Usd
    network: str
    reasons: dict[str, str]
    agent: str | None
    answered_by: str | None
    created_at: int
    expires_at: int
    payee_varies: bool = False
    overrules_gate: bool = False
    by_usage: bool = Field(default=False, exclude_if=lambda by_usage: not by_usage)
    purpose: str | None = None
    query_fields: list[str] = Field(default_factory=list)
    body_fields: list[str] = Field(default_factory=list)
    query: str | None = Field(default=None, exclude=True, repr=False)
    body_start: str | None = Field(default=None, exclude=True, repr=False)

    @property
    def question(self) -> str:
        """The question for a person to read. It shows the seller's URL, and no other text that the seller wrote."""
        lines = [
            f"Pay {'up to ' * self.by_usage}{dollars(self.amount)} in USDC on {name_of(self.network)}?",
            *(["The seller charges by usage, and may take all of this maximum."] if self.by_usage else []),
            f"Endpoint: {self.method} {plain(self.endpoint, 300)}",
            *_part("Query", self.query, self.query_fields),
            *_part("Body", self.body_start, self.body_fields),
            f"Payee: {self.pay_to}" + (", or any other that this seller names" if self.payee_varies else ""),
            *([f"Agent: {self.agent}"] if self.agent else []),
            *(f"Why we ask: {plain(message, 300)}" for message in self.reasons.values()),
            *([f'The agent says (its own words, not checked): "{plain(self.purpose)}"'] if self.purpose else []),
        ]
        return "\n".join(lines)


def _part(name: str, start: str | None, fields: list[str]) -> list[str]:
    if start:
        return [f"{name}: {plain(start)}"]
    return [f"{name} fields: {plain(', '.join(fields), 300)}"] if fields else []
