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
    # If a key file has appeared and is not in use, reading the settings again tells us what is wrong with it.
    settings = core.settings._with_the_new_key_file() or core.settings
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
        can_be_made=settings._awaits_a_key_file,
        problems=settings.problems,
        withdrawals=await withdrawals.listing(core),
    )


async def make(request: PageRequest) -> Response:
    await asyncio.to_thread(wallets.create_the_named, request.core.settings)
    return request.done("/wallet", "Your wallet is made. Back up its file before you send money to it.")


async def review(request: PageRequest) -> Response:
    """The first step of a withdrawal signs nothing. It shows the checked address, and asks for the password."""
    amount = None if request.typed("everything") else request.typed("amount")
    to, facilitator = request.typed("to"), request.typed("facilitator") or None
    last_seen = read_argument("The last withdrawal", parsers.whole, request.typed("last_seen") or 0)
    plan = await withdrawals.plan(request.core, to, amount, facilitator, last_seen)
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
    sent = await withdrawals.send(request.core, to, units, facilitator, request.typed("key"))
    outcomes = {
        "settled": f"The withdrawal of {dollars(units)} to {sent.to} went through.",
        "unknown": "The withdrawal is not confirmed yet. The list below shows what becomes of it.",
        "void": "That withdrawal has expired, and no money moved. You can make a new one.",
    }
    return request.done("/wallet", outcomes[sent.state])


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
