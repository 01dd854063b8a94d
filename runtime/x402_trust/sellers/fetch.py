"""What a caller asks of a fetch."""

from collections.abc import Callable
from dataclasses import dataclass

from x402_trust.base import parsers
from x402_trust.gate.rules import GatePolicy
from x402_trust.sellers.consent import Approver
from x402_trust.sellers.request import TOOL, Body, Files, Headers, SellerRequest, build
from x402_trust.service.request import invalid, validate


@dataclass(frozen=True, kw_only=True)
class Fetch:
    request: SellerRequest
    # The call's own cap, which can only lower the one in the settings.
    cap: int | None = None
    # What the caller calls that cap, for the refusal.
    cap_name: str = "max_usd"
    dry_run: bool = False
    unchecked: bool = False
    idempotency_key: str | None = None
    # Why the caller wants this, for a person who is asked. It is not part of the request.
    purpose: str | None = None
    policy: GatePolicy | None = None
    approver: Approver | None = None
    # Recorded as who approved: "callback", "terminal" or "elicitation".
    asked_by: str = "callback"
    # The deadline for one request, if the caller's is longer than X402_TIMEOUT_MS.
    seconds: float = 0
    # How long to wait if the seller answers with a job. `progress` is told the seconds waited, and this number.
    wait_seconds: int = 0
    progress: Callable[[int, int], object] | None = None
    # Whether identical calls that overlap share one payment. If not, only the retry of a failed call reuses one.
    share: bool = True
    # Whether the caller reads the body in pieces, as it arrives.
    is_live: bool = False


def describe(
    url: str,
    method: str | None = None,
    headers: Headers | None = None,
    body: Body | None = None,
    max_usd: object = None,
    *,
    files: Files | None = None,
    **switches: object,
) -> Fetch:
    """Check the tool's arguments, and build a `Fetch` from them."""
    valid = validate(TOOL, {"url": url, "method": method, **switches})
    try:
        cap = None if max_usd is None else parsers.units(max_usd)
    except ValueError as error:
        raise invalid(TOOL, f"max_usd {error}") from None
    return Fetch(request=build(valid.pop("url"), valid.pop("method", None), headers, body, files), cap=cap, **valid)
