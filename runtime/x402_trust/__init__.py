"""A client for x402-trust.com: check an x402 endpoint before paying it.

The public interface is the names in `__all__`, in `x402_trust.guard` and in `x402_trust.testing`. Every other module is
private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from x402_trust.errors import (
    ArgumentError,
    PaymentRequiredError,
    PaymentUnknownError,
    ServiceError,
    SettingsError,
    VerificationError,
    X402TrustError,
)
from x402_trust.version import __version__

# These names are imported when they are first used, so that the MCP server and `--version` start quickly.
_LAZY = {
    "x402_trust.settings": ["Settings"],
    "x402_trust.client.asynchronous": ["AsyncClient"],
    "x402_trust.client.blocking": ["Client"],
    "x402_trust.records.decision": ["Decision", "OtherOffer", "SellerTerms"],
    "x402_trust.gate.rules": ["GatePolicy"],
    "x402_trust.records.reasons": ["Reason", "ReasonCode"],
    "x402_trust.owner.spend": ["CapLevel", "Caps", "OtherWallet", "Spend", "WalletSpend"],
    "x402_trust.methods.evm.wallet": ["Signer"],
    "x402_trust.planner.scores": ["ScoreRow", "Scores"],
    "x402_trust.records.calls": ["Obstacle", "Payment", "Plan", "Quote", "Result", "Step", "Unscored", "Verification"],
    "x402_trust.records.declared": ["DeclaredInput", "InputField"],
    "x402_trust.records.fetch": ["FetchResult", "Job"],
    "x402_trust.client.job_budgets": ["AsyncJobBudget", "JobBudget"],
    "x402_trust.client.owner": ["Owner"],
    "x402_trust.records.owner": [
        "AgentRecord",
        "AuditEntry",
        "BookTotals",
        "ClaimRecord",
        "JobRecord",
        "Operator",
        "OtherTransfer",
        "Reconciliation",
        "SellerRecord",
        "StoredCaps",
        "WithdrawalRecord",
    ],
    "x402_trust.client.streams": ["AsyncStream", "Stream"],
    "x402_trust.records.approval": ["Approval"],
    "x402_trust.store.answers": ["SavedAnswer"],
    "x402_trust.store.watches": ["WatchRecord"],
    "x402_trust.verification.offline": ["verify", "verify_webhook"],
}

if TYPE_CHECKING:
    from x402_trust import models
    from x402_trust.client.asynchronous import AsyncClient
    from x402_trust.client.blocking import Client
    from x402_trust.client.job_budgets import AsyncJobBudget, JobBudget
    from x402_trust.client.owner import Owner
    from x402_trust.client.streams import AsyncStream, Stream
    from x402_trust.gate.rules import GatePolicy
    from x402_trust.methods.evm.wallet import Signer
    from x402_trust.owner.spend import CapLevel, Caps, OtherWallet, Spend, WalletSpend
    from x402_trust.planner.scores import ScoreRow, Scores
    from x402_trust.records.approval import Approval
    from x402_trust.records.calls import Obstacle, Payment, Plan, Quote, Result, Step, Unscored, Verification
    from x402_trust.records.decision import Decision, OtherOffer, SellerTerms
    from x402_trust.records.declared import DeclaredInput, InputField
    from x402_trust.records.fetch import FetchResult, Job
    from x402_trust.records.owner import (
        AgentRecord,
        AuditEntry,
        BookTotals,
        ClaimRecord,
        JobRecord,
        Operator,
        OtherTransfer,
        Reconciliation,
        SellerRecord,
        StoredCaps,
        WithdrawalRecord,
    )
    from x402_trust.records.reasons import Reason, ReasonCode
    from x402_trust.settings import Settings
    from x402_trust.store.answers import SavedAnswer
    from x402_trust.store.watches import WatchRecord
    from x402_trust.verification.offline import verify, verify_webhook
else:

    def __getattr__(name: str) -> object:
        if name == "models":
            return import_module("x402_trust.models")
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AgentRecord",
    "Approval",
    "ArgumentError",
    "AsyncClient",
    "AsyncJobBudget",
    "AsyncStream",
    "AuditEntry",
    "BookTotals",
    "CapLevel",
    "Caps",
    "ClaimRecord",
    "Client",
    "Decision",
    "DeclaredInput",
    "FetchResult",
    "GatePolicy",
    "InputField",
    "Job",
    "JobBudget",
    "JobRecord",
    "Obstacle",
    "Operator",
    "OtherOffer",
    "OtherTransfer",
    "OtherWallet",
    "Owner",
    "Payment",
    "PaymentRequiredError",
    "PaymentUnknownError",
    "Plan",
    "Quote",
    "Reason",
    "ReasonCode",
    "Reconciliation",
    "Result",
    "SavedAnswer",
    "ScoreRow",
    "Scores",
    "SellerRecord",
    "SellerTerms",
    "ServiceError",
    "Settings",
    "SettingsError",
    "Signer",
    "Spend",
    "Step",
    "StoredCaps",
    "Stream",
    "Unscored",
    "Verification",
    "VerificationError",
    "WalletSpend",
    "WatchRecord",
    "WithdrawalRecord",
    "X402TrustError",
    "__version__",
    "models",
    "verify",
    "verify_webhook",
]
