"""The gate in front of the official `x402` SDK. It needs the extra: `x402-trust[x402]`.

The SDK's hook before signing sees the chosen offer, but only the URL that the seller claims. Its HTTP client's
hook sees the real URL. A context variable carries that from the one to the other, so each task and thread has its
own, and it holds only for the very 402 that it came with.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, overload

from x402 import x402Client, x402ClientSync
from x402.http import x402HTTPClient, x402HTTPClientSync
from x402.schemas.hooks import AbortResult, PaymentCreationContext, PaymentRequiredContext

from x402_trust.client.asynchronous import AsyncClient
from x402_trust.client.blocking import Client
from x402_trust.errors import SettingsError, X402TrustError
from x402_trust.gate.check import Decision
from x402_trust.gate.rules import GatePolicy

__all__ = ["guard"]

_challenge: ContextVar[PaymentRequiredContext | None] = ContextVar("x402_trust_challenge", default=None)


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
    if isinstance(payer, x402Client):
        payer.on_before_payment_creation(_async_hook(trust or AsyncClient(), policy))
        return x402HTTPClient(payer).on_payment_required(_remember)
    if isinstance(payer, x402ClientSync) and not isinstance(trust, AsyncClient):
        payer.on_before_payment_creation(_sync_hook(trust or Client(), policy))
        return x402HTTPClientSync(payer).on_payment_required(_remember)
    raise SettingsError(
        "invalid_settings", "This client cannot be guarded.", "Pass an x402Client, or an x402ClientSync and a Client."
    )


def _remember(context: PaymentRequiredContext) -> None:
    _challenge.set(context)


def _sync_hook(trust: Client, policy: GatePolicy | None) -> Callable[[PaymentCreationContext], AbortResult | None]:
    def hook(context: PaymentCreationContext) -> AbortResult | None:
        try:
            return _unless_allowed(trust.check(**_question(context), policy=policy))
        except Exception as error:
            return _gate_failed(error)

    return hook


def _async_hook(trust: AsyncClient | Client, policy: GatePolicy | None) -> Callable[[PaymentCreationContext], Any]:
    async def hook(context: PaymentCreationContext) -> AbortResult | None:
        if isinstance(trust, Client):
            return await asyncio.to_thread(_sync_hook(trust, policy), context)
        try:
            return _unless_allowed(await trust.check(**_question(context), policy=policy))
        except Exception as error:
            return _gate_failed(error)

    return hook


def _question(context: PaymentCreationContext) -> dict[str, Any]:
    challenge, offer = _challenge.get(), context.selected_requirements
    if challenge is None or challenge.payment_required is not context.payment_required:
        raise SettingsError(
            "unknown_url", "The requested URL is not known.", "Make requests with the client that guard() returned."
        )
    terms = {"pay_to": offer.pay_to, "amount": offer.get_amount(), "network": offer.network, "asset": offer.asset}
    return {"resource": challenge.request_url, **terms}


def _unless_allowed(decision: Decision) -> AbortResult | None:
    reasons = " ".join(f"[{reason.code}] {reason.message}" for reason in decision.reasons)
    return None if decision.allowed else AbortResult(f"x402-trust says {decision.decision}: {reasons}")


def _gate_failed(error: Exception) -> AbortResult:
    cause = str(error) if isinstance(error, X402TrustError) else type(error).__name__
    return AbortResult(f"x402-trust could not check this payment: {cause}")
