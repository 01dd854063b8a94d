"""Settings, from code or from the environment.

A setting that guards money never falls back to a default: if it cannot be read, auto-pay is off. No message here
repeats a value, since a key pasted into the wrong variable would then reach a log.
"""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from x402_trust.base.chains import CHAINS, EVM_ADDRESS
from x402_trust.base.money import UNITS_PER_USD
from x402_trust.errors import SettingsError

OFFICIAL_API_BASE = "https://x402-trust.com"

VARIABLES = {
    "api_base": "X402_TRUST_API_BASE",
    "private_key": "X402_PRIVATE_KEY",
    "max_usd": "X402_MAX_USD",
    "max_total_usd": "X402_MAX_TOTAL_USD",
    "max_calls": "X402_MAX_CALLS",
    "timeout_ms": "X402_TIMEOUT_MS",
    "base_rpc_url": "X402_BASE_RPC_URL",
    "max_daily_usd": "X402_MAX_DAILY_USD",
    "allowed_chains": "X402_ALLOWED_CHAINS",
    "allowed_pay_to": "X402_ALLOWED_PAY_TO",
    "keys": "X402_TRUST_KEYS",
    "verify": "X402_TRUST_VERIFY",
    "state_dir": "X402_TRUST_STATE_DIR",
    "cache_seconds": "X402_TRUST_CACHE_SECONDS",
    "max_result_bytes": "X402_TRUST_MAX_RESULT_BYTES",
    "http_token": "X402_TRUST_HTTP_TOKEN",
}

# A summary with its payment record and proof needs about this much.
MIN_RESULT_BYTES = 2000
_SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_DOLLARS = re.compile(r"\$?\s*([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)")
_PLACEHOLDER = re.compile(r"\$\{.*\}")

V = TypeVar("V")


@dataclass(frozen=True)
class Limits:
    """The payment policy as it was understood, in USDC units. None is no limit."""

    per_call: int
    total: int | None
    calls: int | None
    daily: int | None
    chains: tuple[int, ...]
    payees: frozenset[str] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that can be configured. `Settings(...)` ignores the environment; `Settings.from_env()` reads it.

    `problems` lists what has turned auto-pay off, and `warnings` what was replaced by its default.
    """

    api_base: str = OFFICIAL_API_BASE
    private_key: str | None = field(default=None, repr=False)
    max_usd: Decimal | float | str = "0.05"
    max_total_usd: Decimal | float | str = "1.00"
    max_calls: int = 1000
    timeout_ms: int = 20_000
    # Providers put the API key into the RPC's URL.
    base_rpc_url: str | None = field(default=None, repr=False)
    max_daily_usd: Decimal | float | str | None = None
    allowed_chains: Sequence[int] | str = (8453,)
    allowed_pay_to: Sequence[str] | str | None = None
    keys: str | Path | None = None
    verify: Literal["require", "warn"] = "require"
    state_dir: str | Path | None = None
    cache_seconds: int = 300
    max_result_bytes: int = 32_000
    http_token: str | None = field(default=None, repr=False)

    problems: tuple[str, ...] = field(init=False, default=())
    warnings: tuple[str, ...] = field(init=False, default=())
    _limits: Limits = field(init=False, repr=False)

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None, /, **overrides: Any) -> Self:
        """Read the `X402_*` variables. Blank values and unexpanded `${...}` placeholders count as unset."""
        environ = os.environ if environ is None else environ
        typed = {name: environ.get(variable, "").strip() for name, variable in VARIABLES.items()}
        given: dict[str, Any] = {
            name: text for name, text in typed.items() if text and not _PLACEHOLDER.fullmatch(text)
        }
        return cls(**given | overrides)

    def __post_init__(self) -> None:
        self._set("api_base", _api_base(self.api_base))
        self._guard("private_key", _private_key, None)
        self._guard("base_rpc_url", _rpc_url, None)
        limits = Limits(
            per_call=self._guard("max_usd", _units, 0, optional=False),
            total=self._guard("max_total_usd", _units_or_unlimited, None, optional=False),
            calls=self._guard("max_calls", _whole, 0, optional=False) or None,
            daily=self._guard("max_daily_usd", _units, None),
            chains=self._guard("allowed_chains", _chains, (), optional=False),
            payees=self._guard("allowed_pay_to", _payees, None),
        )
        self._set("_limits", limits)
        self._prefer("timeout_ms", _positive)
        self._prefer("cache_seconds", _whole)
        self._prefer("max_result_bytes", _result_bytes)
        self._prefer("verify", _verify_mode)

    def _guard(self, name: str, read: Callable[[Any], V], unset: V, *, optional: bool = True) -> V:
        # The field keeps what was given, so that a copy of these settings has the same problem.
        value = getattr(self, name)
        if value is None and optional:
            return unset
        try:
            return read(value)
        except ValueError as error:
            self._set("problems", (*self.problems, f"{VARIABLES[name]} {error}."))
            return unset

    def _prefer(self, name: str, read: Callable[[Any], object]) -> None:
        try:
            self._set(name, read(getattr(self, name)))
        except ValueError as error:
            default = getattr(Settings, name)
            self._set(name, default)
            self._set("warnings", (*self.warnings, f"{VARIABLES[name]} {error}; using {default}."))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def is_protected(url: str) -> bool:
    """Whether nobody on the way can read or change an exchange with this URL: it is https, or loopback."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or "\\" in url or " " in url or not url.isprintable():
            return False
        return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def usable_key(settings: Settings) -> bool:
    try:
        _private_key(settings.private_key)
    except ValueError:
        return False
    return True


