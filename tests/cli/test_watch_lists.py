"""Many watches at once: buying them from a list, reading them all, and seeing which expire."""

import json
from types import SimpleNamespace

import pytest

from tests.support.stage import DROP, Raw, settle_then, url
from x402_trust.cli.exits import Exit
from x402_trust.cli.screen import Screen

pytestmark = pytest.mark.slow

A, B, C = url(1), url(2), url(3)
LIST = f"Vendors\n\nname;url\na;{A}\nb;{B}\nagain;{A.replace('api', 'API')}/\nc;{C}\n".encode()


@pytest.fixture
def create(cli):
    return lambda *options, **settings: cli("watch", "create", "-", *options, stdin=LIST, **{"max_usd": 1} | settings)


@pytest.fixture
def ids(create):
    return [made["result"]["watch_id"] for made in create("--json").json["created"]]


def endpoints(rows):
    return [row["endpoint"] for row in rows]


def test_the_price_comes_first_and_no_endpoint_is_watched_twice(cli, create, stage):
    first = cli("watch", "create", B, "--json", max_usd="0.20").json["result"]["watch_id"]
    price = "Price: $0.40 to watch 2 endpoints for 30 days (not bought: 1 already watched, 1 repeated)"
    assert price in create("--dry-run").words and stage.signed == 200_000
    assert "Price: $0.20" in cli("watch", "create", B, "--dry-run").out
    run = create("--json", "--event", "delisting")
    assert price in " ".join(run.err.split()) and (run.code, run.json["costUsd"], stage.signed) == (0, 0.4, 600_000)
    assert (endpoints(run.json["created"]), run.json["skipped"]) == ([A, C], [{"endpoint": B, "watchId": first}])
    assert [made["result"]["subscribed_events"] for made in run.json["created"]] == [["delisting"]] * 2
    assert create(private_key=None).code == 0 and stage.signed == 600_000
    cli("watch", "cancel", first)
    assert endpoints(create("--json").json["created"]) == [B]


@pytest.mark.parametrize("settings", [{"max_usd": "0.59"}, {"max_total_usd": "0.59"}, {"max_calls": 2}], ids=str)
def test_a_list_that_a_cap_would_stop_is_not_begun(create, stage, settings):
    assert (create(**settings).code, stage.payments) == (Exit.NOT_PAID, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([A, B, "--event", "nonsense"], "--event"),
        ([A, B, "--idempotency-key", "k"], "is for one URL"),
        ([A, "https://a b"], "argument 2"),
        (["missing.xlsx"], "cannot be read"),
        (["example.com/v1"], "is not a URL that starts with"),
        (["example.com/v1", "--dry-run"], "is not a URL that starts with"),
    ],
)
def test_bad_input_pays_nothing(cli, stage, arguments, cause):
    run = cli("watch", "create", *arguments, max_usd=1)
    assert (run.code, stage.seen) == (Exit.ARGUMENTS, []) and cause in run.err


@pytest.mark.parametrize(
    ("options", "typed", "signed"), [([], b"\n", 0), ([], b"y\n", 250_000), (["--yes"], b"", 500_000)]
)
def test_a_terminal_pays_no_more_than_it_agreed_to(cli, stage, monkeypatch, options, typed, signed):
    monkeypatch.setattr(Screen, "interactive", True)
    stage.offer(amount="250000")
    cli("watch", "create", A, B, *options, stdin=typed, max_usd=1)
    assert stage.signed == signed


def test_the_cap_is_for_the_whole_list_even_if_the_price_has_risen(create, stage):
    stage.offer(amount="250000")
    run = create(max_usd="0.60")
    assert (run.code, stage.signed) == (Exit.INCOMPLETE, 500_000) and "price has risen" in run.err


def test_an_endpoint_that_is_turned_away_does_not_stop_the_rest(create, stage):
    stage.on_request = lambda seen, serve: Raw(400) if B.encode() in seen.body else serve()
    run = create("--json")
    assert (run.code, endpoints(run.json["created"]), endpoints(run.json["failed"])) == (Exit.INCOMPLETE, [A, C], [B])


