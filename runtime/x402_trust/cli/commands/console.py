"""The `console` command, and the `operators` commands that let other people into it."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, moment, table

if TYPE_CHECKING:
    from socket import socket

    from x402_trust.console.access import Access

Name = Annotated[str, typer.Argument(metavar="NAME", help="The operator's name, which the audit records.")]


def console(
    session: Session,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: X402_CONSOLE_PORT, or 8403. 0 picks a free one.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the owner's web pages, and print a link that signs in once."""
    import asyncio

    from x402_trust.console.access import Access
    from x402_trust.http.listening import listen

    settings = session.settings
    session.screen.warn(*settings.warnings)
    hint = "A server with X402_CONSOLE_PASSWORD may be serving the console there. Or choose another with --port."
    with listen(host, settings.console_port if port is None else port, hint) as listener, suppress(KeyboardInterrupt):
        asyncio.run(_serve(session, listener, host, Access(settings.console_password)))


async def _serve(session: Session, listener: "socket", host: str, access: "Access") -> None:
    from x402_trust.client.internal import ServerClient
    from x402_trust.console import invented, serving
    from x402_trust.core import Core
    from x402_trust.http.listening import origin_of
    from x402_trust.owner.coverage import require_the_owner

    settings = session.settings
    client = ServerClient.sandbox(settings) if session.sandbox else ServerClient(settings)

    async def core() -> Core:
        client.pick_up_a_new_wallet()
        return client.core

    client.start_alerts()
    try:
        if client.core.agent:
            require_the_owner(client.core, "get a link to the console")
        if session.sandbox:
            await invented.fill(await core())
        origin = settings.console_url or origin_of(listener).replace("0.0.0.0", "127.0.0.1")
        link = f"{origin}/sign-in/{access.new_link_secret()}"
        session.screen.json({"url": link}) if session.screen.as_json else session.screen.write(f"{link}\n")
        session.screen.note("Open this link in a browser. It signs you in once, within 15 minutes. Ctrl-C stops.")
        await serving.serve(core, access, listener, host, settings.console_url)
    finally:
        await client.aclose()


def add(
    session: Session,
    name: Name,
    role: Annotated[
        str, typer.Option(metavar="viewer|approver", help="An approver may also answer questions, and freeze.")
    ],
) -> None:
    """Add an operator, and print their token for the console, once."""
    from x402_trust.owner import operators

    token = session.do(operators.add, name, role)
    document = {"name": name.strip().lower(), "role": role.strip().lower(), "token": token}
    session.screen.json(document) if session.screen.as_json else session.screen.write(f"{token}\n")
    session.screen.note("They sign in with this token in place of the password. It is not shown again.")


def list_(session: Session) -> None:
    """List the operators and their roles."""
    from x402_trust.owner import operators

    session.note_if_sandbox()
    found = session.do(operators.listing)
    rows = ((each.name, each.role, moment(each.created_at)) for each in found)
    view = table(("Operator", "Role", "Added"), rows, "There are no operators.")
    session.report({"operators": [each.to_json() for each in found]}, view)


def remove(session: Session, name: Name) -> None:
    """Remove an operator. That also ends their sessions."""
    from x402_trust.owner import operators

    session.do(operators.remove, name)
    session.report({"removed": name}, cell(f"Removed {name}."))
