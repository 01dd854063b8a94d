"""Watches outlive the chat that made them."""

import time

import pytest

from tests.support.stage import Response, url

DAY = 86_400


@pytest.fixture
def client(stage):
    return stage.client(max_usd="0.20")


@pytest.fixture
def watch_id(client):
    return client.watch_create(endpoint=url(1)).data.watch_id


def happen(stage, watch_id, kind):
    stage.service.watches.observe(watch_id, kind, int(time.time() * 1000) + 1)


def kinds(events):
    return [event.type for event in events]


@pytest.mark.slow
def test_after_a_kill_a_watch_is_listed_and_polled_by_its_id_alone(stage, serve):
    first = serve(max_usd="0.20")
    made = first.call("x402_watch_create", endpoint=url(1))
    first.kill()
    watch_id, secret = made["result"]["watch_id"], made["result"]["secret"]
    second = serve()

    (listed,) = second.call("x402_watch_list")["watches"]
    events = second.call("x402_watch_events", watch_id=watch_id)
    second.call("x402_saved", id=made["savedId"])

    assert (listed["watchId"], listed["endpoint"], listed["daysLeft"]) == (watch_id, url(1), 30)
    assert events["watch_events"][0]["type"] == "watch_created"
    assert stage.seen[-1].headers["authorization"] == f"Bearer {secret}"
    assert secret.encode() not in b"".join(second.lines)


def test_creating_and_renewing_are_never_cached(stage, client, watch_id):
    assert client.watch_create(endpoint=url(1)).data.watch_id != watch_id
    assert client.watch_renew(watch_id=watch_id).charged
    assert client.watch_renew(watch_id=watch_id).charged
    assert stage.signed == 800_000


def test_new_only_uses_both_cursors_and_a_plain_poll_uses_neither(stage, client, watch_id):
    client.watch_events(watch_id=watch_id, new_only=True)
    happen(stage, watch_id, "delisting")
    happen(stage, watch_id, "watch_expiring")

    new = stage.client().watch_events(watch_id=watch_id, new_only=True).data
    everything = client.watch_events(watch_id=watch_id).data

    assert (kinds(new.events), kinds(new.watch_events)) == (["delisting"], ["watch_expiring"])
    assert kinds(everything.events) == ["price_change", "delisting"]
    assert "?" not in stage.seen[-1].target


def test_a_poll_that_skips_events_leaves_them_new(stage, client, watch_id):
    happen(stage, watch_id, "delisting")
    client.watch_events(watch_id=watch_id, since=2)

    assert kinds(client.watch_events(watch_id=watch_id, new_only=True).data.events) == ["price_change", "delisting"]


def test_new_events_come_once_and_none_is_lost_by_stopping_early(stage, client, watch_id):
    events = client.new_events(watch_id=watch_id)
    next(events)
    events.close()

    assert sorted(kinds(client.new_events(watch_id=watch_id))) == ["price_change", "watch_created"]
    assert kinds(client.new_events(watch_id=watch_id)) == []
    happen(stage, watch_id, "delisting")
    assert kinds(client.new_events(watch_id=watch_id)) == ["delisting"]


def test_edit_renew_cancel_and_time_update_the_record(client, watch_id, clock):
    def record():
        (watch,) = client.watch_list()
        return watch.status, watch.days_left, watch.events

    client.watch_edit(watch_id=watch_id, events=["delisting"])
    assert record() == ("active", 30, ["delisting"])
    clock.jump(31 * DAY)
    assert record() == ("expired", 0, ["delisting"])
    client.watch_renew(watch_id=watch_id)
    assert record() == ("active", 29, ["delisting"])
    client.watch_cancel(watch_id=watch_id)
    assert record() == ("cancelled", 29, ["delisting"])


def test_a_secret_from_elsewhere_is_kept_once_it_has_worked(stage, client):
    client.watch_events(watch_id="w_old", secret=stage.service.watches.secret_of("w_old"))

    assert client.watch_cancel(watch_id="w_old").raw["status"] == "cancelled"


def test_a_second_create_answer_cannot_overwrite_a_stored_secret(stage, client, watch_id):
    stage.on_paid = lambda _, serve: Response(200, (honest := serve()).body | {"watch_id": watch_id}, honest.headers)
    client.watch_create(endpoint=url(2))

    assert client.watch_events(watch_id=watch_id).data.events


def test_unverified_events_come_with_a_warning(stage, watch_id):
    stage.on_request = lambda _, serve: Response(200, serve().body | {"signature": {}})

    with pytest.warns(RuntimeWarning, match="UNVERIFIED"):
        assert kinds(stage.client(verify="warn").new_events(watch_id=watch_id))
