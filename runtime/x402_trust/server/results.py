"""A tool call's result before it is put into MCP's format, and the record of the call for the log."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from x402_trust.records.calls import Payment
    from x402_trust.server.fetching import Block


@dataclass
class ToolResult:
    document: dict[str, Any]
    is_error: bool = False
    payment: Payment | None = None
    # Remarks on a signed answer, such as warnings. They get their own text block, so that the answer is unchanged.
    notes: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    # This is true if the document is known to fit, or if it must not be cut however large it is.
    whole: bool = False


@dataclass
class LoggedCall:
    """One call as the log shows it. `outcome` is ok, refused, error, asking or cancelled."""

    agent: str | None
    tool: str
    outcome: str = "cancelled"
    reason: str | None = None
    host: str | None = None
    decision: str | None = None
    payment_id: int | None = None
    paid_usd: float | None = None

    def note_result(self, result: ToolResult) -> None:
        document, is_refusal = result.document, result.document.get("status") == 402 and "hint" in result.document
        self.outcome = "error" if result.is_error else "refused" if is_refusal else "ok"
        self.reason = document.get("reason") if self.outcome != "ok" else None
        decision = document.get("decision")
        decision = decision.get("decision") if isinstance(decision, dict) else decision
        self.decision = decision if decision in ("allow", "review", "deny") else None
        self.note_payment(result.payment)

    def note_payment(self, payment: Payment | None) -> None:
        if payment:
            self.payment_id = payment.id
            self.paid_usd = 0 if payment.state == "void" else float(payment.amount_usd or 0)
