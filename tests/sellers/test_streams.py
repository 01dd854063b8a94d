"""A stream is passed on as it comes and kept as it comes, and however it breaks off, it is paid for once."""

import asyncio
import gzip
import itertools
import os
import pty
import select
import signal
import threading
import zlib
from contextlib import contextmanager

import httpx
import httpx2
import psutil
import pytest

from tests.support.host import peak_memory
from tests.support.stage import SHOP, Raw, failure, wait_for, when_paid
from tests.support.tap import EVENTS, PIECES, WHOLE, Tap, bought, signatures
from x402_trust import ArgumentError, PaymentUnknownError, X402TrustError
from x402_trust.http import download

CAP = ("--max-usd", "0.01")
slow = pytest.mark.slow


@pytest.fixture
def tap(shop):
    shop.answer = tap = Tap()
    yield tap
    tap.cut()


@contextmanager
def blocking(buyer):
    with buyer.stream(SHOP) as answer:
        yield answer.iter_bytes()


def through(library):
    @contextmanager
    def face(buyer):
        with library.Client(transport=buyer.transport()) as http, http.stream("GET", SHOP) as response:
            yield response.iter_bytes()

    return face


@contextmanager
def driven(opening, pieces_of):
    """An async stream as a blocking iterator, so that one test serves both kinds."""

    def pieces(source):
        while piece := loop.run_until_complete(anext(source, None)):
            yield piece

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        opened = loop.run_until_complete(opening.__aenter__())
        try:
            yield pieces(pieces_of(opened))
        finally:
            loop.run_until_complete(opening.__aexit__(None, None, None))


def asynchronous(buyer):
    return driven(buyer._client.stream(SHOP), lambda answer: answer.iter_bytes())


def async_through(library):
    def face(buyer):
        http = library.AsyncClient(transport=buyer.transport())
        return driven(http.stream("GET", SHOP), lambda response: response.aiter_bytes())

    return face


FACES = {
    "Client": blocking,
    "AsyncClient": asynchronous,
    "httpx": through(httpx),
    "httpx2": through(httpx2),
    "async httpx": async_through(httpx),
    "async httpx2": async_through(httpx2),
}
on_each_face = pytest.mark.parametrize(
    "face", [pytest.param(face, id=name, marks=() if face is blocking else slow) for name, face in FACES.items()]
)


def until_cut(pieces):
    """The bytes that came, and our error, which a transport gives as the cause of the library's own."""
    got = bytearray()
    with pytest.raises((X402TrustError, httpx.TransportError, httpx2.TransportError)) as caught:
        for piece in pieces:
            got += piece
    return got, caught.value if isinstance(caught.value, X402TrustError) else caught.value.__cause__


def kept(stage):
    """The bytes of the one saved answer of a seller, and whether it is complete."""
    client = stage.client()
    (answer,) = bought(client)
    return client.saved(id=answer.id).content, answer.complete


def has_saved(stage, size):
    client = stage.client()
    wait_for(lambda: [answer.size for answer in bought(client)] == [size])


@on_each_face
def test_each_piece_arrives_before_the_next_is_sent_and_a_stream_that_was_read_is_bought_anew(stage, tap, face):
    buyer = stage.buyer()

    with face(buyer) as pieces:
        for piece in PIECES:
            tap.pour(piece)
            assert next(pieces) == piece
        tap.end()
        assert list(pieces) == []

    assert kept(stage) == (WHOLE, True)
    tap.end(b"another")
    with face(buyer) as pieces:
        assert (b"".join(pieces), signatures(stage)) == (b"another", 2)


@slow
@on_each_face
def test_a_free_stream_is_passed_on_too_and_its_cut_is_an_error(stage, internet, face):
    stage.seller(price=0, answer=(tap := Tap()))

    with face(stage.buyer()) as pieces:
        tap.pour(PIECES[0])
        assert next(pieces) == PIECES[0]
        tap.cut(PIECES[1])
        got, error = until_cut(pieces)

    assert (got, error.reason, error.arrived, stage.signed) == (PIECES[1], "connection_lost", 18, 0)


