import pytest


@pytest.mark.parametrize("command", ["", "bulk", "score", "watch", "watch create", "watch events"])
def test_a_switch_is_shown_without_a_value(invoke, command):
    shown = invoke(*command.split(), "--help").words
    assert "--json Print JSON" in shown and "--help Show this" in shown and "--max-usd USD" in shown
    assert "bool" not in shown
