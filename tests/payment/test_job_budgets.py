"""A job's budget, on every face."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import httpx
import pytest

from tests.support.host import payload
from tests.support.served import Served
from tests.support.stage import SHOP, failure, url
from x402_trust import ArgumentError, Owner, PaymentRequiredError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]


def refusal_of(buyer):
    return failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason


def test_reports_count_and_the_client_can_go_on_without_the_job(stage, cli):
    client = stage.buyer()
    with client.job("survey", max_usd="0.03") as job:
        job.fetch(SHOP)
        job.fetch(SHOP)
        assert (refusal_of(job), job.spent_usd) == ("job_cap", Decimal("0.025"))

    assert client.fetch(SHOP).charged
    (listed,) = cli("jobs", "--json").json["jobs"]
    assert (listed["name"], listed["maxUsd"], listed["spentUsd"], listed["payments"]) == ("survey", 0.03, 0.025, 3)
    assert "survey $0.03 $0.025 3" in cli("jobs").words


def test_streams_and_the_transport_spend_from_it(stage):
    with stage.buyer().job("survey", max_usd="0.025") as job, httpx.Client(transport=job.transport()) as http:
        with job.stream(SHOP) as answer:
            assert b"".join(answer.iter_bytes())
        paid, refused = http.get(SHOP), http.get(SHOP)

    assert (paid.status_code, refused.status_code, refused.json()["reason"]) == (200, 402, "job_cap")


def test_the_async_client_has_it_too(stage):
    async def work():
        async with stage.async_client(fetch_max_usd="0.05") as client, client.job("survey", max_usd=0.015) as job:
            await job.fetch(SHOP)
            with pytest.raises(PaymentRequiredError, match="The job survey has spent"):
                await job.fetch(SHOP)
            return job.spent_usd

    assert asyncio.run(work()) == Decimal("0.015")


def test_it_can_be_lowered_and_never_raised(stage):
    with stage.buyer().job("survey", max_usd="0.05") as first:
        first.fetch(SHOP)
        with stage.buyer().job("survey", max_usd="0.02"):
            assert refusal_of(first) == "job_cap"
    with stage.buyer().job("survey", max_usd="5") as again:
        assert (refusal_of(again), again.spent_usd) == ("job_cap", Decimal("0.015"))


def test_calls_at_once_from_several_clients_do_not_pass_it(stage):
    def buy(n):
        with stage.buyer().job("survey", max_usd="0.045") as job, suppress(PaymentRequiredError):
            job.fetch(f"{SHOP}?n={n}")

    stage.buyer().fetch(SHOP)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(buy, range(8)))

    assert stage.signed == 15_000 + 40_000


def test_it_belongs_to_its_agent(stage):
    with Owner(stage.settings()) as owner:
        for name in ("ann", "bob"):
            owner.add_agent(name, daily_usd=1)
        with stage.buyer(agent="ann").job("survey", max_usd="0") as anns:
            assert refusal_of(anns) == "job_cap"
        with stage.buyer(agent="bob").job("survey", max_usd="1") as bobs:
            assert bobs.fetch(SHOP).charged

        assert {(job.agent, job.max_usd) for job in owner.jobs()} == {("ann", 0), ("bob", 1)}


def test_a_new_name_gives_nothing_beyond_the_caps_above_it(stage):
    client = stage.buyer(max_daily_usd="0.015")
    with client.job("first", max_usd="9") as job:
        job.fetch(SHOP)
    with client.job("second", max_usd="9") as job:
        assert refusal_of(job) == "daily_cap"


def test_a_process_joins_one_by_its_settings_and_no_call_can_leave_it(stage, cli):
    joined = {"job": "survey", "fetch_max_usd": "0.05"}
    assert cli("fetch", SHOP, "--json", **joined).json["reason"] == "job_cap"
    assert cli("fetch", SHOP, "--json", **joined, job_max_usd="0.025").json["paid"]

    client = stage.client(**joined)
    with client.job("another", max_usd="9") as inner:
        assert inner.fetch(SHOP).charged and inner.spent_usd == Decimal("0.01")
        assert "The job survey" in failure(PaymentRequiredError, inner.fetch, url=SHOP).message
    with client.job("survey", max_usd="9") as same:
        assert refusal_of(same) == "job_cap"
    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == "job_cap"


def test_a_call_cannot_give_a_budget_to_the_job_of_a_process_that_has_none(stage):
    with stage.buyer(job="survey").job("survey", max_usd="9") as job:
        assert refusal_of(job) == "job_cap"


@pytest.mark.parametrize(
    "settings", [{"job": "survey", "job_max_usd": "0,30"}, {"job_max_usd": "0.30"}, {"job": "${JOB}"}], ids=str
)
def test_a_setting_that_cannot_be_read_turns_payment_off(stage, cli, settings):
    refusal = cli("fetch", SHOP, "--json", fetch_max_usd="0.05", **settings).json

    assert (refusal["reason"], "X402_JOB" in refusal["detail"], stage.payments) == ("invalid_settings", True, [])


@pytest.mark.parametrize(("name", "budget"), [("", "1"), ("a\nb", "1"), ("x" * 500, "1"), ("a", "-1"), ("a", "much")])
def test_a_bad_name_or_amount_opens_no_job(stage, cli, name, budget):
    with pytest.raises(ArgumentError):
        stage.buyer().job(name, max_usd=budget)

    assert cli("jobs", "--json").json["jobs"] == []


def test_an_mcp_call_names_it_in_its_meta(stage, serve):
    host = serve(fetch_max_usd="0.05")

    def fetch(job):
        return payload(host.start("x402_fetch", {"x402-trust/job": job}, url=SHOP).result(30)["result"])

    assert fetch({"name": "survey", "maxUsd": 0.02})["paid"]
    assert [fetch(job)["reason"] for job in ({"name": "survey", "maxUsd": 9}, {"name": "survey"})] == ["job_cap"] * 2
    for bad in ("survey", {"maxUsd": 1}, {"name": "other", "maxUsd": "lots"}, {"name": "other", "max_usd": 1}):
        assert fetch(bad)["reason"] == "invalid_arguments"
    assert stage.signed == 15_000


def test_a_request_to_via_names_it_in_a_header(stage, tmp_path):
    with Served(stage.env(http_token="owner", fetch_max_usd="0.05"), tmp_path / "log") as served:

        def get(job, **more):
            headers = {"X402-Token": "owner", "X402-Job": job, **more}
            return httpx.get(served.address.replace("/mcp", "/via/shop.example.com/item"), headers=headers, timeout=30)

        assert get("survey", **{"X402-Job-Max-Usd": "0.02"}).status_code == 200
        assert [get(job).json()["reason"] for job in ("survey", "never opened")] == ["job_cap"] * 2

    assert not any(name.lower().startswith("x402-") for seen in stage.at_sellers for name in seen.headers)