@slow
@on_each_face
def test_after_the_caller_left_a_repeat_gets_the_stream_from_its_start(stage, tap, face):
    buyer = stage.buyer()
    tap.pour(PIECES[0])
    with face(buyer) as pieces:
        next(pieces)

    with face(buyer) as pieces:
        assert next(pieces) == PIECES[0]
        tap.pour(PIECES[1])
        assert next(pieces) == PIECES[1]
    tap.end(*PIECES[2:])

    with face(stage.buyer()) as pieces:
        assert (b"".join(pieces), signatures(stage)) == (WHOLE, 1)


@on_each_face
def test_a_cut_stream_says_what_arrived_and_keeps_it_and_its_repeat_signs_nothing(stage, tap, face):
    buyer = stage.buyer()
    tap.pour(PIECES[0])

    with face(buyer) as pieces:
        first = next(pieces)
        tap.cut(*PIECES[1:])
        rest, error = until_cut(pieces)

    assert (first + rest, error.reason, error.arrived) == (WHOLE, "charged_no_answer", len(WHOLE))
    assert (bought(buyer)[0].unread, kept(stage)) == (False, (WHOLE, False))
    assert "undelivered" in [reason.code for reason in buyer.check(resource=SHOP).reasons]
    assert buyer.saved(id=error.saved_id).data["complete"] is False
    # A transport gives the final error as the body of a 402, which no library retries.
    try:
        with face(buyer) as pieces:
            said = b"".join(pieces).decode()
    except PaymentUnknownError as lost:
        said = lost.reason
    assert ("charged_answer_lost" in said, signatures(stage)) == (True, 1)


@pytest.mark.parametrize("to_a_file", [False, True])
def test_cut_bytes_that_no_caller_got_stay_unread(stage, tap, tmp_path, to_a_file):
    tap.cut(*PIECES)
    buyer = stage.buyer()

    error = failure(PaymentUnknownError, buyer.fetch, url=SHOP, to=tmp_path / "out" if to_a_file else None)

    assert [(each.id, each.size, each.unread) for each in bought(buyer)] == [(error.saved_id, len(WHOLE), True)]
    failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    assert bought(buyer)[0].unread
    assert (buyer.saved(id=error.saved_id).content, bought(buyer)[0].unread) == (WHOLE, False)


def test_a_seller_that_sends_a_cut_answer_again_completes_the_purchase(stage, tap):
    tap.cut(*PIECES[:2])
    buyer = stage.buyer()
    cut = failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    stage.on_seller = when_paid(lambda *_: Raw(200, iter(PIECES), EVENTS))

    again = buyer.fetch(SHOP)

    assert (again.content, again.payment.id, signatures(stage)) == (WHOLE, cut.payment.id, 1)
    buyer.close()
    assert [answer.unread for answer in bought(stage.client())] == [False, False]


def test_a_repeat_long_after_a_cut_signs_nothing(stage, tap, clock):
    tap.cut(*PIECES)
    cut = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)
    clock.jump(1800)

    lost = failure(PaymentUnknownError, stage.buyer().fetch, url=SHOP)

    assert (lost.reason, lost.saved_id, signatures(stage)) == ("charged_answer_lost", cut.saved_id, 1)


@slow
@pytest.mark.parametrize("seller_goes_on", [False, True])
def test_a_caller_that_stops_at_the_last_event_has_had_its_answer(stage, tap, seller_goes_on):
    buyer = stage.buyer()
    (tap.pour if seller_goes_on else tap.end)(PIECES[0], b"data: [DONE]\n\n")

    with buyer.stream(SHOP) as answer:
        assert "data: [DONE]" in answer.iter_lines()
    if seller_goes_on:
        tap.end()
    wait_for(lambda: bought(buyer)[0].complete)

    tap.end(b"another")
    assert (buyer.fetch(SHOP).content, signatures(stage)) == (b"another", 2)


def test_a_caller_that_fails_on_the_last_piece_gets_the_answer_again(stage, tap):
    buyer = stage.buyer()
    tap.end(WHOLE)

    with pytest.raises(KeyError), buyer.stream(SHOP) as answer:
        raise KeyError(next(answer.iter_bytes()))

    assert (buyer.fetch(SHOP).content, signatures(stage)) == (WHOLE, 1)