def _api_base(text: str) -> str:
    text = text.strip().rstrip("/")
    if not is_protected(text) or any(mark in text for mark in "@?#"):
        raise SettingsError(
            "invalid_settings",
            "X402_TRUST_API_BASE must be an https URL (http only on loopback) without credentials or a query.",
            f"Correct X402_TRUST_API_BASE, or unset it to use {OFFICIAL_API_BASE}.",
        )
    parts = urlsplit(text)
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path}"


def _private_key(value: object) -> None:
    match = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{64})", value.strip()) if isinstance(value, str) else None
    if not match or not 0 < int(match[1], 16) < _SECP256K1_ORDER:
        raise ValueError("is malformed: a private key is 64 hex digits, with or without 0x")


def _rpc_url(value: object) -> None:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", str(value), re.IGNORECASE):
        raise ValueError("is not an http(s) URL")


def _dollars(value: object) -> Decimal:
    text = format(Decimal(str(value)), "f") if type(value) in (float, Decimal) else str(value).strip()
    if not (match := _DOLLARS.fullmatch(text)):
        raise ValueError("cannot be read: write dollars with a point and no comma or sign, such as 0.10")
    return Decimal(match[1])


def _units(value: object) -> int:
    return int(_dollars(value) * UNITS_PER_USD)


def _units_or_unlimited(value: object) -> int | None:
    # Only a true zero lifts the limit, not an amount that rounds down to no units.
    return _units(value) if _dollars(value) else None


def _whole(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text := str(value).strip()):
        raise ValueError("cannot be read: write a whole number, digits only")
    return int(text)


def _positive(value: object) -> int:
    if not (number := _whole(value)):
        raise ValueError("must be above 0")
    return number


def _result_bytes(value: object) -> int:
    if 0 < (number := _whole(value)) < MIN_RESULT_BYTES:
        raise ValueError(f"must be 0 or at least {MIN_RESULT_BYTES}")
    return number


def _verify_mode(value: object) -> str:
    if (mode := str(value).strip().lower()) not in ("require", "warn"):
        raise ValueError("must be require or warn")
    return mode


def _listed(value: object) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple | set | frozenset) else str(value)
    return re.findall(r"[^\s,;]+", text.lower())


def _chains(value: object) -> tuple[int, ...]:
    known = {name: chain.id for chain in CHAINS.values() for name in (str(chain.id), chain.network)}
    if not (names := _listed(value)) or not known.keys() >= set(names):
        choices = " and ".join(f"{chain.id} ({chain.name})" for chain in CHAINS.values())
        raise ValueError(f"must list chain ids out of {choices}")
    return tuple(dict.fromkeys(known[name] for name in names))


def _payees(value: object) -> frozenset[str]:
    if not (addresses := _listed(value)) or not all(map(EVM_ADDRESS.fullmatch, addresses)):
        raise ValueError("must list 0x addresses, separated by commas")
    return frozenset(addresses)
