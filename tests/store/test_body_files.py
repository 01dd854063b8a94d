"""With SQLite, a large answer goes on in a file beside the database."""

import hashlib
import random
import shutil
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import httpx
import psutil
import pytest

from tests.support.stage import SHOP, failure, wait_for
from tests.support.tap import Tap, bought, signatures
from x402_trust import ArgumentError, PaymentUnknownError, SettingsError, VerificationError
from x402_trust.store import copying, sqlite
from x402_trust.store.body_files import BodyFiles

pytestmark = pytest.mark.state_file
slow = pytest.mark.slow

MIB = 2**20
GOODS = random.Random(3).randbytes(6 * MIB + 1)


def digest(content):
    """Compare this, so that a failure does not print megabytes."""
    return hashlib.sha256(content).hexdigest()


def directory(stage):
    return stage.state_dir / "x402-trust.sqlite3-bodies"


def body_files(stage):
    return list(directory(stage).glob("*"))


def saved(client, saved_id):
    return digest(client.saved(id=saved_id).content)


@pytest.fixture
def saved_id(stage, shop):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    with stage.buyer() as buyer:
        return buyer.fetch(SHOP).saved_id


@pytest.fixture
def tap(shop):
    shop.answer = Tap()
    return shop.answer


@pytest.fixture
def other_program(stage, shop, monkeypatch):
    """A connection with which a test can lock the state while the shop's large answer is being saved."""
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    stage.client().trust_score(resource=SHOP)
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(stage.state_file, isolation_level=None, check_same_thread=False)) as connection:
        yield connection


def test_the_file_has_the_rest_of_the_answer_and_is_private(stage, saved_id):
    [file] = body_files(stage)

    assert saved(stage.client(), saved_id) == digest(GOODS)
    assert digest(file.read_bytes()) == digest(GOODS[4 * MIB :])
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]


@slow
@pytest.mark.parametrize("size", [4 * MIB - 1, 4 * MIB, 4 * MIB + 1])
def test_an_answer_that_ends_where_the_file_begins_is_whole(stage, shop, size):
    shop.answer = lambda _: httpx.Response(200, content=GOODS[:size])

    saved_id = stage.buyer().fetch(SHOP).saved_id

    assert (saved(stage.client(), saved_id), len(body_files(stage))) == (digest(GOODS[:size]), size > 4 * MIB)


@slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(file.read_bytes() + b"x"),
        lambda file: file.write_bytes(file.read_bytes()[::-1]),
    ],
    ids=["longer", "other bytes"],
)
def test_an_answer_whose_file_was_changed_is_not_served(stage, saved_id, damage):
    damage(*body_files(stage))

    assert failure(VerificationError, stage.client().saved, id=saved_id).reason == "saved_answer_changed"


@slow
def test_the_file_goes_when_its_answer_is_deleted(stage, saved_id, cli):
    assert (cli("saved", saved_id, "--delete").code, body_files(stage)) == (0, [])


@slow
def test_the_file_expires_with_its_answer(stage, saved_id, clock):
    clock.jump(31 * 86_400)

    stage.client().trust_score(resource=SHOP)

    assert body_files(stage) == []


@slow
def test_a_body_id_cannot_name_a_file_elsewhere(stage, saved_id, cli):
    (other := stage.state_dir / "other.body").write_text("mine")
    stage.alter("UPDATE answers SET body_id = '../other' WHERE id = ?", saved_id)

    assert (cli("saved", saved_id, "--delete").code, other.read_text()) == (0, "mine")


@slow
def test_a_link_to_the_state_file_finds_the_same_files(stage, saved_id, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / stage.state_file.name).symlink_to(stage.state_file)

    assert saved(stage.client(state_dir=str(tmp_path / "linked")), saved_id) == digest(GOODS)


@slow
def test_a_backup_is_one_file_that_can_be_put_back_beside_the_old_files(stage, saved_id, cli, tmp_path):
    assert cli("state", "copy", "--to", f"{tmp_path}/copy/").code == 0
    [backup] = (tmp_path / "copy").iterdir()
    assert saved(stage.client(state_dir=str(backup.parent)), saved_id) == digest(GOODS)

    shutil.copy(backup, stage.state_file)

    assert (saved(stage.client(), saved_id), len(body_files(stage))) == (digest(GOODS), 1)


