"""`make test-live`: try the real service, and report where it differs from our models. docs/live.md describes it."""

import argparse
import asyncio
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from codegen.checkout import ROOT
from tests.live.captures import Captures
from tests.live.findings import Findings
from tests.live.trial import Trial
from x402_trust import Settings, X402TrustError
from x402_trust.base import parsers
from x402_trust.base.money import usd
from x402_trust.base.variables import VARIABLES
from x402_trust.client.internal import InternalClient
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment.policy import why_off

INTERRUPTED = 130


def main(argv=None):
    parser = _parser()
    options = parser.parse_args(argv)
    if os.environ.get("CI"):
        parser.error("this calls the real service and can spend money, so it does not run where CI is set")
    try:
        settings = _settings(options.budget)
        # Made first, so that nothing is bought whose capture has nowhere to go.
        options.output.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=options.output))
    except X402TrustError as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"the captures cannot be saved in {options.output}: {error.strerror}")

    findings, captures, interrupted = Findings(), Captures(settings), False
    print(f"Trying {settings.api_base}", *settings.warnings, sep="\n", flush=True)
    try:
        asyncio.run(_try(settings, options.budget, findings, captures))
    except KeyboardInterrupt:
        interrupted = True
        findings.failed("the run", "It was interrupted. `x402-trust spend` and `watch list` show what it had bought.")
    report = findings.report(settings.api_base, captures.redactor)
    print(f"\n{report}", flush=True)
    captures.save(directory, report)
    print(f"The report and the captures are in {directory}")
    return INTERRUPTED if interrupted else findings.exit_code


def _parser():
    parser = argparse.ArgumentParser(
        prog="python -m tests.live",
        description="Compare the service at X402_TRUST_API_BASE with our models.",
        epilog="Exit codes: 3 there are differences, 4 there are none but something could not be checked.",
        allow_abbrev=False,
    )
    parser.add_argument("--budget", type=_budget, default=0, metavar="USD", help="buy answers, for this much at most")
    parser.add_argument("--output", type=Path, default=ROOT / ".live", metavar="DIRECTORY", help="(default: .live)")
    return parser


def _budget(text):
    try:
        return parsers.units(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _settings(budget):
    """The user's settings and ledger. The budget replaces the default caps, and lifts none that the user has set."""
    if not budget:
        return Settings.from_env(max_usd=0, verify="require")
    unset = [name for name in ("max_usd", "max_total_usd") if not os.environ.get(VARIABLES[name], "").strip()]
    settings = Settings.from_env(verify="require", **dict.fromkeys(unset, usd(budget)))
    if refusal := why_off(settings, has_wallet=Wallet.of(settings) is not None):
        raise refusal
    total = settings._limits.total
    return replace(settings, max_total_usd=usd(budget)) if total is None or total > budget else settings


async def _try(settings, budget, findings, captures):
    async with InternalClient(settings) as client:
        await Trial(client, findings, captures).run(buy=bool(budget))
