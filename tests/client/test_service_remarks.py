"""What the service says beside an answer, or in place of one, reaches the caller."""

import pytest

from tests.support.stage import Response, failure, url
from x402_trust import X402TrustError

TUNNEL = {"type": "https://example.com/1033", "title": "Tunnel error", "status": 530, "detail": "No origin answered."}


@pytest.mark.parametrize("hook", ["on_request", "on_paid"])
def test_the_title_of_a_problem_document_is_in_the_message(stage, client, hook):
    setattr(stage, hook, lambda *_: Response(530, TUNNEL))

    error = failure(X402TrustError, client.trust_score, resource=url(1))

    assert "HTTP 530" in error.message and "Tunnel error; No origin answered." in error.message


@pytest.mark.parametrize(
    ("days", "echo", "warning"),
    [
        (90, {"windowDays": 1}, "1 day, not the 90"),
        (90, {"days": 7}, "7 days, not the 90"),
        (None, {"windowDays": 2}, "2 days, not the 30"),
        (90, {"windowDays": 90}, None),
        (None, {"windowDays": 30}, None),
        (90, {"windowDays": None}, None),
    ],
)
def test_a_history_of_another_window_has_a_warning_also_when_saved(stage, client, days, echo, warning):
    stage.edit_answer = lambda answer: answer.update(echo)

    bought = client.endpoint_history(resource=url(1), days=days)

    expected = (f"The history covers a window of {warning} asked for.",) if warning else ()
    assert bought.warnings == client.saved(id=bought.saved_id).warnings == expected