def test_lines_are_whole_however_the_pieces_fall(stage, tap):
    text = "één\r\ntwo\u2028too\n\nlast".encode()
    tap.end(*(text[n : n + 1] for n in range(len(text))))

    with stage.buyer().stream(SHOP) as answer:
        assert (answer.status_code, answer.payment.amount) == (200, 10_000)
        assert list(answer.iter_lines()) == ["één", "two\u2028too", "", "last"]
        assert failure(ArgumentError, answer.iter_bytes).reason == "invalid_arguments"


def test_a_compressed_stream_is_unpacked_as_it_comes(stage, tap):
    tap.headers, packer = EVENTS | {"Content-Encoding": "gzip"}, zlib.compressobj(wbits=31)

    with blocking(stage.buyer()) as pieces:
        for piece in PIECES:
            tap.pour(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH))
            assert next(pieces) == piece
        tap.end(packer.flush())
        assert list(pieces) == []


def test_a_compressed_stream_stops_at_the_limit_of_its_unpacked_size(stage, tap):
    tap.headers = {"Content-Encoding": "gzip"}
    tap.end(gzip.compress(bytes(5_000_000)))

    error = failure(PaymentUnknownError, stage.buyer(fetch_max_bytes=2_000_000).fetch, url=SHOP)

    assert (error.arrived, kept(stage)) == (2_000_000, (bytes(2_000_000), False))


def ticking(stop):
    while not stop.wait(0.05):
        yield b"tick\n"


@pytest.fixture
def endless(shop):
    shop.answer = lambda _: httpx.Response(200, content=ticking(threading.Event()), headers=EVENTS)


@slow
def test_silence_ends_a_stream(stage, tap):
    tap.pour(*PIECES)

    with blocking(stage.buyer(timeout_ms=1000)) as pieces:
        got, error = until_cut(pieces)

    assert (got, "nothing more came for 3 s" in error.message, kept(stage)) == (WHOLE, True, (WHOLE, False))


@slow
@pytest.mark.parametrize("price", [0, 10_000])
def test_a_stream_that_keeps_talking_outlasts_the_deadline(stage, internet, price):
    stop = threading.Event()
    stage.seller(price=price, answer=lambda _: httpx.Response(200, content=ticking(stop), headers=EVENTS))

    with stage.buyer(timeout_ms=1000).stream(SHOP) as answer:
        threading.Timer(4, stop.set).start()
        assert set(answer.iter_lines()) == {"tick"}

    assert stop.is_set()


@slow
@on_each_face
def test_a_stream_that_never_ends_is_stopped_and_kept(stage, endless, monkeypatch, face):
    monkeypatch.setattr(download, "MAX_STREAM_SECONDS", 2)

    with face(stage.buyer()) as pieces:
        got, error = until_cut(pieces)

    assert ("had not ended after 2 s" in error.message, kept(stage)) == (True, (got, False))
    assert stage.client().check(resource=SHOP).decision == "allow"


@slow
def test_the_command_stops_such_a_stream_too(stage, endless, monkeypatch, cli):
    monkeypatch.setattr(download, "MAX_STREAM_SECONDS", 2)

    run, again = (cli("fetch", SHOP, *CAP) for _ in range(2))

    assert (run.code, "had not ended after 2 s" in run.err, kept(stage)) == (5, True, (run.out.encode(), False))
    assert (again.code, "answer lost" in again.err, signatures(stage)) == (5, True, 1)


@slow
def test_the_tool_stops_such_a_stream_at_the_size_limit(stage, endless, serve):
    host = serve(fetch_max_usd="0.05", fetch_max_bytes=52)

    error = host.call("x402_fetch", url=SHOP)

    assert "X402_FETCH_MAX_BYTES" in error["hint"]
    assert host.call("x402_saved", id=error["savedId"])["body"] == "tick\n" * 10 + "ti"


