"""An answer too large for a host becomes a summary, and all of it can then be read for free."""

import json
from collections import Counter

import pytest

from tests.support.host import payload
from tests.support.stage import url

pytestmark = pytest.mark.slow

URLS = [url(n) for n in range(500)]
URL = "https://weather.example.com/v1/forecast"


def within(limit, host, tool, **arguments):
    result = host.result(tool, **arguments)
    assert sum(len(block["text"].encode()) for block in result["content"]) <= limit
    return payload(result)


def pages(host, limit=32_000, **arguments):
    offset = 0
    while offset is not None:
        page = within(limit, host, "x402_saved", offset=offset, **arguments)
        yield page
        offset = page.get("nextOffset")


def rows(host, **arguments):
    return [row for page in pages(host, **arguments) for row in page["rows"]]


def test_500_reports_fit_and_every_row_can_be_read_after_a_restart(stage, serve):
    def edit(answer):
        answer["results"][7].update(score=None, grade=None, recommendation="unverified", flagsDetailed=[])
        answer["results"][400].update(recommendation="avoid", score=0)
        answer["results"][499] = {"resource": URLS[499], "found": False}

    stage.edit_answer = edit
    first = serve(max_usd="0.50")
    summary = within(32_000, first, "x402_trust_bulk", resources=URLS)
    first.kill()
    whole = stage.client().saved(id=summary["savedId"]).raw["results"]
    second = serve()
    stage.seen.clear()

    assert (summary["paid"], summary["summary"], summary["verification"]["verified"]) == (True, True, True)
    assert f"x402_saved with id {summary['savedId']}" in summary["hint"]
    assert summary["result"]["counts"] == Counter(row.get("recommendation", "not-found") for row in whole)
    assert summary["result"]["rows"][0]["resource"] == URLS[400]
    assert "signature" not in summary["result"]
    assert [row["resource"] for row in whole] == URLS
    assert rows(second, id=summary["savedId"]) == whole
    avoided = [row for row in whole if row.get("recommendation") == "avoid"]
    assert rows(second, id=summary["savedId"], verdict="Avoid") == avoided
    assert stage.seen == []


def test_no_limit_means_the_whole_answer(serve):
    result = serve(max_usd="0.20", max_result_bytes=0).call("x402_trust_bulk", resources=URLS[:50])

    assert ("summary" in result, len(result["result"]["results"])) == (False, 50)


def test_a_long_history_keeps_its_own_summary_and_the_latest_events(stage, serve):
    changes = [{"ts": n, "type": "price_change", "note": "x" * 100} for n in range(1000)]
    stage.edit_answer = lambda answer: answer.update(priceChanges=changes)

    summary = within(32_000, serve(), "x402_endpoint_history", resource=URL)

    assert summary["result"]["probeSummary"] == stage.client().saved(id=summary["savedId"]).raw["probeSummary"]
    assert summary["result"]["priceChanges"][0]["ts"] == 999
    assert summary["result"]["totals"]["priceChanges"] == 1000


def test_a_cut_report_still_shows_its_verdict_and_error_flag(stage, serve):
    flags = [{"code": f"note-{n}", "severity": "info", "message": "x" * 200} for n in range(100)]
    flags.append({"code": "grave", "severity": "error", "message": "Do not pay."})
    stage.edit_answer = lambda answer: answer.update(recommendation="avoid", flagsDetailed=flags)

    summary = within(6000, serve(max_result_bytes=6000), "x402_trust_score", resource=URL)

    assert (summary["result"]["recommendation"], summary["result"]["flagsDetailed"][0]["code"]) == ("avoid", "grave")


def test_a_large_free_answer_is_saved_so_that_it_can_be_read_in_parts(stage, serve):
    text = "".join(f"{n} é " for n in range(20_000))
    stage.edit_answer = lambda answer: answer.update(note=text)
    host = serve()

    summary = within(32_000, host, "x402_trust_preview")

    assert ("paid" in summary, summary["summary"]) == (False, True)
    assert "".join(page["value"] for page in pages(host, id=summary["savedId"], pointer="/note")) == text


def test_a_summary_of_many_scores_names_the_answers_that_hold_every_row(serve):
    host = serve(max_usd="1", max_result_bytes=8000)

    summary = within(8000, host, "x402_score_many", resources=URLS[:60])

    assert summary["result"]["total"] == 60
    assert sorted(row["resource"] for id in summary["savedIds"] for row in rows(host, id=id)) == sorted(URLS[:60])


def test_saved_answers_are_listed_newest_first_and_read_whole_or_by_pointer(serve):
    host = serve()
    bought = [host.call("x402_trust_score", resource=resource) for resource in URLS[:3]]
    saved_id, report = bought[0]["savedId"], bought[0]["result"]

    listed = [
        line["subject"]
        for page in (host.call("x402_saved", limit=2, offset=n) for n in (0, 2))
        for line in page["answers"]
    ]

    assert listed == URLS[2::-1]
    assert host.call("x402_saved", id=saved_id)["result"] == report
    assert host.call("x402_saved", id=saved_id, pointer="/stats/payTo")["value"] == report["stats"]["payTo"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [({"id": 9}, "no saved answer 9"), ({"id": 1, "pointer": "/nope"}, "recommendation"), ({"verdict": "avoid"}, "id")],
)
def test_a_read_that_finds_nothing_says_what_there_is(stage, client, serve, arguments, says):
    client.trust_score(resource=URL)

    assert says in serve().call("x402_saved", **arguments)["error"]


def test_an_answer_changed_on_disk_between_two_pages_is_refused(stage, client, serve):
    result = client.trust_bulk(resources=URLS[:3])
    host = serve()
    host.call("x402_saved", id=result.saved_id, limit=1)
    stage.alter("UPDATE answer_bodies SET body = ?", json.dumps(result.raw | {"results": [{}, {"score": 100}]}))

    assert host.call("x402_saved", id=result.saved_id, offset=1)["reason"] == "saved_answer_changed"
