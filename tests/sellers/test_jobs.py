"""A paid 202 names a job. The job is awaited on every face, survives a restart, and costs one signature."""

import json
import signal

import httpx
import pytest

from tests.support.host import payload
from tests.support.served import Served
from tests.support.stage import DROP, GOODS, SHOP, Raw, failure, wait_for
from tests.support.tap import bought
from x402_trust import PaymentRequiredError, X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("internet")]

PRICE, REPORT_PRICE = 10_000, 5_000
JOB_ID = "8f3a1c9e77d04b52"
JOB = f"https://shop.example.com/jobs/{JOB_ID}"
AT_ONCE = {"Retry-After": "0"}
PENDING = Raw(202, b"{}", AT_ONCE)
DONE = Raw(200, json.dumps(GOODS).encode())
DAY = 24 * 3600


class Studio:
    """A seller whose purchase starts a job at JOB. Its polls get `replies` in turn, and then the last one again.

    `takes` says what a poll must carry: "nothing", "its payment" or "a new payment".
    """

    def __init__(self, stage):
        self.first = {"headers": {"Location": JOB, **AT_ONCE}, "json": {}}
        self.replies = [PENDING, DONE]
        self.takes = "its payment"
        self._stage = stage
        self.at_the_job = stage.seller(JOB)
        stage.seller(answer=lambda _: httpx.Response(202, **self.first))
        stage.on_seller = self._respond

    def _respond(self, seen, serve):
        if not seen.target.startswith("/jobs/"):
            return serve()
        has_its_payment = seen.payment and seen.payment["payload"] == self._purchase.payment["payload"]
        if self.takes == "nothing" or (self.takes == "its payment" and has_its_payment):
            return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return serve()

    @property
    def _purchase(self):
        return next(seen for seen in self._stage.at_sellers if seen.payment)

    @property
    def polls(self):
        return [seen for seen in self._stage.at_sellers if seen.target.startswith("/jobs/")]


@pytest.fixture
def studio(stage):
    return Studio(stage)


def assert_one_signature(stage):
    assert (len(stage.sales), stage.signed) == (1, PRICE + REPORT_PRICE)


@pytest.mark.parametrize("place", ["Location", "poll_url", "pollUrl", "status_url", "statusUrl"])
def test_a_paid_202_names_its_job(stage, studio, place):
    studio.first = {"headers" if place == "Location" else "json": {place: f"/jobs/{JOB_ID}"}}

    result = stage.buyer().fetch(SHOP)

    assert (result.status_code, result.job.url, result.charged, studio.polls) == (202, JOB, True, [])


@pytest.mark.parametrize(
    "named", ["https://other.example.com/jobs/1", "https://shop.example.com:8443/jobs/1", SHOP, "ftp://x/", 7]
)
def test_only_another_url_of_the_same_origin_is_a_job(stage, studio, named):
    studio.first = {"json": {"poll_url": named}}

    result = stage.buyer().fetch(SHOP, wait_seconds=30)

    assert (result.status_code, result.job, len(stage.at_sellers)) == (202, None, 2)


@pytest.mark.parametrize("takes", ["nothing", "its payment"])
def test_waiting_brings_the_goods_for_one_signature(stage, studio, takes):
    studio.takes, reported = takes, []
    buyer = stage.buyer()

    result = buyer.fetch(SHOP, wait_seconds=30, progress=lambda _, most: reported.append(most))

    assert (result.json(), result.job, result.charged, result.payment.state) == (GOODS, None, True, "settled")
    assert (reported, result.warnings, result.decision.decision) == ([30, 30], (), "allow")
    assert json.loads(buyer.saved(id=result.saved_id).content) == GOODS
    assert_one_signature(stage)


def test_after_the_goods_the_same_call_is_a_new_purchase(stage, studio):
    studio.takes, studio.replies, buyer = "nothing", [DONE], stage.buyer()

    results = [buyer.fetch(SHOP, wait_seconds=30) for _ in range(2)]

    assert ([result.json() for result in results], len(stage.sales)) == ([GOODS] * 2, 2)


def test_a_poll_is_a_get_with_the_callers_headers_and_no_body(stage, studio):
    studio.replies = [DONE]

    stage.buyer().fetch(SHOP, body={"scene": 1}, headers={"Authorization": "Bearer theirs"}, wait_seconds=30)

    sent = {(poll.method, poll.body, poll.headers["authorization"]) for poll in studio.polls}
    assert sent == {("GET", b"", "Bearer theirs")}


