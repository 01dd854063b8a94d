"""What the faces say while a seller that has been paid is still working."""

import asyncio
import select
import signal

import pytest

from tests.support.host import payload
from tests.support.served import Served, sdk_client
from tests.support.stage import GOODS, SHOP, Hold, wait_for, when_paid

pytestmark = pytest.mark.slow

CAP = ("--max-usd", "0.01")


@pytest.fixture
def slow(stage, shop):
    stage.on_seller = when_paid(hold := Hold())
    yield hold
    hold.release()


def read_until(process, words):
    said = b""
    while words not in said:
        assert select.select([process.stderr], [], [], 20)[0], f"the command is silent after {said}"
        more = process.stderr.raw.read(4096)
        assert more, f"the command has ended after {said}"
        said += more


def test_a_host_that_gave_a_token_is_sent_progress(slow, serve):
    host = serve(fetch_max_usd="0.05")
    silent = host.start("x402_fetch", url=f"{SHOP}?without=token")
    call = host.start("x402_fetch", url=SHOP, meta={"progressToken": "p"})

    wait_for(lambda: len(host.notifications) >= 2, 20)
    slow.release()

    assert payload(call.result(60)["result"])["paid"] and payload(silent.result(60)["result"])["paid"]
    sent = [message["params"] for message in host.notifications]
    assert {progress["progressToken"] for progress in sent} == {"p"}
    assert sent[0]["progress"] < sent[1]["progress"]


def test_over_http_a_server_that_is_stopping_sends_progress_and_then_the_answer(stage, slow, tmp_path):
    async def buy(server):
        stopping = False

        async def on_progress(*_):
            nonlocal stopping
            if stopping:
                slow.release()
            elif slow.arrived.is_set():
                stopping = True
                server.process.terminate()

        async with sdk_client(server.address, "t") as client:
            await client.list_tools()
            return await client.call_tool("x402_fetch", {"url": SHOP}, 30, progress_callback=on_progress)

    with Served(stage.env(http_token="t", fetch_max_usd="0.05"), tmp_path / "log") as server:
        assert asyncio.run(buy(server)).structured_content["paid"]
        assert server.process.wait(60) == 0


def test_the_command_says_that_it_waits_and_after_ctrl_c_saves_the_answer(stage, slow, spawn):
    command = spawn("fetch", SHOP, *CAP)
    assert slow.arrived.wait(60)
    read_until(command, b"Still waiting")

    command.send_signal(signal.SIGINT)
    read_until(command, b"in order to save it")
    slow.release()

    assert command.wait(60) == 130
    repeat = stage.buyer().fetch(SHOP)
    assert (repeat.json(), repeat.charged, len(stage.sales)) == (GOODS, False, 1)


def test_ctrl_c_after_that_warning_stops_at_once_and_a_repeat_signs_nothing_new(stage, slow, spawn):
    command = spawn("fetch", SHOP, *CAP)
    assert slow.arrived.wait(60)
    command.send_signal(signal.SIGINT)
    read_until(command, b"Ctrl-C again")
    signed = stage.signed

    command.send_signal(signal.SIGINT)

    assert command.wait(20) == 130
    stage.on_seller = None
    assert (stage.buyer().fetch(SHOP).json(), stage.signed) == (GOODS, signed)
