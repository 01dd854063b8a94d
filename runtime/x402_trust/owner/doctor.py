"""The checks that `doctor` makes. None of them can sign a payment."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from x402_trust.base import key_file
from x402_trust.base.chains import CHAINS, Chain, name_of
from x402_trust.base.listeners import Listener
from x402_trust.base.money import dollars
from x402_trust.base.variables import VARIABLES
from x402_trust.caps import check as caps
from x402_trust.caps import restarts
from x402_trust.core import Core
from x402_trust.errors import SettingsError, VerificationError, X402TrustError
from x402_trust.gate.sellers import REPORT_PRICE
from x402_trust.http.reply import Reply
from x402_trust.http.status import service_error
from x402_trust.owner.alerts import courier
from x402_trust.owner.levels import levels_in_view, reconcile, wallets_in_view
from x402_trust.owner.spend import calls_to_repeat
from x402_trust.payment.clocks import MAX_SKEW_SECONDS, Clocks
from x402_trust.payment.method import Method, RpcError
from x402_trust.service.calls import TrustService
from x402_trust.service.request import Request, build
from x402_trust.settings import Settings, unnamed_wallet
from x402_trust.store import bodies, outbox, usage
from x402_trust.store.database import Transaction
from x402_trust_api.operations import OPERATIONS

_FREE = OPERATIONS["x402_ecosystem_stats"]


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    fix: str | None = None


async def examine(core: Core, *, test_alert: bool = False) -> list[Finding]:
    service = core.service
    return [
        *_settings(service),
        *[finding async for finding in _money(core)],
        *[await _other_wallet(*each) for each in core.payer.other_wallets],
        *await _state(core),
        *await _alerts(core, send_a_test=test_alert),
        *[finding async for finding in _reachable(service)],
    ]


def is_healthy(findings: Sequence[Finding]) -> bool:
    return all(finding.status != "fail" for finding in findings)


def next_step(findings: Sequence[Finding]) -> str:
    """Say what to do next. A failure comes before any warning, and a missing wallet comes before other warnings."""
    troubles = [finding for finding in findings if finding.status in ("fail", "warn")]
    if not troubles:
        return "Make a purchase: x402-trust fetch URL --max-usd 0.05"
    first = min(troubles, key=lambda finding: (finding.status != "fail", finding.check != "wallet"))
    # The fix for a setting reads "Correct or unset it", so it needs the detail to say which setting is meant.
    return f"{first.detail} {first.fix}" if first.check == "settings" else first.fix or first.detail


def _settings(service: TrustService) -> Iterator[Finding]:
    settings = service.settings
    findings = [
        *(Finding("settings", "fail", fault, "Correct or unset it; auto-pay is off.") for fault in settings.problems),
        *(
            Finding("settings", "warn", fault, "Correct or unset it.")
            for fault in settings.warnings
            if not _is_about_alerts(fault)
        ),
    ]
    try:
        service.decoder.check_ready()
    except SettingsError as error:
        findings.append(failed("settings", error))
    if settings.verify == "warn":
        findings.append(Finding("settings", "warn", "Unverified answers are handed over.", "Unset X402_TRUST_VERIFY."))
    cap = dollars(settings._limits.per_call)
    if not settings.problems and settings._limits.per_call < REPORT_PRICE:
        findings.append(Finding("settings", "warn", f"A cap of {cap} buys no report.", "Raise X402_MAX_USD."))
    yield from findings or [Finding("settings", "ok", f"One command may pay up to {cap}.")]


async def _money(core: Core) -> AsyncIterator[Finding]:
    wallet = core.payer.address
    yield Finding("wallet", "ok", wallet) if wallet else _no_wallet(core.settings)
    if not (chains := core.settings._limits.chains):
        yield Finding("rpc", "skip", "No chain is allowed.")
        return
    chain = CHAINS[chains[0]]
    try:
        await core.rpc.confirm(chain)
        balance = _balance(await core.rpc.balance(chain, wallet), chain, wallet) if wallet else None
    except RpcError as error:
        fix = f"Set X402_BASE_RPC_URL to a working node of {chain.name}."
        yield Finding("rpc", "fail" if wallet else "warn", f"The RPC {error}.", fix)
        yield Finding("balance", "skip", "It needs the RPC.")
    else:
        yield Finding("rpc", "ok", f"It is on {chain.name} ({chain.id}).")
        yield balance or Finding("balance", "skip", "It needs a wallet.")


async def _other_wallet(method: Method, network: str) -> Finding:
    """Reports are not paid from this wallet, so an empty one is only a warning."""
    place = name_of(network)
    try:
        units = await method.balance(network)
    except RpcError as error:
        fix = f"Set {method.rpc_setting} to a working node of {place}."
        return Finding(method.name, "fail", f"The wallet is {method.payer}. The RPC {error}.", fix)
    detail = f"{method.payer} has {dollars(units)} in USDC."
    if not units:
        return Finding(method.name, "warn", detail, f"Send USDC on {place} to {method.payer}.")
    return Finding(method.name, "ok", detail)


def _no_wallet(settings: Settings) -> Finding:
    if settings._names_a_wallet:
        return Finding("wallet", "skip", f"It needs a usable {'signer' if settings.signer else 'wallet key'}.")
    if path := unnamed_wallet(settings):
        detail = "There is one, and nothing pays from it until its file is named."
        return Finding("wallet", "warn", detail, f"Name your wallet's file: {key_file.naming(path)}")
    detail = "Neither X402_PRIVATE_KEY_FILE nor X402_PRIVATE_KEY is set, so only the free commands work."
    return Finding("wallet", "warn", detail, "Make a wallet: x402-trust wallet new")


def _balance(units: int, chain: Chain, address: str) -> Finding:
    if units < REPORT_PRICE:
        return Finding(
            "balance", "fail", f"{dollars(units)} buys no report.", f"Send USDC on {chain.name} to {address}."
        )
    return Finding("balance", "ok", f"{dollars(units)} in USDC.")


async def _state(core: Core) -> list[Finding]:
    try:
        await core.database.write(lambda db: None)
        wallets = await core.database.read(wallets_in_view, core)
        await reconcile(core, wallets)
        blocks = await core.database.read(_blocks, core, wallets)
        to_repeat = await calls_to_repeat(core)
        missing = await _missing_files(core)
    except SettingsError as error:
        return [failed("state", error)]
    place = "A throwaway directory." if core.sandbox else core.database.place
    return [
        Finding("state", "ok", place),
        *missing,
        *blocks,
        *(Finding("payments", "warn", call) for call in to_repeat),
    ]


async def _missing_files(core: Core) -> list[Finding]:
    if (files := core.database.body_files) and (ids := await core.database.read(bodies.with_missing_files, files)):
        return [Finding("state", "warn", *bodies.on_missing_files(ids, files))]
    return []


def _blocks(db: Transaction, core: Core, wallets: list[str]) -> list[Finding]:
    """Find what would stop a payment: a freeze, an unknown agent, or a cap that has too little left for a report.

    A cap that stops only one seller's host, or only another agent, is a warning and not a failure.
    """
    findings = []
    for wallet in wallets or [""]:
        reading = usage.read(db, wallet, core.agent)
        which = f"Wallet {wallet}: " if wallet and not core.payer.address else ""
        for block in caps.blocks(reading):
            check, prefix = ("freeze", which) if block.reason == "frozen" else ("agent", "")
            findings.append(Finding(check, "fail", prefix + block.message, block.hint))
        if core.payer.address and (passed := restarts.finding(reading, core.payer.limits)):
            findings.append(Finding("caps", "warn", passed, restarts.ADVICE))
        for level in levels_in_view(db, core, reading):
            if not level.allows(REPORT_PRICE):
                used, limit = level.shown(level.used), level.shown(level.limit)
                detail = f'{which}The cap "{level.name}" has no room for a report: {used} of {limit} is used.'
                stops_everything = level.spender == reading.spender
                findings.append(Finding("caps", "fail" if stops_everything else "warn", detail, level.cap.hint))
    return list(dict.fromkeys(findings))


async def _alerts(core: Core, *, send_a_test: bool) -> list[Finding]:
    async def of(listener: Listener) -> Finding:
        fix = "Check that URL in X402_NOTIFY_URL, and that its service can be reached."
        if send_a_test:
            if await courier.send(listener, "This is a test", "`x402-trust doctor` sent it. Alerts will arrive here."):
                return Finding("alerts", "ok", f"{listener.name} took a test alert.")
            return Finding("alerts", "fail", f"{listener.name} did not take a test alert.", fix)
        # The check of the state reports a database that is down.
        with suppress(SettingsError):
            if failing := await core.database.read(outbox.count_failing, listener.key):
                return Finding("alerts", "warn", f"{listener.name} has not taken {failing} of its alerts yet.", fix)
        return Finding("alerts", "ok", f"{listener.name} is set. `doctor --test-alert` sends it a test.")

    faults = [
        Finding("alerts", "fail", fault, "Correct X402_NOTIFY_URL, or what it needs.")
        for fault in core.settings.warnings
        if _is_about_alerts(fault)
    ]
    if send_a_test and not (faults or core.settings._listeners):
        if core.sandbox:
            return [Finding("alerts", "skip", "The sandbox sends no alerts.")]
        return [Finding("alerts", "fail", "There is nowhere to send a test.", "Set X402_NOTIFY_URL to an Apprise URL.")]
    return [*faults, *await asyncio.gather(*map(of, core.settings._listeners))]


def _is_about_alerts(warning: str) -> bool:
    return warning.startswith(f"{VARIABLES['notify_url']} ")


async def _reachable(service: TrustService) -> AsyncIterator[Finding]:
    settings = service.settings
    request = build(_FREE, {}, settings.api_base)
    try:
        reply = await service.connection.send(request)
        if not reply.ok:
            raise service_error(reply, request.secrets)
    except X402TrustError as error:
        yield failed("service", error)
        for check in ("clock", "signature", "schema"):
            yield Finding(check, "skip", "It needs the service.")
        return
    yield Finding("service", "ok", settings.api_base)
    yield _clock(reply)
    for finding in await _answer(service, request, reply):
        yield finding


def _clock(reply: Reply) -> Finding:
    if reply.time() is None:
        return Finding("clock", "skip", "The service did not give its time.")
    clocks = Clocks.compare(time.time(), reply.time())
    if clocks.complaint is None:
        return Finding("clock", "ok", "It agrees with the service's.")
    too_far = abs(clocks.local - clocks.seller) > MAX_SKEW_SECONDS
    return Finding("clock", "fail" if too_far else "warn", clocks.complaint, "Set the system clock.")


async def _answer(service: TrustService, request: Request, reply: Reply) -> tuple[Finding, Finding]:
    try:
        result = await service.decoder.open(_FREE, request.question, reply.body)
        if not result.verification.verified:
            fix = "Check X402_TRUST_API_BASE, X402_TRUST_KEYS and any proxy."
            raise VerificationError("unverified", result.warnings[0], fix)
    except X402TrustError as error:
        return failed("signature", error), Finding("schema", "skip", "It needs a verified answer.")
    signature = Finding("signature", "ok", f"A free answer is signed by {result.verification.key_id}.")
    version = f"Version {result.data.schema_version}."
    if result.warnings:
        return signature, Finding("schema", "warn", f"{version} {result.warnings[0]}", "Upgrade x402-trust.")
    return signature, Finding("schema", "ok", version)


def failed(check: str, error: X402TrustError) -> Finding:
    return Finding(check, "fail", error.message, error.hint)
