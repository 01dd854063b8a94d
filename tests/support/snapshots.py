import os


def assert_snapshot(path, lines):
    if os.environ.get("X402_TESTS_UPDATE_SNAPSHOTS"):
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    assert lines == path.read_text("utf-8").splitlines(), "if this is intended, set X402_TESTS_UPDATE_SNAPSHOTS=1"