@pytest.mark.parametrize(
    "setback",
    [Raw(200, b'{"status": "IN_PROGRESS"}', AT_ONCE), Raw(503, b"", AT_ONCE), Raw(429, b"", AT_ONCE), DROP],
    ids=["unfinished by its JSON", "503", "429", "dropped"],
)
def test_waiting_goes_on_after_a_poll_without_goods(stage, studio, setback):
    studio.replies = [setback, DONE]

    assert stage.buyer().fetch(SHOP, wait_seconds=30).json() == GOODS
    assert_one_signature(stage)


@pytest.mark.parametrize("status", [202, 303])
def test_a_job_may_move_to_another_url(stage, studio, status):
    stage.seller(f"{JOB}-result")
    studio.replies = [Raw(status, b"", {"Location": f"{JOB}-result", **AT_ONCE}), DONE]

    result = stage.buyer().fetch(SHOP, wait_seconds=30)

    assert (result.json(), studio.polls[-1].target) == (GOODS, f"/jobs/{JOB_ID}-result")
    assert_one_signature(stage)


def test_a_jobs_payment_does_not_follow_a_redirect_to_another_origin(stage, studio):
    stage.seller(elsewhere := "https://other.example.com/file")
    studio.replies = [Raw(303, b"", {"Location": elsewhere})]

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, wait_seconds=30)

    assert refusal.reason == "job_needs_payment"
    assert [seen.payment for seen in stage.at_sellers if seen.host == "other.example.com"] == [None]


def test_a_job_that_fails_is_returned_with_the_sellers_status(stage, studio):
    studio.replies = [Raw(410, b'{"error": "render failed"}')]

    result = stage.buyer().fetch(SHOP, wait_seconds=30)

    assert (result.status_code, result.json(), result.job.url) == (410, {"error": "render failed"}, JOB)
    assert result.payment.state == "settled"


def test_no_poll_comes_before_retry_after(stage, studio):
    studio.first["headers"]["Retry-After"] = "600"

    result = stage.buyer().fetch(SHOP, wait_seconds=30)

    assert (result.status_code, result.job.url, studio.polls) == (202, JOB, [])


@pytest.mark.parametrize("key", [None, "order-1"])
def test_a_job_that_does_not_finish_in_time_is_returned_and_a_repeat_goes_on_waiting(stage, studio, key):
    studio.replies = [PENDING]
    with stage.buyer() as buyer:
        unfinished = buyer.fetch(SHOP, wait_seconds=1, idempotency_key=key)
    studio.replies = [DONE]

    result = stage.buyer().fetch(SHOP, wait_seconds=30, idempotency_key=key)

    assert (unfinished.job.url, unfinished.charged, "pays nothing new" in unfinished.warnings[-1]) == (JOB, True, True)
    assert (result.json(), result.charged, result.payment.id) == (GOODS, False, unfinished.payment.id)
    assert_one_signature(stage)


def test_an_idempotency_key_gives_the_goods_again_even_if_a_direct_poll_got_them(stage, studio):
    studio.replies, buyer = [DONE], stage.buyer()
    buyer.fetch(buyer.fetch(SHOP, idempotency_key="order-1").job.url)

    assert buyer.fetch(SHOP, idempotency_key="order-1").json() == GOODS
    assert_one_signature(stage)


def test_the_caller_may_poll_by_itself_after_a_restart(stage, studio):
    with stage.buyer() as buyer:
        paid = buyer.fetch(SHOP)
    buyer = stage.buyer()

    polls = [buyer.fetch(JOB), buyer.fetch(f"{JOB}?verbose=1"), buyer.fetch(JOB)]

    assert [(poll.status_code, bool(poll.job)) for poll in polls] == [(202, True), (200, False), (200, False)]
    assert {(poll.charged, poll.payment.id) for poll in polls} == {(False, paid.payment.id)}
    assert_one_signature(stage)


@pytest.mark.parametrize("takes", ["nothing", "its payment"])
def test_a_jobs_url_can_be_waited_for(stage, studio, takes):
    studio.takes, buyer = takes, stage.buyer()
    buyer.fetch(SHOP)

    result = buyer.fetch(JOB, wait_seconds=30)

    assert (result.json(), result.charged) == (GOODS, False)
    assert_one_signature(stage)


def test_a_jobs_large_result_is_written_to_a_file(stage, studio, tmp_path):
    video = bytes(range(256)) * 20_000
    studio.replies = [Raw(200, video, {"Content-Type": "video/mp4"})]
    buyer = stage.buyer()

    result = buyer.fetch(SHOP, wait_seconds=30, to=tmp_path / "video.mp4")

    assert result.file.read_bytes() == buyer.saved(id=result.saved_id).content == video


