"""A payment stays open until the library has returned its answer, or the command line has written it."""

import asyncio
import itertools
import os
import signal

import pytest

from tests.support.stage import Hold, url


def test_a_call_that_is_cancelled_at_any_moment_and_repeated_pays_once(stage):
    async def sweep():
        async with stage.async_client(max_usd="0.20", max_total_usd="100", max_calls=1000) as client:
            await client.watch_renew(watch_id="w_0")
            delay, outrun = 0, 0
            for n in itertools.count(1):
                before = stage.signed
                call = asyncio.create_task(client.watch_renew(watch_id=f"w_{n}"))
                await asyncio.sleep(delay)
                returned = not call.cancel()
                await asyncio.wait([call])
                await client.watch_renew(watch_id=f"w_{n}")

                assert stage.signed - before == 200_000 * (1 + returned)
                delay, outrun = delay * 1.1 + 0.0002, outrun + returned
                if outrun == 3:
                    return

    asyncio.run(sweep())


@pytest.mark.parametrize("seconds", [400, 29 * 86_400])
def test_a_cancelled_creation_is_free_to_repeat_after_its_authorization_has_expired(stage, clock, seconds):
    stage.on_paid = hold = Hold(served=True)

    async def cancel_a_creation():
        async with stage.async_client(max_usd="0.20") as client:
            call = asyncio.create_task(client.watch_create(endpoint=url(1)))
            await asyncio.to_thread(hold.arrived.wait, 60)
            call.cancel()
            await asyncio.wait([call])
            hold.release()

    asyncio.run(cancel_a_creation())
    clock.jump(seconds)
    client = stage.client(max_usd="0.20")
    [stored] = client.watch_list()

    repeat = client.watch_create(endpoint=url(1))

    assert (repeat.data.watch_id, repeat.charged, stage.signed) == (stored.watch_id, False, 200_000)
    assert client.watch_create(endpoint=url(1)).charged


@pytest.mark.slow
@pytest.mark.parametrize("end", ["Ctrl-C", "closed pipe"])
def test_a_command_that_could_not_show_its_answer_is_free_to_repeat(stage, spawn, cli, end):
    stage.on_paid = hold = Hold(served=True)
    unread, output = os.pipe()
    command = spawn("watch", "renew", "w_1", env={"X402_MAX_USD": "0.20"}, stdout=output)
    os.close(output)
    assert hold.arrived.wait(60)
    if end == "Ctrl-C":
        command.send_signal(signal.SIGINT)
    os.close(unread)
    hold.release()
    assert command.wait(60) != 0

    charged = [cli("watch", "renew", "w_1", "--json", max_usd="0.20").json["charged"] for _ in range(2)]

    assert (charged, stage.signed) == ([False, True], 400_000)
