import json
import signal
import sys
import time
from types import SimpleNamespace

import pytest

from tests.support.stage import Raw, once, url
from x402_trust.cli.exits import Exit
from x402_trust.cli.screen import Screen

pytestmark = pytest.mark.slow

HOOK = "https://hooks.example.com/a-private-path"


@pytest.fixture
def watch_id(cli):
    return cli("watch", "create", url(1), "--json", max_usd="0.20").json["result"]["watch_id"]


def test_the_life_of_a_watch(cli, stage, watch_id):
    assert f"{watch_id} active 30 {url(1)}" in cli("watch", "list").words
    assert "watch_created" in cli("watch", "events", watch_id, "--new").out
    assert "no events" in cli("watch", "events", watch_id, "--new").out
    edited = cli("watch", "edit", watch_id, "--webhook", HOOK)
    assert "Pushed to webhook_url" in edited.words and HOOK not in edited.out
    assert "Pushed to" not in cli("watch", "edit", watch_id, "--webhook", "").out
    assert cli("watch", "edit", watch_id).code == Exit.ARGUMENTS
    assert cli("watch", "renew", watch_id, max_usd="0.20").code == 0 and "active 60" in cli("watch", "list").words
    assert cli("watch", "cancel", watch_id).code == 0 and "cancelled" in cli("watch", "list").out
    assert stage.signed == 400_000


def test_the_secret_is_shown_only_on_request(cli, stage, tmp_path):
    stage.edit_answer = lambda answer: answer.update(next_steps=[f"Send Bearer {answer['secret']}"])
    runs = [
        cli("watch", "create", url(1), max_usd="0.20"),
        cli("saved", 1),
        cli("saved", 1, "--json"),
        cli("saved", 1, "--export", tmp_path / "watch.json"),
    ]
    secret = json.loads((tmp_path / "watch.json").read_bytes())["secret"]
    assert [(run.code, secret in run.out + run.err) for run in runs] == [(0, False)] * 4
    assert "Secret sandbox_" in cli("watch", "create", url(2), "--show-secret", max_usd="0.20").words


def test_a_secret_that_could_not_be_stored_is_shown(cli, stage):
    stage.on_paid = lambda seen, serve: stage.alter("DROP TABLE watches") or serve()
    run = cli("watch", "create", url(1), max_usd="0.20")
    assert "Secret sandbox_" in run.words and "could not be stored" in run.err


def test_a_watch_from_elsewhere_needs_its_secret_once(cli, stage):
    assert "--secret is needed" in cli("watch", "events", "w_far").err
    secret = stage.service.watches.secret_of("w_far")
    assert cli("watch", "events", "w_far", "--secret", "-", stdin=f"{secret}\n".encode()).code == 0
    assert cli("watch", "events", "w_far").code == 0


def test_follow_outlasts_an_outage_and_prints_each_event_once(cli, stage, watch_id, monkeypatch):
    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 1:
            stage.service.watches.observe(watch_id, "delisting", int(time.time() * 1000))
            stage.on_request = once(lambda seen, serve: Raw(429, headers={"Retry-After": "90"}))
        if len(pauses) == 3:
            stage.on_request = lambda seen, serve: Raw(401)

    pauses = []
    monkeypatch.setattr("x402_trust.cli.commands.watch_events.time", SimpleNamespace(sleep=pause))
    run = cli("watch", "events", watch_id, "--follow", "--json")
    *events, error = map(json.loads, run.out.splitlines())
    kinds = [event["type"] for event in events]
    assert error["status"] == 401
    assert (kinds, pauses, run.code) == (["price_change", "watch_created", "delisting"], [60, 90, 60], Exit.SERVICE)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_follow(spawn, watch_id):
    process = spawn("watch", "events", watch_id, "-f")
    assert b"price_change" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=60)[1] and process.returncode == Exit.INTERRUPTED


@pytest.mark.parametrize(("channels", "shown"), [({}, None), ({"webhook_urls": [HOOK], "slack": 0}, "webhook_urls")])
def test_only_real_channels_are_shown_as_pushed_to(cli, stage, channels, shown):
    delivery = {"poll": True, "connection_test": [{"ok": True}], **channels}
    stage.edit_answer = lambda answer: answer.update(delivery=delivery)
    run = cli("watch", "create", url(1), max_usd="0.20")
    pushed = [line.split(maxsplit=2)[2].strip() for line in run.out.splitlines() if "Pushed to" in line]
    assert (run.code, pushed) == (0, [shown] if shown else [])


@pytest.mark.parametrize(("typed", "code", "signed"), [(b"\n", Exit.NOT_PAID, 200_000), (b"y\n", 0, 400_000)])
def test_a_terminal_is_asked_before_a_second_watch(cli, stage, watch_id, monkeypatch, typed, code, signed):
    monkeypatch.setattr(Screen, "interactive", True)
    run = cli("watch", "create", url(1).replace("api", "API") + "/", stdin=typed, max_usd="0.20")
    assert f"{watch_id} already follows" in run.err and (run.code, stage.signed) == (code, signed)


@pytest.mark.parametrize("case", ["--yes", "no terminal", "another endpoint", "cancelled", "expired"])
def test_otherwise_a_watch_is_bought_without_a_question(cli, stage, watch_id, monkeypatch, clock, case):
    monkeypatch.setattr(Screen, "interactive", case != "no terminal")
    if case == "cancelled":
        cli("watch", "cancel", watch_id)
    clock.jump(31 * 86_400 if case == "expired" else 0)
    options = ["--yes"] if case == "--yes" else []
    run = cli("watch", "create", url(2 if case == "another endpoint" else 1), *options, max_usd="0.20")
    assert (run.code, stage.signed) == (0, 400_000) and "[y/N]" not in run.err