@pytest.mark.parametrize("sign_in", ["paid", "off"])
def test_a_poll_signs_in_if_that_is_on_and_otherwise_shows_the_jobs_payment(stage, sign_in):
    stage.seller(job_polls=0)
    buyer = stage.buyer(fetch_sign_in=sign_in)

    result = buyer.fetch(buyer.fetch(SHOP).job.url)

    poll = stage.at_sellers[-1]
    assert (result.json(), result.warnings) == (GOODS, ())
    assert ("sign-in-with-x" in poll.headers, bool(poll.payment)) == (sign_in == "paid", sign_in == "off")
    assert_one_signature(stage)


def test_a_second_payment_for_a_job_needs_a_person(stage, studio, cli):
    studio.takes, buyer = "a new payment", stage.buyer()

    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP, wait_seconds=30)

    assert (refusal.reason, refusal.payment.state) == ("job_needs_payment", "settled")
    assert_one_signature(stage)
    assert cli("approve", refusal.approval.id, "--yes").code == 0
    assert buyer.fetch(SHOP, wait_seconds=30).json() == GOODS
    assert [sale.resource for sale in stage.sales] == [SHOP, JOB]
    assert failure(PaymentRequiredError, buyer.fetch, url=JOB).reason == "job_needs_payment"


def test_a_callback_may_approve_a_jobs_second_payment(stage, studio):
    studio.takes, asked = "a new payment", []
    buyer = stage.buyer(approve=lambda approval: asked.append(list(approval.reasons)) or "once")

    assert buyer.fetch(SHOP, wait_seconds=30).json() == GOODS
    assert (asked, len(stage.sales), stage.reports) == ([["job_needs_payment"]], 2, [SHOP])
    buyer.close()
    assert [row["closed"] for row in stage.rows()] == [1, 1, 1]


def test_a_job_that_is_unfinished_after_a_second_payment_is_not_bought_again(stage, studio):
    studio.takes, studio.at_the_job.answer = "a new payment", lambda _: httpx.Response(202, json={})
    buyer = stage.buyer(approve=lambda _: "once")
    unfinished = buyer.fetch(SHOP, wait_seconds=30)
    studio.takes, studio.replies = "nothing", [DONE]

    assert (unfinished.job.url, buyer.fetch(SHOP, wait_seconds=30).json()) == (JOB, GOODS)
    assert [sale.resource for sale in stage.sales] == [SHOP, JOB]


def test_approving_an_endpoint_always_does_not_cover_its_jobs_polls(stage, studio, cli):
    studio.takes, buyer = "a new payment", stage.buyer(fetch_ask_usd="0")
    cli("approve", failure(PaymentRequiredError, buyer.fetch, url=SHOP).approval.id, "--always", "--yes")

    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP, wait_seconds=30).reason == "job_needs_payment"
    assert_one_signature(stage)


def test_a_frozen_wallet_does_not_send_a_jobs_payment_again(stage, studio, cli):
    stage.buyer().fetch(SHOP)
    assert cli("freeze").code == 0

    assert failure(PaymentRequiredError, stage.buyer().fetch, url=JOB).reason == "frozen"
    assert [poll.payment for poll in studio.polls] == [None]


def test_another_agent_does_not_get_the_jobs_payment(stage, studio, cli):
    for name in ("ann", "bob"):
        cli("agents", "add", name, "--daily-usd", "1")
    paid = stage.buyer(agent="ann").fetch(SHOP)

    result = stage.buyer(agent="bob").fetch(JOB)

    assert result.charged
    assert paid.payment.nonce not in repr([poll.payment for poll in studio.polls])


def test_a_job_is_forgotten_after_24_hours(stage, studio, clock):
    buyer = stage.buyer()
    buyer.fetch(SHOP)

    clock.jump(DAY - 60)
    assert not buyer.fetch(JOB).charged
    clock.jump(120)
    assert buyer.fetch(JOB).charged


def test_a_jobs_url_is_not_in_the_ledger_and_not_told_to_the_trust_service(stage, studio):
    studio.takes = "a new payment"

    stage.buyer(approve=lambda _: "once").fetch(SHOP, wait_seconds=30)

    for table in ("payments", "decisions", "approvals", "seller_jobs"):
        assert stage.rows(table) and JOB_ID not in repr(stage.rows(table))
    assert JOB_ID not in repr([seen for seen in stage.seen if seen.host == "127.0.0.1"])


def test_the_command_waits_and_says_so(stage, studio, cli):
    run = cli("fetch", SHOP, "--wait", "30", fetch_max_usd="0.05")

    assert (run.code, run.json, "working on the job" in run.err) == (0, GOODS, True)
    assert_one_signature(stage)


