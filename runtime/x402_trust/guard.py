"""Puts our gate in front of the official `x402` SDK. This module needs the extra `x402`.

The gate needs the chosen offer and the URL that was really requested, and no single hook of the SDK sees both. The
hook that runs before signing sees the offer, but only the URL that the seller claims. The hook of the SDK's HTTP client
sees the real URL, so it leaves that URL in a context variable for the other hook. Each task and each thread has its own
value, and the URL is used only for the 402 that it came with.
"""

import threading
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, overload
from weakref import WeakKeyDictionary, WeakSet

from x402_trust.base.installation import missing_extra
from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.blocking import Client
from x402_trust.errors import SettingsError, X402TrustError
from x402_trust.gate.rules import GatePolicy
from x402_trust.records.decision import Decision

try:
    from x402 import x402Client, x402ClientSync
    from x402.http import x402HTTPClient, x402HTTPClientSync
    from x402.schemas import PaymentAbortedError
    from x402.schemas.hooks import AbortResult, PaymentCreationContext, PaymentRequiredContext
except ModuleNotFoundError as error:
    raise missing_extra(__name__, "x402", error) from None

__all__ = ["decision_of", "guard"]


class _RefusedError(PaymentAbortedError):
    """The SDK's own error for an aborted payment. We raise it because an `AbortResult` cannot carry the decision."""

    decision: Decision


@dataclass(frozen=True)
class _Challenge:
    """A 402 reply, with the client and the policy of the guard that received it."""

    received: PaymentRequiredContext
    trust: AsyncClient | Client
    policy: GatePolicy | None


_challenge: ContextVar[_Challenge | None] = ContextVar("x402_trust_challenge", default=None)

# A program may call `guard` on the same payer for every request. The payer still gets only one hook, so that each
# payment buys only one report.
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
    """Make `payer` sign only the payments that the gate allows. Use the returned client wherever you used `payer`.

    `trust` is the client that buys the trust reports. By default it is a `Client` with the environment's settings.
    From now on `payer` pays only through the returned client, because the real URL is not known anywhere else.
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
    """Return the gate's decision if it caused this error of a guarded request. For any other error, return None."""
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
        # Do not run a blocking client in a worker thread here. The thread would buy the report after a cancellation.
        client = trust if isinstance(trust, AsyncClient) else trust._client
        return _unless_allowed(await client.check(**question))
    except _RefusedError:
        raise
    except Exception as error:
        return _gate_failed(error)


def _question(context: PaymentCreationContext) -> tuple[AsyncClient | Client, dict[str, Any]]:
    """Return the client to ask about this payment, and the arguments for its `check`."""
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
