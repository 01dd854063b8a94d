"""What the report's card and the gate's decision say at a terminal."""

from tests.gate.test_quotes import HONEST, SOLANA, URL, quote
from tests.support.stage import b64


def test_an_avoid_without_an_error_flag_has_a_reason(cli, stage):
    def spoil(report):
        report.update(recommendation="avoid", score=15.5, grade="F", flagsDetailed=[], explanations=[])
        report["breakdown"].update(uptime=0, compliance=0.1)

    stage.edit_answer = spoil

    assert "the score is 15.5 (grade F). It is weakest in uptime (0%) and compliance (10%)" in cli("score", URL).words


def test_the_range_is_as_precise_as_the_score(cli, stage):
    stage.edit_answer = lambda report: report.update(score=93.6, scoreRange={"low": 93.6, "point": 93.6, "high": 93.6})

    assert "range 93.6 to 93.6" in cli("score", URL).words


def test_check_takes_a_quote_and_says_what_it_covers(cli):
    run = cli("check", URL, "--quote", b64(quote(SOLANA, HONEST)))

    assert run.code == 0
    assert f"accepts[1] $0.005 on Base to {HONEST['payTo']}" in run.words
    assert "accepts[0] not covered (review on its own)" in run.words
    assert "the seller has not been paid" in run.words


def test_a_long_reason_code_is_shown_whole(cli):
    run = cli("check", URL, "--quote", b64(quote(HONEST | {"extra": {"assetTransferMethod": "permit2"}})))

    assert "transfer_method_unconfirmed" in run.words
