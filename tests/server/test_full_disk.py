"""A paid answer that the disk has no room for is handed over whole, and is not bought again."""

import psutil
import pytest

from tests.support.stage import Hold, url

pytestmark = [
    pytest.mark.slow,
    pytest.mark.state_file,
    pytest.mark.skipif(not psutil.LINUX, reason="only Linux limits another process's files"),
]

URLS = [url(n) for n in range(500)]


def limit_files(host, size):
    psutil.Process(host.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


@pytest.fixture
def host(stage, serve):
    """A server whose disk fills while it waits for a paid answer."""
    host = serve(max_usd="0.50", max_total_usd="5")
    stage.on_paid = lambda seen, serve: (limit_files(host, 0), serve())[1]
    return host


@pytest.mark.parametrize("tool", ["x402_trust_bulk", "x402_score_many"])
def test_500_rows_that_cannot_be_saved_arrive_whole_and_a_repeat_is_free(stage, host, tool):
    answer, repeat = (host.call(tool, resources=URLS) for _ in range(2))

    for document in (answer, repeat):
        rows = document["result"]["results" if tool == "x402_trust_bulk" else "rows"]
        assert ([row["resource"] for row in rows], document.get("summary")) == (URLS, None)
        assert "could not be saved" in " ".join(document["warnings"])
    assert (len(stage.payments), stage.signed) == (1, 500_000)


def test_nothing_more_is_paid_while_the_disk_is_full_and_the_answer_is_saved_once_there_is_room(stage, host):
    host.call("x402_trust_bulk", resources=URLS)
    assert host.call("x402_trust_score", resource=url("other"))["reason"] == "ledger_unavailable"
    limit_files(host, psutil.RLIM_INFINITY)

    repeat = host.call("x402_trust_bulk", resources=URLS)

    assert (repeat["charged"], stage.signed) == (False, 500_000)
    assert len(stage.client().saved(id=repeat["savedId"]).data.results) == 500


def test_a_call_that_is_cancelled_as_the_disk_fills_is_answered_from_memory(stage, host):
    stage.on_paid = hold = Hold(served=True)
    call = host.start("x402_trust_bulk", resources=URLS)
    assert hold.arrived.wait(60)
    limit_files(host, 0)
    host.notify("notifications/cancelled", {"requestId": call.id})
    host.call("x402_ecosystem_stats")
    hold.release()

    repeat = host.call("x402_trust_bulk", resources=URLS)

    assert (len(repeat["result"]["results"]), len(stage.payments)) == (500, 1)
