"""The store keeps to its limit, and never by deleting an answer that nobody has had."""

import base64
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.chat import all_at_once
from tests.support.host import payload, peak_memory
from tests.support.served import Served
from tests.support.stage import SHOP, Raw, failure, wait_for, when_paid
from tests.support.tap import Tap, bought, signatures
from x402_trust import PaymentRequiredError, PaymentUnknownError

pytestmark = pytest.mark.usefixtures("shop")
slow = pytest.mark.slow

SIZE = 1_200_000
FREE = "https://free.example.com/page"


def selling(stall, kind="text/plain", size=SIZE):
    """Each query gets other bytes."""

    def answer(request):
        start = request.url.query + (b"\xff" if kind == "application/pdf" else b"")
        return httpx.Response(200, content=start.ljust(size, b"."), headers={"content-type": kind})

    stall.answer = answer


def leave_unread(stage, number, **settings):
    with stage.buyer(**settings) as buyer, buyer.stream(f"{SHOP}?{number}"):
        pass
    return bought(stage.client())[-1].id


def stored_bytes(stage):
    return sum(len(row["content"]) for row in stage.rows("body_pieces"))


def add_agent(cli, name, usd="1"):
    return cli("agents", "add", name, "--daily-usd", usd, "--json").json["token"]


@pytest.fixture
def other_database(postgres):
    with postgres.database() as database:
        yield database


@pytest.fixture
def over_http(stage, tmp_path):
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(
            Served(stage.env(http_token="owner", fetch_max_usd="0.05", **settings), tmp_path / "log", "--stateless")
        )


def test_answers_that_were_read_make_room_and_an_older_unread_one_stays(stage, shop):
    selling(shop)
    unread = leave_unread(stage, 0)
    buyer = stage.buyer(max_store_bytes=int(2.5 * SIZE))

    *_, last = (buyer.fetch(f"{SHOP}?{number}") for number in range(1, 4))

    assert ([answer.id for answer in bought(buyer)], stored_bytes(stage)) == ([unread, last.saved_id], 2 * SIZE)
    assert (buyer.fetch(f"{SHOP}?0").saved_id, signatures(stage)) == (unread, 4)


@slow
@pytest.mark.parametrize("way_out", ["repeat", "read", "delete"])
def test_a_store_full_of_unread_answers_refuses_before_signing(stage, shop, cli, way_out):
    selling(shop)
    unread = leave_unread(stage, 0)
    buyer, signed = stage.buyer(max_store_bytes=SIZE), stage.signed

    refusals = [failure(PaymentRequiredError, buyer.fetch, url=SHOP, dry_run=dry) for dry in (False, True)]
    refusals.append(failure(PaymentRequiredError, buyer.trust_score, resource=FREE))

    assert ([each.reason for each in refusals], stage.signed) == (["store_full"] * 3, signed)
    {
        "repeat": lambda: buyer.fetch(f"{SHOP}?0"),
        "read": lambda: buyer.saved(id=unread),
        "delete": lambda: cli("saved", unread, "--delete"),
    }[way_out]()
    assert buyer.fetch(SHOP).charged


def test_the_command_and_a_transport_give_that_refusal_too(stage, shop, cli):
    selling(shop)
    leave_unread(stage, 0)

    run = cli("fetch", SHOP, "--max-usd", "0.01", max_store_bytes=SIZE)
    response = httpx.Client(transport=stage.buyer(max_store_bytes=SIZE).transport()).get(SHOP)

    assert (run.code, "--delete" in run.err, "unread" in cli("saved").out) == (4, True, True)
    assert (response.status_code, response.json()["reason"], signatures(stage)) == (402, "store_full", 1)


def test_an_unread_answer_expires_with_the_others(stage, shop, clock):
    selling(shop)
    leave_unread(stage, 0)
    clock.jump(31 * 86_400)
    buyer = stage.buyer(max_store_bytes=SIZE)

    latest = buyer.fetch(SHOP)

    assert ([answer.id for answer in bought(buyer)], stored_bytes(stage)) == ([latest.saved_id], SIZE)


@slow
def test_one_agents_unread_answers_stop_only_that_agent(stage, shop, cli):
    selling(shop)
    for name in ("ann", "bob"):
        add_agent(cli, name)
    limit = {"max_store_bytes": 3 * SIZE}
    anns = leave_unread(stage, 0, agent="ann", **limit)

    refusal = failure(PaymentRequiredError, stage.buyer(agent="ann", **limit).fetch, url=SHOP)
    bob = stage.buyer(agent="bob", **limit)

    assert (refusal.reason, "ann" in refusal.message) == ("store_full", True)
    assert all(bob.fetch(f"{SHOP}?{number}").charged for number in range(4))
    assert stage.buyer(agent="ann", **limit).fetch(f"{SHOP}?0").saved_id == anns


