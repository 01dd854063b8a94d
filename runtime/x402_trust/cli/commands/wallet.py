"""The `wallet` commands, which make a wallet and show it. They never print the wallet key."""

import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from x402_trust.base import key_file, solana
from x402_trust.base.chains import Chain
from x402_trust.base.money import dollars
from x402_trust.base.text import plain
from x402_trust.base.variables import VARIABLES
from x402_trust.cli import files
from x402_trust.cli.options import parsed_by
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, facts
from x402_trust.cli.views.wallet import wallet as wallet_view
from x402_trust.errors import ArgumentError, SettingsError
from x402_trust.settings import unnamed_wallet

_SHOWN = {
    *("address", "network", "balance_usd", "other_wallets", "auto_pay", "frozen"),
    *("caps", "room", "levels", "wallets", "warnings"),
}


def _file(text: str) -> Path:
    if text == files.STANDARD_STREAM:
        raise ValueError("must be a file, as a wallet key is never printed")
    return key_file.locate(text)


def new(
    session: Session,
    file: Annotated[
        Path | None,
        typer.Option(metavar="PATH", parser=parsed_by(_file), help="By default, a file in your settings directory."),
    ] = None,
    on_solana: Annotated[
        bool, typer.Option("--solana", help="Make a second wallet, to pay sellers on Solana.")
    ] = False,
) -> None:
    """Make a wallet key in a private file, and show where to send USDC."""
    from x402_trust.owner import wallets

    if session.sandbox:
        raise ArgumentError(
            "invalid_arguments", "The sandbox has its own wallet.", "Leave out --sandbox for a real one."
        )
    chain = wallets.chain_to_fund(session.settings)
    address, path = (wallets.create_on_solana if on_solana else wallets.create)(file)
    session.report(
        {"address": address, "network": solana.NETWORK if on_solana else chain.network, "file": str(path)},
        facts(("Address", address), ("Key file", path)),
        *(_funding_on_solana(address) if on_solana else _funding(address, chain)),
        cell("Back the file up: it is the only copy of the wallet key, and whoever has it can spend the money."),
    )
    _say_how_to_use(session, path, on_solana=on_solana)


def show(session: Session) -> None:
    """Show the wallet's address, balance and caps."""
    from x402_trust.owner import wallets

    settings = session.settings
    if unnamed := None if session.sandbox else unnamed_wallet(settings):
        # This command signs nothing, so it can safely show the file from `wallet new` that no setting names yet.
        session.settings = settings = replace(settings, private_key_file=unnamed)
    overview = session.call(lambda client: client.spend())
    address = overview.address
    if address is None:
        if problems := session.client.settings.problems:
            hint = f"The key file is {unnamed}." if unnamed else "Correct this, and try again."
            raise SettingsError("invalid_settings", " ".join(problems), hint)
        if not overview.wallets:
            raise SettingsError("no_wallet", "There is no wallet.", "Make one with `x402-trust wallet new`.")
    overview = overview.model_copy(update={"auto_pay": overview.auto_pay and not unnamed})
    session.screen.warn(*(warning for warning in overview.warnings if warning not in settings.warnings))
    path = None if session.sandbox else settings._key_path
    solana_path = settings._solana_key_path if overview.other_wallets and not session.sandbox else None
    signer = settings._signer if address and not session.sandbox else None
    to_a_seller = dollars(settings._fetch.per_call) if settings._fetch and address else None
    to_fund = wallets.address_to_fund(overview)
    session.report(
        {
            **overview.model_dump(mode="json", by_alias=True, include=_SHOWN),
            "file": path and str(path),
            **({"signer": signer} if signer else {}),
            **({"solanaFile": str(solana_path)} if solana_path else {}),
        },
        wallet_view(
            overview,
            ("Key file", path),
            ("Key file for Solana", solana_path),
            ("Signer", signer),
            ("Cap for a seller", to_a_seller),
        ),
        *(_funding(to_fund, wallets.chain_to_fund(settings), has_key=not signer) if to_fund else ()),
        *(_funding_on_solana(overview.other_wallets[0].address) if solana_path else ()),
    )
    if unnamed:
        _say_how_to_use(session, unnamed)


def _funding(address: str, chain: Chain, *, has_key: bool = True) -> list[Text]:
    return [
        _qr_code(address),
        cell(f"Send a few dollars of USDC to this address, on {chain.name} and no other network.", "bold"),
        cell("No ETH is needed to pay."),
        *([cell("To get unspent money out, use `x402-trust wallet withdraw`.")] if has_key else []),
    ]


def _funding_on_solana(address: str) -> list[Text]:
    return [
        _qr_code(address),
        cell(f"To pay on Solana, send USDC to {address}, on Solana and no other network.", "bold"),
        cell("No SOL is needed to pay. Reports are still paid from your wallet on Base."),
        cell(
            "To get unspent money out of this wallet, use its key file with the Solana CLI's `spl-token transfer`. "
            "That transfer needs a little SOL."
        ),
    ]


def _qr_code(address: str) -> Text:
    """Draw the address as a QR code. The text is empty if the terminal cannot show block characters."""
    import segno

    drawing = io.StringIO()
    if sys.stdout.encoding.lower().startswith("utf"):
        segno.make_qr(address).terminal(drawing, compact=True)
    return Text(drawing.getvalue(), "bright_white on black", no_wrap=True, overflow="crop", end="")


def _say_how_to_use(session: Session, path: Path, *, on_solana: bool = False) -> None:
    if not session.screen.as_json:
        setting, rivals = ("solana_key_file", ()) if on_solana else ("private_key_file", ("private_key", "signer"))
        in_the_way = [VARIABLES[name] for name in rivals if getattr(session.settings, name)]
        first = "".join(f"unset {variable} and " for variable in in_the_way)
        session.screen.show(cell(f"Nothing pays from this wallet until you {first}name its file:"))
        # This command is not wrapped, so that it can be copied.
        session.screen.write(f"  {plain(key_file.naming(path, VARIABLES[setting]))}\n")
