"""The `x402-trust-mcp` command: its options, its start-up message, and the choice between stdio and HTTP."""

import argparse
import asyncio
import gc
import logging
import sys

from x402_trust.base.money import dollars
from x402_trust.errors import SettingsError
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment.policy import why_off
from x402_trust.settings import Settings
from x402_trust.version import __version__

DEFAULT_PORT = 8402
# Python's thread switch interval. While a thread verifies a large answer, the event loop has to wait this long for the
# interpreter lock after each system call, so it is set lower than the default.
_SWITCH_SECONDS = 0.0005


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if not options.http and (options.host or options.port is not None or options.allow_host or options.stateless):
        parser.error("--host, --port, --allow-host and --stateless need --http")
    if not 0 <= (options.port or 0) < 65536:
        parser.error("--port must be from 0 to 65535")
    try:
        _serve(options)
    except SettingsError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="x402-trust-mcp",
        description="An MCP server for x402-trust.com: check an x402 endpoint before paying it.",
        epilog="Settings are environment variables. X402_PRIVATE_KEY_FILE, X402_PRIVATE_KEY or X402_SIGNER turns "
        "auto-pay on, within X402_MAX_USD a call, X402_MAX_TOTAL_USD a process and X402_MAX_DAILY_USD a day. "
        "`x402-trust doctor` checks them.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--sandbox", action="store_true", help="invented data and play money: no wallet, no network")
    parser.add_argument(
        "--http", action="store_true", help="serve Streamable HTTP at /mcp; needs X402_TRUST_HTTP_TOKEN"
    )
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help=f"the port to listen on (default: {DEFAULT_PORT}; 0 picks a free one)")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a further name that clients may reach it by"
    )
    parser.add_argument(
        "--stateless", action="store_true", help="keep no sessions, so that any server can take any call"
    )
    parser.add_argument(
        "--console-host",
        default="127.0.0.1",
        metavar="HOST",
        help="the address that the console listens on, if X402_CONSOLE_PASSWORD is set (default: 127.0.0.1)",
    )
    return parser


def _serve(options: argparse.Namespace) -> None:
    # Pause garbage collection during the imports. They create no garbage, and scanning them would slow the start and
    # later stall calls.
    gc.disable()
    from x402_trust.server.app import App

    sys.setswitchinterval(_SWITCH_SECONDS)
    # At debug level these libraries log whole messages, and some messages contain a watch's secret.
    for library in ("mcp", "sse_starlette"):
        logging.getLogger(library).setLevel(logging.WARNING)

    # Start even if the settings are wrong. An MCP host hides a server that fails to start, but a running server can
    # explain the fault in every result.
    settings, fault = Settings.from_env(api_base=Settings.api_base), None
    try:
        settings = settings if options.sandbox else Settings.from_env()
    except SettingsError as error:
        fault = error
    app = App(fault or settings, sandbox=options.sandbox, over_http=options.http, console_host=options.console_host)
    status = f"no call will work. {fault}" if fault else _status(settings, sandbox=options.sandbox)
    # A wallet key signs in by itself. A signer of the user's and the sandbox's sellers use eth-account for that.
    signs_in_with_it = settings.fetch_sign_in != "off" and (settings.signer or options.sandbox)
    if signs_in_with_it or "upto" in settings._limits.schemes:
        # Both can need eth-account. Importing it later would stall the calls in progress for a second.
        from x402_trust.methods.evm import accounts

        accounts.load()
    gc.freeze()
    gc.enable()

    def announce(where: str) -> None:
        print(f"x402-trust-mcp {__version__} on {where}: {status}", file=sys.stderr, flush=True)

    if options.http:
        from x402_trust.http.listening import listen, origin_of
        from x402_trust.server import http

        if not (settings.http_token or options.sandbox):
            raise SettingsError(
                "invalid_settings",
                "--http needs X402_TRUST_HTTP_TOKEN, or anyone who can connect could spend from the wallet.",
                "Set it to a long random string, and have clients send it as a Bearer token.",
            )
        host = options.host or "127.0.0.1"
        listener = listen(host, DEFAULT_PORT if options.port is None else options.port, "Check --host and --port.")
        announce(f"{origin_of(listener)}/mcp")
        asyncio.run(
            http.serve(app, listener, settings.http_token, [host, *options.allow_host], stateless=options.stateless)
        )
    else:
        from x402_trust.server import stdio

        announce("stdio")
        asyncio.run(stdio.serve(app))


def _status(settings: Settings, *, sandbox: bool) -> str:
    limits = settings._limits
    caps = [
        f"{dollars(limits.per_call)} a call",
        "no total" if limits.total is None else f"{dollars(limits.total)} in all",
        "any number of calls" if limits.calls is None else f"{limits.calls} calls",
        "no daily cap" if limits.daily is None else f"{dollars(limits.daily)} a day",
        *([f"{dollars(settings._fetch.per_call)} to a seller"] if settings._fetch else []),
    ]
    wallet = None if sandbox else Wallet.of(settings)
    if sandbox:
        paying = f"sandbox, with invented data and play money (caps: {', '.join(caps)})."
    elif refusal := why_off(settings, has_wallet=bool(wallet or settings._signer)):
        paying = f"auto-pay is off, and paid tools return a quote. {refusal.hint}"
    elif wallet:
        paying = f"auto-pay is on for {wallet.address} (caps: {', '.join(caps)})."
    else:
        paying = f"auto-pay will be on once X402_SIGNER has loaded (caps: {', '.join(caps)})."
    unverified = ["X402_TRUST_VERIFY is warn: unverified answers are handed over."] if settings.verify == "warn" else []
    return " ".join([paying, *unverified, *settings.warnings])
