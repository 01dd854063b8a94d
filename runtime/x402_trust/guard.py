"""The gate in front of the official `x402` SDK. It needs the extra `x402`.

The SDK's hook before signing sees the chosen offer, but only the URL that the seller claims. Its HTTP client's
hook sees the real URL. A context variable carries that from the one to the other, so each task and thread has its
own, and it holds only for the very 402 that it came with.
"""

import threading
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, overload
from weakref import WeakKeyDictionary, WeakSet

from x402 import x402Client, x402ClientSync
from x402.http import x402HTTPClient, x402HTTPClientSync
from x402.schemas import PaymentAbortedError
from x402.schemas.hooks import AbortResult, PaymentCreationContext, PaymentRequiredContext

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.blocking import Client
from x402_trust.errors import SettingsError, X402TrustError
from x402_trust.gate.rules import GatePolicy
from x402_trust.records.decision import Decision

__all__ = ["decision_of", "guard"]


class _RefusedError(PaymentAbortedError):
    """The SDK's own error for an aborted payment, with the decision that an `AbortResult` cannot carry."""

    decision: Decision


@dataclass(frozen=True)
class _Challenge:
    """A 402, with the client and the policy of the guard that it came through."""

    received: PaymentRequiredContext
    trust: AsyncClient | Client
    policy: GatePolicy | None


_challenge: ContextVar[_Challenge | None] = ContextVar("x402_trust_challenge", default=None)

# A payer may be guarded anew for every request. It still gets one hook, so that one payment buys one report.
_hooked: WeakSet[x402Client | x402ClientSync] = WeakSet()
_default_trust: WeakKeyDictionary[x402Client | x402ClientSync, Client] = WeakKeyDictionary()
_hooking = threading.Lock()


@overload
def guard(
    payer: x402Client, trust: AsyncClient | Client | None = None, *, policy: GatePolicy | None = None
) -> x402HTTPClient: ...
@overload
def guard(
    payer: x402ClientSync, trust: Client | None = None, *, policy: GatePolicy | None = None
) -> x402HTTPClientSync: ...
def guard(
    payer: x402Client | x402ClientSync, trust: AsyncClient | Client | None = None, *, policy: GatePolicy | None = None
) -> x402HTTPClient | x402HTTPClientSync:
    """Have `payer` sign only what the gate allows. Use the returned client wherever `payer` was used.

    `trust` buys the reports; by default it is configured by the environment. From now on `payer` refuses to pay
    outside the returned client, as the real URL is not known there.
    """
    if not isinstance(payer, x402Client if isinstance(trust, AsyncClient) else x402Client | x402ClientSync):
        raise SettingsError(
            "invalid_settings",
            "This client cannot be guarded.",
            "Pass an x402Client, or an x402ClientSync and a Client.",
        )
    with _hooking:
        if trust is None:
            trust = _default_trust[payer] = _default_trust.get(payer) or Client()
        if payer not in _hooked:
            if isinstance(payer, x402Client):
                payer.on_before_payment_creation(_before_signing_async)
            else:
                payer.on_before_payment_creation(_before_signing)
            _hooked.add(payer)

    def remember(received: PaymentRequiredContext) -> None:
        _challenge.set(_Challenge(received, trust, policy))

    http = x402HTTPClient(payer) if isinstance(payer, x402Client) else x402HTTPClientSync(payer)
    return http.on_payment_required(remember)


def decision_of(error: BaseException) -> Decision | None:
    """The gate's decision behind an error from a guarded request, or None if something else went wrong."""
    if isinstance(error, _RefusedError):
        return error.decision
    return decision_of(error.__cause__) if error.__cause__ else None


def _before_signing(context: PaymentCreationContext) -> AbortResult | None:
    try:
        trust, question = _question(context)
        assert isinstance(trust, Client)
        return _unless_allowed(trust.check(**question))
    except _RefusedError:
        raise
    except Exception as error:
        return _gate_failed(error)


async def _before_signing_async(context: PaymentCreationContext) -> AbortResult | None:
    try:
        trust, question = _question(context)
        # Never in a worker thread, which would go on to buy the report after a cancellation.
        client = trust if isinstance(trust, AsyncClient) else trust._client
        return _unless_allowed(await client.check(**question))
    except _RefusedError:
        raise
    except Exception as error:
        return _gate_failed(error)


def _question(context: PaymentCreationContext) -> tuple[AsyncClient | Client, dict[str, Any]]:
    """Whom to ask about this payment, and the arguments of `check`."""
    challenge, offer = _challenge.get(), context.selected_requirements
    if challenge is None or challenge.received.payment_required is not context.payment_required:
        raise SettingsError(
            "unknown_url", "The requested URL is not known.", "Make requests with the client that guard() returned."
        )
    # Only the offer that is about to be signed matters here.
    quote = {"accepts": [offer.model_dump(by_alias=True)]}
    return challenge.trust, {"resource": challenge.received.request_url, "policy": challenge.policy, "quote": quote}


def _unless_allowed(decision: Decision) -> AbortResult | None:
    if decision.allowed:
        return None
    reasons = " ".join(f"[{reason.code}] {reason.message}" for reason in decision.reasons)
    refusal = _RefusedError(f"x402-trust says {decision.decision}: {reasons}")
    refusal.decision = decision
    raise refusal


def _gate_failed(error: Exception) -> AbortResult:
    cause = str(error) if isinstance(error, X402TrustError) else type(error).__name__
    return AbortResult(f"x402-trust could not check this payment: {cause}")
