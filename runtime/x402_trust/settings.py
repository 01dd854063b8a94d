"""Settings, from code or from the environment.

A setting that protects money never falls back to a default. If it cannot be read, auto-pay is turned off. No message
here repeats a setting's value, because a wallet key that was pasted into the wrong variable would then reach a log.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

import platformdirs

from x402_trust.base import key_file, listeners, parsers, variables
from x402_trust.base.installation import needs_extra
from x402_trust.base.loopback import is_protected
from x402_trust.base.variables import VARIABLES
from x402_trust.errors import SettingsError

OFFICIAL_API_BASE = "https://x402-trust.com"
SET_A_WALLET = (
    "Set X402_PRIVATE_KEY_FILE or X402_PRIVATE_KEY to a wallet with a little USDC on Base "
    "(`x402-trust wallet new` makes one)"
)

# The variable for each field of `Settings`. The search for misspelt names and `x402-trust config` work from this table.
_GOOD_PASSWORD_LENGTH = 12

V = TypeVar("V")


@dataclass(frozen=True)
class Limits:
    """The caps and other limits on payments, after parsing. Amounts are in USDC units, and None means no limit."""

    per_call: int
    total: int | None
    calls: int | None
    daily: int | None
    chains: tuple[int, ...]
    payees: frozenset[str] | None
    host_daily: int | None
    # The only sellers that may be paid, with their subdomains. If it is empty, any may be.
    sellers: tuple[str, ...]
    # The x402 schemes in which a seller may be paid.
    schemes: frozenset[str]


@dataclass(frozen=True)
class FetchLimits:
    """The limits on buying from sellers. `trusted` holds origins, and `blocked` holds host names."""

    per_call: int
    ask_above: int | None
    trials_per_day: int
    trusted: frozenset[str]
    blocked: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that can be configured. `Settings(...)` ignores the environment; `Settings.from_env()` reads it.

    The fields that the repr leaves out are secrets. `problems` lists the faults that have turned auto-pay off.
    `warnings` lists the settings that were ignored, or that may not do what the user meant.
    """

    api_base: str = OFFICIAL_API_BASE
    private_key: str | None = field(default=None, repr=False)
    # This path counts as a secret, because people paste the wallet key itself here by mistake.
    private_key_file: str | Path | None = field(default=None, repr=False)
    # The `module:attribute` of a signer or of its factory. It counts as a secret for the same reason.
    signer: str | None = field(default=None, repr=False)
    max_usd: Decimal | float | str = "0.05"
    max_total_usd: Decimal | float | str = "1.00"
    max_calls: int = 1000
    timeout_ms: int = 20_000
    # This URL counts as a secret, because RPC providers put the customer's API key into it.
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
    quote_format: Literal["npm", "x402"] = "npm"
    fetch_max_usd: Decimal | float | str | None = None
    fetch_ask_usd: Decimal | float | str | None = None
    fetch_host_daily_usd: Decimal | float | str | None = None
    fetch_trial_usd: Decimal | float | str | None = None
    fetch_trusted: Sequence[str] | str | None = None
    fetch_allowed: Sequence[str] | str | None = None
    fetch_blocked: Sequence[str] | str | None = None
    fetch_max_bytes: int = 2**30
    fetch_sign_in: Literal["off", "paid"] = "off"
    fetch_schemes: Sequence[str] | str = "exact"
    max_store_bytes: int = 4 * 2**30
    gate_min_score: float | str | None = None
    gate_on_review: Literal["allow", "review", "deny"] = "review"
    database_url: str | None = field(default=None, repr=False)
    agent: str | None = None
    job: str | None = None
    job_max_usd: Decimal | float | str | None = None
    notify_url: Sequence[str] | str | None = field(default=None, repr=False)
    console_password: str | None = field(default=None, repr=False)
    console_port: int = 8403
    console_url: str | None = None
    # These two count as secrets for the same reasons as `private_key_file` and `base_rpc_url`.
    solana_key_file: str | Path | None = field(default=None, repr=False)
    solana_rpc_url: str | None = field(default=None, repr=False)
    # The warnings from `from_env`. They are a constructor argument so that `dataclasses.replace` keeps them.
    _environment_warnings: tuple[str, ...] = field(default=(), repr=False)

    problems: tuple[str, ...] = field(init=False, default=())
    warnings: tuple[str, ...] = field(init=False, default=())
    # `_key` is the wallet key in hex, from the variable or from the file, or None if there is no usable one.
    # `_key_path` is the absolute path of that file.
    _key: str | None = field(init=False, repr=False)
    _key_path: Path | None = field(init=False, repr=False, default=None)
    # Whether that file did not exist yet. The console can then make it.
    _awaits_a_key_file: bool = field(init=False, repr=False, default=False)
    # The key and its path for Solana. The key has 64 bytes, and is None while Solana is off.
    _solana_key: bytes | None = field(init=False, repr=False)
    _solana_key_path: Path | None = field(init=False, repr=False, default=None)
    # The name of the signer, or None if there is no usable one. A client loads it when it is made.
    _signer: str | None = field(init=False, repr=False)
    _limits: Limits = field(init=False, repr=False)
    # This is None when buying from sellers is turned off.
    _fetch: FetchLimits | None = field(init=False, repr=False)
    # The arguments of the default `GatePolicy`.
    _gate: dict[str, Any] = field(init=False, repr=False, compare=False)
    _agent: str | None = field(init=False, repr=False)
    # The name of the process's job, and the budget that this process gives it.
    _job: tuple[str, int | None] | None = field(init=False, repr=False)
    # The places that alerts go to. This is empty when alerts are off.
    _listeners: tuple[listeners.Listener, ...] = field(init=False, repr=False, default=())
    # The state directory, absolute and expanded.
    _state_path: Path = field(init=False, repr=False)

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None, /, **overrides: Any) -> Self:
        """Read the `X402_*` variables. Blank values and unexpanded `${...}` placeholders count as unset."""
        given, warnings = variables.read(os.environ if environ is None else environ, overridden=overrides)
        return cls(**given | overrides, _environment_warnings=tuple(warnings))

    def __post_init__(self) -> None:
        self._set("warnings", self._environment_warnings)
        self._set("api_base", _api_base(self.api_base))
        self._set("_key", self._read_key() if self.signer is None else None)
        self._set("_signer", self._read_signer())
        self._set("_solana_key", self._read_solana_key())
        self._read_strictly("base_rpc_url", parsers.rpc_url, None)
        self._read_strictly("solana_rpc_url", parsers.rpc_url, None)
        limits = Limits(
            per_call=self._read_strictly("max_usd", parsers.units, 0, optional=False),
            total=self._read_strictly("max_total_usd", parsers.units_or_unlimited, None, optional=False),
            calls=self._read_strictly("max_calls", parsers.whole, 0, optional=False) or None,
            daily=self._read_strictly("max_daily_usd", parsers.units, None),
            chains=self._read_strictly("allowed_chains", parsers.chains, (), optional=False),
            payees=self._read_strictly("allowed_pay_to", parsers.payees, None),
            host_daily=self._read_strictly("fetch_host_daily_usd", parsers.units, None),
            sellers=self._read_strictly("fetch_allowed", parsers.sellers, ()),
            schemes=self._read_strictly("fetch_schemes", parsers.schemes, frozenset(), optional=False),
        )
        self._set("_limits", limits)
        self._set("_fetch", self._read_fetch_limits())
        # A gate setting that cannot be read takes its strictest value. Turning auto-pay off is not enough, because the
        # gate can still decide from a saved report.
        on_review = self._read_strictly(
            "gate_on_review", parsers.one_of("allow", "review", "deny"), "deny", optional=False
        )
        min_score = None if self.gate_min_score is None else self._read_strictly("gate_min_score", parsers.score, 100.0)
        self._set("_gate", {"min_score": min_score, "on_review": on_review})
        self._read_strictly("database_url", parsers.database_url, None)
        # An agent's name that cannot be read becomes "?", which no agent has. None would give it the owner's rights.
        self._set("_agent", None if self.agent is None else self._read_strictly("agent", parsers.agent, "?"))
        self._set("_job", self._read_job())
        self._set("_state_path", self._find_state_directory())
        self._read_leniently("timeout_ms", parsers.positive)
        self._read_leniently("cache_seconds", parsers.whole)
        self._read_leniently("max_result_bytes", parsers.result_bytes)
        self._read_leniently("fetch_max_bytes", parsers.size)
        self._read_leniently("max_store_bytes", parsers.size)
        self._read_leniently("fetch_sign_in", parsers.one_of("off", "paid"))
        self._read_leniently("verify", parsers.one_of("require", "warn"))
        self._read_leniently("quote_format", parsers.one_of("npm", "x402"))
        self._read_listeners()
        self._read_console()

    def _read_listeners(self) -> None:
        if self.notify_url is not None:
            usable, faults = listeners.read(self.notify_url)
            self._set("_listeners", usable)
            for fault in faults:
                self._warn(f"{VARIABLES['notify_url']} {fault}.")

    @property
    def _console_origin(self) -> str | None:
        """Where links to the console lead, or None if no console is known to be served."""
        is_served = self.console_password and self.console_port
        return self.console_url or (f"http://127.0.0.1:{self.console_port}" if is_served else None)

    def _link_to_question(self, approval_id: str) -> str | None:
        return self._console_origin and f"{self._console_origin}/questions/{approval_id}"

    @property
    def _is_a_bundle_without_a_wallet(self) -> bool:
        """The bundle names its own key file before that is made. Any other missing key file is a fault."""
        return self._awaits_a_key_file and self._key_path == key_file.bundle_path()

    @property
    def _how_to_get_a_wallet(self) -> str:
        """The hint for a process without a wallet, as a sentence without its full stop."""
        if self._awaits_a_key_file and self.console_password and self._console_origin:
            return f"The owner can make a wallet in the console, at {self._console_origin}/wallet"
        if self._is_a_bundle_without_a_wallet:
            return "In this extension's settings, the owner can give a wallet key, or a console password to make one"
        return SET_A_WALLET

    def _with_the_new_key_file(self) -> Self | None:
        """These settings read again, if the wallet key file that they were waiting for has been made since."""
        return replace(self) if self._awaits_a_key_file and self._key_path and os.path.lexists(self._key_path) else None

    def _read_console(self) -> None:
        self._read_leniently("console_port", parsers.port)
        if self.console_url is not None:
            self._read_leniently("console_url", parsers.origin)
        self._set("console_password", password := (self.console_password or "").strip() or None)
        if password and password == self.http_token:
            self._set("console_password", None)
            self._warn("X402_CONSOLE_PASSWORD is ignored, because it is also the token that MCP clients are given.")
        elif password and len(password) < _GOOD_PASSWORD_LENGTH:
            self._warn(f"X402_CONSOLE_PASSWORD guards your money. Give it at least {_GOOD_PASSWORD_LENGTH} characters.")

    def _read_key(self) -> str | None:
        def from_file(value: str | Path) -> str | None:
            if self.private_key is not None:
                raise ValueError("and X402_PRIVATE_KEY are both set: unset one, so that it is clear which wallet pays")
            self._set("_key_path", path := key_file.locate(value))
            # The console shows the path of a file that it offers to make. A relative one may be a key with a typo.
            self._set("_awaits_a_key_file", parsers.path(value).is_absolute() and not os.path.lexists(path))
            return None if self._is_a_bundle_without_a_wallet else key_file.read(path)

        if self.private_key_file:
            return self._read_strictly("private_key_file", from_file, None)
        return self._read_strictly("private_key", parsers.private_key, None)

    def _read_solana_key(self) -> bytes | None:
        def from_file(value: str | Path) -> bytes:
            self._set("_solana_key_path", path := key_file.locate(value))
            if find_spec("solders") is None:
                raise ValueError(needs_extra("solana"))
            return key_file.read_solana(path)

        return self._read_strictly("solana_key_file", from_file, None) if self.solana_key_file else None

    def _read_signer(self) -> str | None:
        def alone(value: str) -> str:
            for name in ("private_key", "private_key_file"):
                if getattr(self, name):
                    raise ValueError(
                        f"and {VARIABLES[name]} are both set: unset one, so that it is clear which wallet pays"
                    )
            return parsers.object_name(value)

        return self._read_strictly("signer", alone, None)

    @property
    def _names_a_wallet(self) -> bool:
        """Whether a wallet key or a signer is set, even one that cannot be used."""
        return bool(self.private_key or self.private_key_file or self.signer)

    def _with_problem(self, name: str, fault: str) -> Self:
        """Return a copy with auto-pay off, for a fault that shows only when the setting is used."""
        faulty = copy(self)
        faulty._set("problems", (*self.problems, f"{VARIABLES[name]} {fault}."))
        return faulty

    def _read_fetch_limits(self) -> FetchLimits | None:
        """If any of these settings cannot be read, turn fetching off. Otherwise a blocked host could be paid."""
        problems = self.problems
        limits = FetchLimits(
            per_call=self._read_strictly("fetch_max_usd", parsers.units, 0),
            ask_above=self._read_strictly("fetch_ask_usd", parsers.units, None),
            trials_per_day=self._read_strictly("fetch_trial_usd", parsers.units, 0),
            trusted=self._read_strictly("fetch_trusted", parsers.origins, frozenset()),
            blocked=self._read_strictly("fetch_blocked", parsers.hosts, frozenset()),
        )
        return limits if self.fetch_max_usd is not None and self.problems == problems else None

    def _read_job(self) -> tuple[str, int | None] | None:
        def name(value: object) -> str:
            if variables.PLACEHOLDER.fullmatch(str(value)):
                raise ValueError("holds a placeholder that the host did not fill in")
            return parsers.label(value)

        def budget(value: object) -> int:
            if self.job is None:
                raise ValueError("is set, but X402_JOB, which names the job, is not")
            return parsers.units(value)

        job, limit = self._read_strictly("job", name, None), self._read_strictly("job_max_usd", budget, None)
        return (job, limit) if job else None

    def _find_state_directory(self) -> Path:
        chosen = self._read_strictly("state_dir", parsers.path, None) if self.state_dir else None
        if chosen and not chosen.is_absolute():
            self._warn(
                "X402_TRUST_STATE_DIR is a relative path, so each working directory has its own ledger and daily cap."
            )
        return (chosen or platformdirs.user_state_path("x402-trust", False)).absolute()

    def _read_strictly(self, name: str, read: Callable[[Any], V], unset: V, *, optional: bool = True) -> V:
        """Parse a setting that protects money. If it is invalid, record a problem, which turns auto-pay off."""
        # The field keeps the value that was given, so that a copy of these settings reports the same problem.
        value = getattr(self, name)
        if value is None and optional:
            return unset
        try:
            return read(value)
        except ValueError as error:
            self._set("problems", (*self.problems, f"{VARIABLES[name]} {error}."))
            return unset

    def _read_leniently(self, name: str, read: Callable[[Any], object]) -> None:
        """Parse a setting that has a safe default. If it is invalid, warn and use the default."""
        try:
            self._set(name, read(getattr(self, name)))
        except ValueError as error:
            default = getattr(Settings, name)
            self._set(name, default)
            self._warn(f"{VARIABLES[name]} {error}; using {default}.")

    def _warn(self, warning: str) -> None:
        self._set("warnings", (*self.warnings, warning))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def unnamed_wallet(settings: Settings) -> Path | None:
    """Return the file that `wallet new` made, if it exists and these settings name no wallet.

    Callers may tell the user about this file, but must never pay from it.
    """
    path = key_file.default_path()
    return path if path and not settings._names_a_wallet and os.path.exists(path) else None  # noqa: PTH110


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
