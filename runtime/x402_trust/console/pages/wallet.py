"""The wallet: making it, funding it, and taking money out. Nothing here reads the wallet key."""

import asyncio

import segno
from markupsafe import Markup
from starlette.responses import Response

from x402_trust.base import parsers
from x402_trust.base.money import dollars
from x402_trust.console.routes import PageRequest, Route
from x402_trust.errors import ArgumentError, read_argument
from x402_trust.owner import spend, wallets, withdrawals


async def overview(request: PageRequest) -> Response:
    core = request.core
    account = await spend.account(core)
    address = wallets.address_to_fund(account)
    return request.render(
        "wallet.html",
        spend=account,
        chain=wallets.chain_to_fund(core.settings),
        qr_code=address and _qr_code(address),
        other_qr_codes={} if core.sandbox else {each.address: _qr_code(each.address) for each in account.other_wallets},
        solana_key_file=None if core.sandbox else core.settings._solana_key_path,
        key_file=None if core.sandbox else core.settings._key_path,
        can_be_made=core.settings._awaits_a_key_file,
        withdrawals=await withdrawals.listing(core),
    )


async def make(request: PageRequest) -> Response:
    await asyncio.to_thread(wallets.create_the_named, request.core.settings)
    return request.done("/wallet", "Your wallet is made. Back up its file before you send money to it.")


async def review(request: PageRequest) -> Response:
    """The first step of a withdrawal signs nothing. It shows the checked address, and asks for the password."""
    amount = None if request.typed("everything") else request.typed("amount")
    plan = await withdrawals.plan(request.core, request.typed("to"), amount, request.typed("facilitator") or None)
    request.fields = {
        "to": plan.to,
        "units": str(plan.units),
        "facilitator": plan.facilitator or "",
        "key": plan.key,
        "route": plan.route,
    }
    return await _confirmation(request)


async def _confirmation(request: PageRequest) -> Response:
    return request.render("withdrawal.html", units=_units(request), chain=wallets.chain_to_fund(request.core.settings))


async def withdraw(request: PageRequest) -> Response:
    if not request.access.is_the_password(request.typed("password")):
        raise ArgumentError("wrong_password", "That is not the password.", "Nothing was sent.")
    to, units, facilitator = request.typed("to"), _units(request), request.typed("facilitator") or None
    # A withdrawal that has begun is finished, even if the browser goes away.
    sent = await asyncio.shield(withdrawals.send(request.core, to, units, facilitator, request.typed("key")))
    if sent.state == "settled":
        return request.done("/wallet", f"Sent {dollars(units)} to {sent.to}.")
    return request.done("/wallet", "The withdrawal is not confirmed yet. The list below shows what becomes of it.")


def _units(request: PageRequest) -> int:
    return read_argument("The amount", parsers.whole, request.typed("units"))


def _qr_code(address: str) -> Markup:
    drawing = segno.make_qr(address).svg_inline(omitsize=True, light="#fff", title="The address as a QR code")
    return Markup(drawing)


ROUTES = [
    Route("GET", "/wallet", overview),
    Route("POST", "/wallet", make, "manage", overview),
    Route("POST", "/withdrawal", review, "manage", overview),
    Route("POST", "/withdrawal/send", withdraw, "manage", _confirmation),
]
