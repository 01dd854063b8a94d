"""A command that `doctor` suggests can be copied from a narrow terminal."""

import pytest


@pytest.mark.parametrize("columns", [40, 80])
def test_a_long_command_in_a_fix_stays_on_one_line(cli, monkeypatch, columns):
    path = cli("wallet", "new", "--json", private_key=None).json["file"]
    cli("freeze", private_key=None)
    monkeypatch.setenv("COLUMNS", str(columns))

    findings, _, _ = cli("doctor", private_key=None).out.rpartition("Next:")

    assert f"export X402_PRIVATE_KEY_FILE={path}" in findings.splitlines()
    assert "`x402-trust unfreeze`" in findings