@slow
def test_an_answer_that_is_still_arriving_survives_the_purchases_of_others(stage, shop):
    stage.seller(slow_url := "https://slow.example.com/film", answer=(tap := Tap()))
    selling(shop)
    buyer = stage.buyer(max_store_bytes=SIZE)
    tap.pour(b"start")

    with buyer.stream(slow_url):
        wait_for(lambda: stored_bytes(stage))
        buyer.fetch(SHOP)
        buyer.fetch(SHOP)
        tap.end(b" and end")

    assert (buyer.fetch(slow_url).content, signatures(stage)) == (b"start and end", 3)


@slow
@pytest.mark.parametrize("target", ["file", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_a_copy_carries_an_unread_answer_and_a_cut_one(stage, shop, cli, tmp_path, request, target):
    selling(shop)
    unread, shop.answer = leave_unread(stage, 0), (tap := Tap())
    tap.cut(bytes(SIZE))
    cut = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)
    url = request.getfixturevalue("other_database").url if target == "postgres" else None

    assert cli("state", "copy", "--to", url or f"{tmp_path}/copy/").code == 0

    copy = stage.buyer(state_dir=tmp_path / "copy", database_url=url)
    assert [(each.size, each.complete, each.unread) for each in bought(copy)] == [
        (SIZE, True, True),
        (SIZE, False, True),
    ]
    assert (copy.fetch(f"{SHOP}?0").saved_id, copy.saved(id=cut.saved_id).content == bytes(SIZE)) == (unread, True)
    assert (failure(PaymentUnknownError, copy.fetch, url=SHOP).reason, signatures(stage)) == ("charged_answer_lost", 2)


@slow
def test_six_paid_texts_at_once_all_stay_until_their_last_page_is_read(stage, shop, serve):
    selling(shop, size=100_000)
    host = serve(fetch_max_usd="0.05", max_store_bytes=250_000)
    stage.on_seller = all_at_once(6)
    calls = [host.start("x402_fetch", url=f"{SHOP}?{number}") for number in range(6)]
    pages = [payload(call.result(120)["result"]) for call in calls]
    stage.on_seller = None

    assert host.call("x402_fetch", url=SHOP)["reason"] == "store_full"
    for number, page in enumerate(pages):
        text = page["body"]
        while "nextOffset" in page:
            assert next(each for each in bought(stage.client()) if each.id == page["savedId"]).unread
            page = host.call("x402_saved", id=page["savedId"], offset=page["nextOffset"])
            text += page["body"]
        assert text == str(number).ljust(100_000, ".")
    assert host.call("x402_fetch", url=SHOP)["paid"]


@slow
def test_a_linked_answer_is_unread_until_its_resource_is_read(stage, shop, over_http):
    selling(shop, "application/pdf")
    server = over_http(max_store_bytes=SIZE)

    answer = server.call("owner", "x402_fetch", url=SHOP)
    server.call("owner", "x402_saved", id=answer["savedId"])
    assert server.call("owner", "x402_fetch", url=f"{SHOP}?1")["reason"] == "store_full"

    assert base64.b64encode(b"\xff..").decode() in server.post("owner", "resources/read", {"uri": answer["file"]}).text
    assert server.call("owner", "x402_fetch", url=f"{SHOP}?1")["paid"]


@slow
@pytest.mark.parametrize("at_once", [False, True])
def test_free_files_on_stdio_stay_within_a_quarter_of_the_limit(stage, serve, at_once):
    selling(stage.seller(FREE, price=0), "application/pdf", 100_000)
    host = serve(fetch_max_usd="0.05", max_store_bytes=1_000_000)

    calls = (host.start("x402_fetch", url=f"{FREE}?{number}") for number in range(30))
    files = [Path(payload(call.result(120)["result"])["file"]) for call in (list(calls) if at_once else calls)]

    left = set((stage.state_dir / "files").iterdir())
    assert (len(left), left <= set(files), at_once or files[-1] in left) == (2, True, True)


@slow
def test_a_file_larger_than_the_directorys_share_replaces_the_other_files(stage, shop, serve):
    selling(shop, "application/pdf")
    host = serve(fetch_max_usd="0.05", max_store_bytes=2 * SIZE)

    first, second = (Path(host.call("x402_fetch", url=f"{SHOP}?{number}")["file"]) for number in range(2))

    assert (first.exists(), second.stat().st_size) == (False, SIZE)


@slow
def test_free_pages_of_an_agent_without_money_push_out_nothing_that_was_paid(stage, shop, cli, over_http):
    selling(shop)
    selling(stage.seller(FREE, price=0))
    idle, server = add_agent(cli, "idle", "0"), over_http(max_store_bytes=5 * SIZE)
    paid = stage.buyer().fetch(SHOP)

    pages = [server.call(idle, "x402_fetch", url=f"{FREE}?{number}") for number in range(20)]

    assert all(len(page["body"]) < 32_000 and page["nextOffset"] for page in pages)
    assert stored_bytes(stage) <= 5 * SIZE
    assert stage.client().saved(id=paid.saved_id).content == paid.content
    assert server.call("owner", "x402_fetch", url=f"{SHOP}?1")["paid"]


@slow
def test_free_pages_do_not_grow_a_store_that_is_full_of_paid_answers(stage, shop, cli, over_http):
    selling(shop)
    selling(stage.seller(FREE, price=0))
    idle, server = add_agent(cli, "idle", "0"), over_http(max_store_bytes=SIZE)
    paid = stage.buyer().fetch(SHOP)

    pages = [server.call(idle, "x402_fetch", url=f"{FREE}?{number}") for number in range(4)]

    assert [answer.id for answer in bought(stage.client())] == [paid.saved_id, pages[-1]["savedId"]]


@slow
def test_others_buy_while_an_agent_without_money_fetches_many_30_mb_pages(stage, shop, cli, over_http):
    page = b"." * 30_000_000
    stage.seller(FREE, price=0, answer=lambda _: httpx.Response(200, content=page, headers={"content-type": "text/x"}))
    idle, buyer = add_agent(cli, "idle", "0"), stage.buyer(max_store_bytes="100MB")
    server = over_http(max_store_bytes="100MB", timeout_ms=300_000)

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(server.call, idle, "x402_fetch", url=f"{FREE}?{number}") for number in range(8)]
        wait_for(lambda: bought(buyer), 60)
        paid = [buyer.fetch(SHOP) for _ in as_completed(calls)]

    assert all(len(call.result()["body"]) < 32_000 and call.result()["nextOffset"] for call in calls)
    assert all(result.charged and buyer.saved(id=result.saved_id).content for result in paid)
    assert sum(answer.size for answer in bought(buyer)) <= 100_000_000
    assert not psutil.LINUX or peak_memory(server.process.pid) < 400 * 2**20