def test_the_command_names_a_job_that_it_does_not_wait_for(studio, cli):
    assert cli("fetch", SHOP, "--json", fetch_max_usd="0.05").json["job"] == {"url": JOB}
    assert JOB in "".join(cli("fetch", SHOP, fetch_max_usd="0.05").err.split())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_wait_goes_on_after_its_process_has_ended(stage, studio, spawn, cli, ending):
    studio.replies = [PENDING]
    process = spawn("fetch", SHOP, "--wait", "60", env=stage.env(fetch_max_usd="0.05"))
    wait_for(lambda: len(studio.polls) > 2, 60)
    process.send_signal(ending)
    process.wait(30)
    studio.replies = [DONE]

    assert cli("fetch", SHOP, "--wait", "30", fetch_max_usd="0.05").json == GOODS
    assert_one_signature(stage)


def test_the_tool_reports_progress_and_a_cancelled_wait_goes_on_in_the_next_call(stage, studio, serve):
    studio.replies = [PENDING]
    host = serve(fetch_max_usd="0.05")
    waiting = host.start("x402_fetch", meta={"progressToken": "job"}, url=SHOP, wait_seconds=60)
    wait_for(lambda: studio.polls and any(note["method"] == "notifications/progress" for note in host.notifications))
    host.notify("notifications/cancelled", {"requestId": waiting.id})
    unfinished = host.call("x402_fetch", url=SHOP, wait_seconds=1)
    studio.replies = [DONE]

    finished = payload(host.result("x402_fetch", url=SHOP, wait_seconds=30))

    assert (unfinished["job"], json.loads(finished["body"]), "job" in finished) == ({"url": JOB}, GOODS, False)
    assert JOB_ID not in host.stderr
    assert_one_signature(stage)


def test_a_caller_of_via_polls_the_path_that_it_is_given(stage, studio, tmp_path):
    with Served(stage.env(http_token="owner", fetch_max_usd="0.05"), tmp_path / "log") as served:
        paid = served.get("/via/shop.example.com/item", "owner")
        polls = [served.get(paid.headers["x402-poll"], "owner") for _ in range(2)]

    assert (paid.status_code, paid.headers["x402-poll"]) == (202, f"/via/shop.example.com/jobs/{JOB_ID}")
    assert (paid.headers["location"], JOB_ID in paid.headers["x402-location"]) == (paid.headers["x402-poll"], True)
    assert [(poll.status_code, poll.headers["x402-charged"]) for poll in polls] == [(202, "false"), (200, "false")]
    assert (polls[1].json(), JOB_ID in served.log.read_text()) == (GOODS, False)
    assert_one_signature(stage)


@pytest.mark.parametrize("size", [100, 1_200_000])
@pytest.mark.parametrize("is_read", [False, True])
def test_the_goods_of_a_direct_poll_are_unread_until_the_caller_has_them(stage, studio, size, is_read):
    studio.replies = [Raw(200, bytes(size), {"Content-Type": "video/mp4"})]

    with stage.buyer() as buyer, buyer.stream(buyer.fetch(SHOP).job.url) as answer:
        if is_read:
            list(answer.iter_bytes())

    goods = bought(stage.client())[-1]
    assert (goods.size, goods.unread) == (size, not is_read)


def test_a_refusal_at_a_jobs_url_does_not_record_that_url(stage, studio):
    studio.takes = "a new payment"
    stage.buyer().fetch(SHOP)
    stage.quoting(lambda quote: quote.update(accepts=[]))

    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=JOB)

    assert (refusal.reason, JOB_ID in repr(stage.rows("decisions"))) == ("no_payable_offer", False)


@pytest.mark.parametrize("status", [200, 201])
def test_a_wait_whose_goods_are_cut_off_is_repeated_for_free(stage, studio, tmp_path, status):
    studio.replies = [Raw(status, iter([b"half"]), {"Content-Length": "8", "Content-Type": "video/mp4"}), DONE]
    buyer = stage.buyer()
    with pytest.raises(X402TrustError):
        buyer.fetch(SHOP, wait_seconds=30, to=tmp_path / "video.mp4")

    assert buyer.fetch(SHOP, wait_seconds=30).json() == GOODS
    assert_one_signature(stage)


def test_after_a_poll_that_ends_the_wait_only_the_jobs_url_is_free(stage, studio):
    studio.takes, studio.replies, buyer = "nothing", [Raw(404), DONE], stage.buyer()

    assert not buyer.fetch(buyer.fetch(SHOP, wait_seconds=30).job.url).charged
    assert buyer.fetch(SHOP).charged