@slow
def test_a_caller_that_wants_all_at_once_stops_waiting_and_its_repeat_gets_all(stage, shop, monkeypatch):
    monkeypatch.setattr("x402_trust.sellers.buyer._WHOLE_BODY_SECONDS", 0)
    stop, buyer = threading.Event(), stage.buyer(timeout_ms=1000)
    shop.answer = lambda _: httpx.Response(200, content=ticking(stop), headers=EVENTS)

    error = failure(PaymentUnknownError, buyer.fetch, url=SHOP)
    stop.set()

    assert (error.reason, "still arriving" in error.message) == ("timeout", True)
    assert ((buyer.fetch(SHOP).content, True), signatures(stage)) == (kept(stage), 1)


@slow
def test_closing_the_client_does_not_wait_for_a_stream_that_never_ends(stage, endless):
    with stage.buyer(timeout_ms=1000) as buyer, blocking(buyer) as pieces:
        next(pieces)

    content, complete = kept(stage)
    assert (content[:5], complete) == (b"tick\n", False)


@slow
def test_a_reader_that_stands_still_does_not_hold_up_the_saving(stage, shop):
    shop.answer = lambda _: httpx.Response(200, content=itertools.repeat(bytes(2**20), 20))

    with blocking(stage.buyer()) as pieces:
        has_saved(stage, 20 * 2**20)
        assert sum(map(len, pieces)) == 20 * 2**20


def read_from(descriptor, size):
    got = b""
    while len(got) < size:
        assert select.select([descriptor], [], [], 60)[0], got
        piece = os.read(descriptor, size - len(got))
        assert piece, got
        got += piece
    return got


@slow
def test_the_command_fills_a_pipe_as_the_pieces_come_and_fails_at_a_cut(stage, tap, spawn):
    command = spawn("fetch", SHOP, *CAP)

    for piece in PIECES:
        tap.pour(piece)
        assert read_from(command.stdout.fileno(), len(piece)) == piece
    tap.cut()
    out, err = command.communicate(timeout=60)

    assert (command.returncode, out, kept(stage)) == (5, b"", (WHOLE, False))
    assert b"81 bytes had arrived" in b" ".join(err.split())


@slow
def test_a_terminal_gets_each_word_as_it_comes_without_control_characters(stage, tap, spawn):
    tap.headers = {"Content-Type": "text/plain"}
    screen, line = pty.openpty()
    command = spawn("fetch", SHOP, *CAP, stdout=line)

    for sent, shown in [(b"Once ", b"Once "), (b"up\x1b[2Jon\r\na \xc3", b"up[2Jon\r\na "), (b"\xa9", "é".encode())]:
        tap.pour(sent)
        assert read_from(screen, len(shown)) == shown
    tap.end()

    assert (command.wait(60), os.read(screen, 100)) == (0, b"\r\n")


@slow
def test_a_pipe_that_closes_early_leaves_the_answer_for_a_repeat(stage, tap, spawn):
    command = spawn("fetch", SHOP, *CAP)
    tap.pour(PIECES[0])
    read_from(command.stdout.fileno(), len(PIECES[0]))
    command.stdout.close()
    tap.end(*PIECES[1:])
    command.wait(60)

    assert b"Traceback" not in command.stderr.read()
    assert (spawn("fetch", SHOP, *CAP).communicate(timeout=60)[0], signatures(stage)) == (WHOLE, 1)


@slow
@pytest.mark.parametrize("sent_again", [False, True])
def test_a_killed_process_leaves_what_arrived_and_its_repeat_signs_nothing(stage, tap, spawn, sent_again):
    tap.pour(*PIECES[:3])
    command, start = spawn("fetch", SHOP, *CAP), b"".join(PIECES[:3])
    wait_for(lambda: stage.sales, 60)
    has_saved(stage, len(start))
    command.kill()
    command.wait()
    buyer = stage.buyer()

    assert [(each.complete, each.unread) for each in bought(buyer)] == [(False, True)]
    if sent_again:
        stage.on_seller = when_paid(lambda *_: Raw(200, iter(PIECES), EVENTS))
        assert buyer.fetch(SHOP).content == WHOLE
    else:
        lost = failure(PaymentUnknownError, buyer.fetch, url=SHOP)
        assert (lost.reason, buyer.saved(id=lost.saved_id).content) == ("charged_answer_lost", start)
    assert signatures(stage) == 1