@slow
def test_an_answer_that_is_deleted_while_the_state_is_copied_is_left_out(stage, saved_id, cli, tmp_path, monkeypatch):
    def delete_first(*arguments):
        assert cli("saved", saved_id, "--delete").code == 0
        return copy_files(*arguments)

    copy_files = copying._copy_files
    monkeypatch.setattr(copying, "_copy_files", delete_first)

    assert cli("state", "copy", "--to", f"{tmp_path}/copy/").code == 0
    assert bought(stage.client(state_dir=str(tmp_path / "copy"))) == []


@slow
def test_doctor_and_a_copy_name_an_answer_whose_file_is_missing(stage, saved_id, cli, tmp_path):
    assert "is missing" not in cli("doctor").out
    shutil.rmtree(directory(stage))
    message = f"missing from {directory(stage)}: {saved_id}."

    copied = cli("state", "copy", "--to", f"{tmp_path}/copy/", "--json")

    assert (copied.code, message in copied.json["warnings"][0]) == (0, True)
    assert "is missing" in cli("state", "copy", "--to", f"{tmp_path}/again/").err
    assert message in cli("doctor", "--json").out


@slow
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_missing_file_is_not_bought_again_unless_the_owner_deletes_its_answer(stage, shop, cli, tmp_path, comes_back):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    with stage.buyer() as buyer, buyer.stream(SHOP):
        pass
    directory(stage).rename(tmp_path / "away")
    buyer = stage.buyer()

    errors = [failure(SettingsError, buyer.fetch, url=SHOP) for _ in range(2)]

    assert ([str(directory(stage)) in error.message for error in errors], signatures(stage)) == ([True, True], 1)
    if comes_back:
        (tmp_path / "away").rename(directory(stage))
        assert (digest(buyer.fetch(SHOP).content), signatures(stage)) == (digest(GOODS), 1)
    else:
        assert cli("saved", bought(buyer)[0].id, "--delete").code == 0
        assert failure(PaymentUnknownError, buyer.fetch, url=SHOP).reason == "charged_answer_lost"
        assert (digest(buyer.fetch(SHOP).content), signatures(stage)) == (digest(GOODS), 2)


@slow
def test_a_file_that_was_only_half_moved_counts_as_missing(stage, saved_id):
    [file] = body_files(stage)
    file.write_bytes(file.read_bytes()[:MIB])

    assert "is missing" in failure(SettingsError, stage.client().saved, id=saved_id).message


@slow
def test_an_answer_that_is_deleted_while_it_is_read_is_not_called_changed(stage, saved_id, monkeypatch):
    def delete_first(files, body_id, position):
        stage.alter("DELETE FROM answers WHERE id = ?", saved_id)
        files.delete(body_id)
        return read(files, body_id, position)

    read = BodyFiles.read
    monkeypatch.setattr(BodyFiles, "read", delete_first)

    assert failure(ArgumentError, stage.client().saved, id=saved_id).reason == "not_saved"


@slow
def test_a_file_that_no_answer_has_expires_too(stage, shop, clock):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    directory(stage).mkdir(parents=True)
    (directory(stage) / "from-before-a-restore.body").write_bytes(b"rest")
    clock.jump(20 * 86_400)
    buyer = stage.buyer()
    kept = buyer.fetch(f"{SHOP}?kept").saved_id
    assert len(body_files(stage)) == 2
    clock.jump(11 * 86_400)

    buyer.trust_score(resource=SHOP, fresh=True)

    assert (len(body_files(stage)), saved(buyer, kept)) == (1, digest(GOODS))


