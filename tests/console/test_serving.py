"""The command `console`, and the console beside an MCP server."""

import signal
import stat
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.support.console import PASSWORD, Visitor, free_port, words
from tests.support.served import Served
from tests.support.stage import SHOP, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]


@contextmanager
def signed_in(port):
    """Waits until a console answers on this port."""

    def sign_in():
        with suppress(httpx.TransportError):
            return owner.sign_in()

    with Visitor(f"http://127.0.0.1:{port}") as owner:
        wait_for(sign_in, 60)
        yield owner


def test_the_commands_link_signs_in_once_and_the_sandbox_has_a_history(spawn):
    process = spawn("--sandbox", "console", "--port", "0")
    link = httpx.URL(process.stdout.readline().decode().strip())

    with Visitor(link.copy_with(path="/")) as owner, Visitor(link.copy_with(path="/")) as second:
        first_page = words(owner.get(link))
        assert all(text in first_page for text in ("Play money", "Waiting for your answer", "research"))
        assert "used already" in words(second.get(link)) and second.sign_in("").status_code == 400
        assert "Show older" in owner.read("/purchases") and "prices.example.com" in owner.read("/sellers")
        assert "0x" not in owner.read("/wallet")
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), b"Traceback" in process.stderr.read()) == (0, False)


def test_a_server_without_a_password_opens_no_port(serve):
    port = free_port()
    assert serve(console_port=port, fetch_max_usd="0.05").call("x402_fetch", url=SHOP)["paid"]

    with pytest.raises(httpx.ConnectError):
        httpx.get(f"http://127.0.0.1:{port}/", trust_env=False)


def test_the_first_server_serves_it_and_the_second_takes_over(stage, serve, tmp_path):
    settings = {"console_password": PASSWORD, "console_port": free_port(), "fetch_max_usd": "0.05"}
    first = serve(**settings)
    with (
        signed_in(settings["console_port"]),
        Served(stage.env(http_token="t", **settings), tmp_path / "log", "--stateless") as second,
    ):
        wait_for(lambda: "not serving the console" in second.log.read_text(), 60)
        assert second.call("t", "x402_fetch", url=SHOP)["paid"]

        first.close()

        with signed_in(settings["console_port"]) as owner:
            assert "shop.example.com/item" in owner.read("/purchases")
        assert PASSWORD not in second.log.read_text()


def test_a_wallet_that_is_made_in_the_console_is_used_by_every_running_server(stage, serve, tmp_path):
    path = tmp_path / "new" / "desktop.key"
    settings = {"private_key": None, "private_key_file": path, "console_port": free_port(), "fetch_max_usd": "0.05"}
    hosts = [serve(**settings, console_password=password) for password in (PASSWORD, PASSWORD, None)]
    assert not any(host.call("x402_fetch", url=SHOP)["paid"] for host in hosts)

    with signed_in(settings["console_port"]) as owner:
        assert "/freeze" not in owner.forms("/")
        offer = owner.get("/wallet")
        made, key = owner.submit(offer, "/wallet"), path.read_text()
        assert owner.submit(offer, "/wallet").status_code == 400

    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode), key.strip()[2:] in made.text) == (key, 0o600, False)
    address = hosts[0].call("x402_spend")["address"]
    assert address in words(made) and "QR code" in made.text
    stage.token.balances[address.lower()] = 1_000_000
    assert [host.call("x402_fetch", url=SHOP)["paid"] for host in hosts] == [True, True, False]
