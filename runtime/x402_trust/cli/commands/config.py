"""The `config` command, which prints the JSON that adds our server to an MCP host. It never prints the wallet key."""

import os
import shutil
import sys
import sysconfig
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from x402_trust.base import parsers
from x402_trust.base.money import dollars
from x402_trust.cli.session import Session
from x402_trust.cli.shell import portable_variables
from x402_trust.errors import SettingsError
from x402_trust.settings import Settings, unnamed_wallet


class Host(StrEnum):
    CLAUDE_DESKTOP = "claude-desktop"
    CLAUDE_CODE = "claude-code"
    CURSOR = "cursor"
    VSCODE = "vscode"


_FROM_ENVIRONMENT = "The host takes X402_PRIVATE_KEY from its own environment."
# For each MCP host: its configuration file, its placeholder for the wallet key, and advice on supplying that.
_HOSTS = {
    Host.CLAUDE_DESKTOP: (
        "claude_desktop_config.json (Settings, Developer, Edit Config)",
        "",
        "For the paid tools, fill in X402_PRIVATE_KEY there.",
    ),
    Host.CLAUDE_CODE: (".mcp.json in your project", "${X402_PRIVATE_KEY:-}", _FROM_ENVIRONMENT),
    Host.CURSOR: ("~/.cursor/mcp.json", "${env:X402_PRIVATE_KEY}", _FROM_ENVIRONMENT),
    Host.VSCODE: (
        ".vscode/mcp.json",
        "${input:x402-private-key}",
        "VS Code asks for the wallet key once and stores it.",
    ),
}
_VSCODE_PROMPT = {
    "type": "promptString",
    "id": "x402-private-key",
    "description": "The private key of a wallet with a little USDC on Base (empty for the free tools only)",
    "password": True,
}


def config(session: Session, host: Annotated[Host, typer.Argument(help="The MCP host.")]) -> None:
    """Print the MCP server's entry for a host, with this shell's settings."""
    place, key, advice = _HOSTS[host]
    command, *arguments = _server_command()
    env = {"X402_MAX_USD": session.max_usd} if session.max_usd else {}
    if not session.sandbox:
        session.screen.warn(*session.settings.warnings)
        portable, secrets = portable_variables({**os.environ, **env})
        env = {"X402_PRIVATE_KEY": key, **portable}
        if session.settings.signer:
            address, variables = _signer(session.settings)
            env = variables | portable
            advice = f"The server will then pay from {address}. Add any variables that your signer itself reads."
        elif path := _key_path(session.settings):
            env = {"X402_PRIVATE_KEY_FILE": str(path), **portable}
            advice = f"The server will then pay from the wallet in {path}."
        if session.settings.solana_key_file:
            if session.settings.problems:
                raise SettingsError(
                    "invalid_settings", " ".join(session.settings.problems), "Correct this, and try again."
                )
            env["X402_SOLANA_KEY_FILE"] = str(session.settings._solana_key_path)
        if left_out := [name for name in secrets if name not in env]:
            advice += f" Add {' and '.join(left_out)} yourself if the server needs it: a secret is never printed."
    server = {"command": command, "args": arguments + ["--sandbox"] * session.sandbox, "env": env}
    block: dict[str, Any] = {"mcpServers": {"x402-trust": server}}
    if host is Host.VSCODE:
        inputs = [_VSCODE_PROMPT] if "X402_PRIVATE_KEY" in env else []
        block = {"inputs": inputs, "servers": {"x402-trust": {"type": "stdio", **server}}}
    session.screen.json(block)
    session.screen.note(f"Merge this into {place}. {'The sandbox needs no wallet key.' if session.sandbox else advice}")
    if not session.sandbox and (proposal := _daily_cap_proposal(session.settings)):
        session.screen.note(proposal)


def _daily_cap_proposal(settings: Settings) -> str | None:
    """The cap is not put into the entry, where it would silently undercut a higher one that the owner has stored."""
    limits = settings._limits
    if limits.daily is not None:
        return None
    amount = dollars(limits.total or parsers.units(Settings.max_total_usd)).removeprefix("$")
    return (
        "X402_MAX_TOTAL_USD starts from zero whenever the host starts the server, and some do that for every call. "
        f'For a cap that lasts, add "X402_MAX_DAILY_USD": "{amount}" to "env", or store one with '
        f"`x402-trust budget --daily-usd {amount}`."
    )


def _signer(settings: Settings) -> tuple[str, dict[str, str]]:
    """Return the signer's address, and the variables with which the server finds it from any working directory."""
    from x402_trust.methods.evm.named_signer import open_wallet

    settings, wallet = open_wallet(settings)
    if wallet is None:
        raise SettingsError("invalid_settings", " ".join(settings.problems), "Correct this, and try again.")
    variables = {"X402_SIGNER": str(settings.signer)}
    if path := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in path.split(os.pathsep))
    return wallet.address, variables


def _key_path(settings: Settings) -> Path | None:
    """Return the wallet key's file that this shell names. If the shell has no wallet, use the one from `wallet new`."""
    if not settings.private_key_file:
        return unnamed_wallet(settings)
    if settings.problems:
        raise SettingsError("invalid_settings", " ".join(settings.problems), "Correct this, and try again.")
    return settings._key_path


def _server_command() -> list[str]:
    """The command has a full path, because MCP hosts do not start servers with the PATH of the user's shell."""
    script = shutil.which("x402-trust-mcp", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-m", "x402_trust.server"]