@slow
def test_the_tool_gives_a_stream_whole_and_a_cut_one_by_its_id(stage, tap, serve):
    host = serve(fetch_max_usd="0.05")
    tap.end(*PIECES)
    assert host.call("x402_fetch", url=SHOP)["body"] == WHOLE.decode()

    tap.cut(*PIECES[:2])
    cut = host.call("x402_fetch", url=SHOP)
    part = host.call("x402_saved", id=cut["savedId"])

    assert (cut["reason"], part["complete"], part["body"]) == ("charged_no_answer", False, "data: 0\n\ndata: 1\n\n")
    assert (host.call("x402_fetch", url=SHOP)["reason"], signatures(stage)) == ("charged_answer_lost", 2)


@slow
def test_a_cancelled_tool_call_leaves_the_stream_for_a_repeat(stage, tap, serve):
    host = serve(fetch_max_usd="0.05")
    tap.pour(PIECES[0])
    call = host.start("x402_fetch", url=SHOP)
    has_saved(stage, len(PIECES[0]))

    host.notify("notifications/cancelled", {"requestId": call.id})
    host.call("x402_saved")
    tap.end(*PIECES[1:])

    assert (host.call("x402_fetch", url=SHOP)["body"], signatures(stage)) == (WHOLE.decode(), 1)


@slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_next_server_has_what_arrived_of_a_stream_that_never_ends(stage, endless, serve, ending):
    host, client = serve(fetch_max_usd="0.05", timeout_ms=2000), stage.client()
    host.start("x402_fetch", url=SHOP)
    wait_for(lambda: any(answer.size for answer in bought(client)))
    host.process.send_signal(ending)
    host.process.wait(60)
    host = serve(fetch_max_usd="0.05")

    lost = host.call("x402_fetch", url=SHOP)

    assert (lost["reason"], signatures(stage), bought(client)[0].unread) == ("charged_answer_lost", 1, True)
    assert host.call("x402_saved", id=lost["savedId"])["body"].startswith("tick\n")


@slow
def test_after_ctrl_c_the_command_saves_the_rest_for_a_repeat(stage, tap, spawn, cli):
    command = spawn("fetch", SHOP, *CAP)
    tap.pour(PIECES[0])
    read_from(command.stdout.fileno(), len(PIECES[0]))

    command.send_signal(signal.SIGINT)
    assert any(b"Ctrl-C" in line for line in command.stderr)
    tap.end(*PIECES[1:])

    assert (command.wait(60), cli("fetch", SHOP, *CAP).out, signatures(stage)) == (130, WHOLE.decode(), 1)


@slow
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux tells another process's peak")
def test_a_pipe_that_nobody_reads_costs_no_memory(stage, shop, spawn):
    size = 150 * 2**20
    shop.answer = lambda _: httpx.Response(200, content=itertools.repeat(bytes(2**20), size // 2**20))

    command, client = spawn("fetch", SHOP, *CAP), stage.client()
    wait_for(lambda: any(answer.complete for answer in bought(client)), 120)

    assert peak_memory(command.pid) < size == bought(client)[0].size


def test_a_stream_whose_file_cannot_be_written_is_not_handed_over_by_its_last_event(stage, shop, tmp_path):
    events, target, buyer = b"data: one\n\ndata: [DONE]\n\n", tmp_path / "events", stage.buyer()
    shop.answer = lambda _: (target.mkdir(exist_ok=True), httpx.Response(200, content=iter([events])))[1]

    error = failure(ArgumentError, buyer.fetch, url=SHOP, to=target)

    assert ("pays nothing new" in error.hint, buyer.fetch(SHOP).content, signatures(stage)) == (True, events, 1)


@slow
def test_an_answer_that_a_terminal_cannot_show_stays_unread(stage, shop, spawn):
    shop.answer = lambda _: httpx.Response(200, content=b"\xff\0", headers={"Content-Type": "application/pdf"})

    assert spawn("fetch", SHOP, *CAP, stdout=pty.openpty()[1]).wait(60) == 0
    assert [answer.unread for answer in bought(stage.client())] == [True]