def is_unread(stage, saved_id):
    return next(each.unread for each in bought(stage.client()) if each.id == saved_id)


@slow
@pytest.mark.parametrize("reader", ["Python", "MCP"])
def test_reading_the_start_of_an_answer_that_is_still_arriving_leaves_it_unread(stage, shop, serve, reader):
    stage.seller(slow_url := "https://slow.example.com/film", answer=(tap := Tap()))
    selling(shop)
    buyer = stage.buyer(max_store_bytes=SIZE)
    tap.pour(b"start")

    with buyer.stream(slow_url):
        wait_for(lambda: stored_bytes(stage))
        (arriving,) = bought(buyer)
        buyer.saved(id=arriving.id) if reader == "Python" else serve().call("x402_saved", id=arriving.id)
        buyer.fetch(SHOP)
        tap.cut(b" and more")
    buyer.close()

    assert stage.client().saved(id=arriving.id).content == b"start and more"
    assert not is_unread(stage, arriving.id)


def test_a_cut_answer_stays_unread_until_a_repeat_has_brought_all_of_it(stage, shop):
    def cut_after(content):
        return Raw(200, iter([content]), {"Content-Length": "100"})

    replies = iter([cut_after(b"nearly all of it"), cut_after(b"n"), Raw(200, b"all of it")])
    stage.on_seller = when_paid(lambda seen, serve: (serve(), next(replies))[1])
    buyer = stage.buyer()

    cuts = [failure(PaymentUnknownError, buyer.fetch, url=SHOP).saved_id for _ in range(2)]

    assert [is_unread(stage, each) for each in cuts] == [True, True]
    assert (buyer.fetch(SHOP).content, signatures(stage)) == (b"all of it", 1)
    assert [is_unread(stage, each) for each in cuts] == [False, False]