def test_a_lost_answer_stops_the_list_and_a_repeat_signs_nothing_twice(create, stage):
    stage.on_paid = lambda seen, serve: settle_then(DROP)(seen, serve) if B.encode() in seen.body else serve()
    run = create("--json")
    assert (run.code, run.json["notTried"], run.json["costUsd"]) == (Exit.PAYMENT_UNKNOWN, [C], 0.4)
    stage.on_paid = None
    again = create("--json")
    assert (again.code, again.json["failed"][0]["reason"]) == (Exit.PAYMENT_UNKNOWN, "charged_answer_lost")
    assert stage.signed == 400_000


def test_secrets_are_shown_on_request_or_if_they_would_be_lost(cli, create, stage):
    assert "sandbox_" not in cli("watch", "create", url(4), url(5), max_usd=1).out
    assert cli("watch", "create", url(6), url(7), "--show-secret", max_usd=1).out.count("Secret sandbox_") == 2
    stage.on_paid = lambda seen, serve: stage.alter("DROP TABLE watches") or serve()
    run = create(max_total_usd=2)
    assert (run.code, run.out.count("Secret sandbox_"), stage.signed) == (Exit.INCOMPLETE, 1, 1_000_000)


def test_the_events_of_all_watches(cli, stage, ids, clock):
    assert [cli("watch", "events", "--all", "--new").out.count(each) for each in (A, A)] == [2, 0]
    stage.service.watches.observe(ids[1], "delisting", int(clock() * 1000))
    assert cli("watch", "events", "--all", "--new").words.endswith(f"delisting {B}")
    clock.jump(31 * 86_400)
    assert cli("watch", "events", "--all", "--json").json["watches"] == []


@pytest.mark.parametrize(("status", "read"), [(401, [C, A]), (500, [C, A]), (429, [C])])
def test_a_watch_that_cannot_be_read_does_not_hide_the_others(cli, stage, ids, status, read):
    stage.on_request = lambda seen, serve: Raw(status) if ids[1] in seen.target else serve()
    run = cli("watch", "events", "--all", "--json")
    assert (run.code, endpoints(run.json["watches"]), endpoints(run.json["failed"])) == (Exit.INCOMPLETE, read, [B])


@pytest.mark.parametrize("arguments", [[], ["w_1", "--all"], ["--all", "--since", "1"], ["--all", "--follow"]])
def test_events_need_to_know_whose(cli, stage, arguments):
    assert (cli("watch", "events", *arguments).code, stage.seen) == (Exit.ARGUMENTS, [])


def test_following_all_gives_up_only_on_the_watch_that_is_refused(cli, stage, ids, monkeypatch, clock):
    def pause(_):
        if next(turns):
            raise KeyboardInterrupt
        stage.service.watches.observe(ids[0], "delisting", int(clock() * 1000))

    turns = iter([False, True])
    stage.on_request = lambda seen, serve: Raw(401) if ids[1] in seen.target else serve()
    monkeypatch.setattr("x402_trust.cli.commands.watch_events.time", SimpleNamespace(sleep=pause))
    run = cli("watch", "events", "--all", "--follow", "--json")
    events = [json.loads(line) for line in run.out.splitlines()]
    assert (endpoints(events), events[-1]["type"], run.err.count(ids[1])) == ([C, C, A, A, A], "delisting", 1)


def test_the_list_shows_which_expire_soon(cli, ids, clock):
    cli("watch", "renew", ids[2], max_usd="0.20")
    cli("watch", "cancel", ids[1])
    assert "soon" not in cli("watch", "list").out
    clock.jump(25 * 86_400)
    words = cli("watch", "list").words
    assert f"{ids[0]} expires soon 5 {A} {ids[2]} active 35" in words and "1 will expire within 7 days" in words
    assert endpoints(cli("watch", "list", "--expiring", "--json").json["watches"]) == [A]