@slow
def test_a_locked_database_does_not_cost_the_bytes_that_are_on_disk(stage, other_program, monkeypatch):
    def then_lock(files, body_id):
        wait_for_the_disk(files, body_id)
        other_program.execute("BEGIN IMMEDIATE")

    wait_for_the_disk = BodyFiles.wait_for_the_disk
    monkeypatch.setattr(BodyFiles, "wait_for_the_disk", then_lock)

    with stage.buyer() as buyer:
        assert "could not be saved" in " ".join(buyer.fetch(SHOP).warnings)
    other_program.close()

    [answer] = bought(client := stage.client())
    assert saved(client, answer.id) == digest(GOODS)


@slow
def test_an_answer_that_is_deleted_while_it_arrives_leaves_no_file(stage, tap, cli):
    tap.pour(GOODS)
    with (buyer := stage.buyer()).stream(SHOP) as answer:
        wait_for(lambda: [each.size for each in bought(buyer)] == [len(GOODS)], 60)
        assert cli("saved", bought(buyer)[0].id, "--delete").code == 0
        tap.end(GOODS)

        assert digest(b"".join(answer.iter_bytes())) == digest(GOODS * 2)
        assert body_files(stage) == []


@slow
def test_a_cut_answer_keeps_all_that_arrived(stage, tap):
    tap.cut(GOODS)

    cut = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert [(each.size, each.complete) for each in bought(stage.client())] == [(len(GOODS), False)]
    assert saved(stage.client(), cut.saved_id) == digest(GOODS)


@slow
def test_a_killed_process_leaves_all_that_arrived_and_a_copy_has_it(stage, tap, spawn, cli, tmp_path):
    tap.pour(GOODS)
    command, client = spawn("fetch", SHOP, "--max-usd", "0.01", "-o", tmp_path / "out"), stage.buyer()
    wait_for(lambda: [each.size for each in bought(client)] == [len(GOODS)], 60)
    command.kill()
    command.wait()

    lost = failure(PaymentUnknownError, client.fetch, url=SHOP)

    assert (lost.reason, saved(client, lost.saved_id), signatures(stage)) == ("charged_answer_lost", digest(GOODS), 1)
    assert cli("state", "copy", "--to", f"{tmp_path}/copy/").code == 0
    assert saved(stage.client(state_dir=str(tmp_path / "copy")), lost.saved_id) == digest(GOODS)


@slow
def test_an_answer_whose_file_cannot_be_written_is_handed_over_and_leaves_nothing(stage, shop):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    stage.client().trust_score(resource=SHOP)
    directory(stage).write_text("This is in the directory's way.")
    buyer = stage.buyer()

    result, repeat = buyer.fetch(SHOP), buyer.fetch(SHOP)

    assert (digest(result.content), digest(repeat.content), signatures(stage)) == (digest(GOODS), digest(GOODS), 1)
    assert "could not be saved" in " ".join(result.warnings)
    assert stage.rows("body_pieces") == []


@slow
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux limits another process's files")
def test_a_file_that_fills_the_disk_is_deleted_and_a_repeat_saves_the_answer(stage, shop, serve):
    shop.answer = lambda _: httpx.Response(200, text="words" * 4 * MIB)
    host = serve(fetch_max_usd="0.05")
    limit = psutil.Process(host.process.pid).rlimit
    limit(psutil.RLIMIT_FSIZE, (10 * MIB, psutil.RLIM_INFINITY))

    assert len(host.call("x402_fetch", url=SHOP)["body"]) == 20 * MIB
    assert body_files(stage) == []

    limit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    repeat = host.call("x402_fetch", url=SHOP)
    assert (len(stage.client().saved(id=repeat["savedId"]).content), signatures(stage)) == (20 * MIB, 1)


@slow
def test_on_a_full_disk_the_file_goes_even_if_the_database_cannot_be_written(stage, other_program, monkeypatch):
    def then_fill_the_disk(files, body_id, piece):
        append(files, body_id, piece)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        if not other_program.in_transaction:
            other_program.execute("BEGIN IMMEDIATE")

    append = BodyFiles.append
    monkeypatch.setattr(BodyFiles, "append", then_fill_the_disk)

    assert (digest(stage.buyer().fetch(SHOP).content), body_files(stage)) == (digest(GOODS), [])
