"""Processes that decode pictures under load give what threads give, and are never missed."""

import socket
import struct

import numpy as np
import psutil
import pytest

from convpool._pictures import Recipe
from convpool_server.models import decoders
from support.inside import Barrier, wait_until
from support.model_files import echo
from support.pictures import oriented, png_header, saved

PNG = {"content-type": "image/png"}


def post(server, file):
    return server.http.post("/v1/models/echo/run", content=file, headers=PNG)


def answer(server, file):
    reply = post(server, file)
    body = reply.json()
    return reply.status_code, body.get("outputs"), body.get("info", {}).get("pictures"), body.get("status")


def processes():
    found = []
    for child in psutil.Process().children():
        if child.status() != psutil.STATUS_ZOMBIE and str(decoders._SCRIPT) in child.cmdline():
            found.append(child)
    return found


@pytest.fixture
def picture(rng):
    return lambda: saved(rng.integers(0, 256, (11, 17, 3), np.uint8))


@pytest.fixture
def serve(start, tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "usable_cores", lambda: 4)
    echo(tmp_path / "echo.onnx")
    (tmp_path / "echo.toml").write_text('[picture]\nfit = "letterbox"\nchannels = "bgr"\n')
    return lambda **settings: start(models=tmp_path, **{"max_decoders": 2} | settings)


@pytest.fixture
def opened_here(monkeypatch):
    """Counts the files that the server's own threads open, which wait until it is opened."""
    barrier = Barrier(Recipe.open)
    monkeypatch.setattr(Recipe, "open", lambda *arguments: barrier(*arguments))
    return barrier


@pytest.fixture
def crowd(background, picture, opened_here):
    """Keeps four pictures on threads at once, and gives the server's Decoders."""

    def crowd(server):
        pool = server.app.state.models._loader._threads.decoders
        replies = [background(post, server, picture()) for _ in range(4)]
        wait_until(lambda: pool._on_threads == 4)
        opened_here.open()
        assert [reply.result().status_code for reply in replies] == [200] * 4
        return pool

    return crowd


def test_processes_give_the_answers_and_refusals_of_threads(
    serve, crowd, opened_here, picture, background, rng
):
    server, on_threads = serve(max_picture_pixels=10_000), serve(max_picture_pixels=10_000, max_decoders=0)
    pool = crowd(server)
    wait_until(lambda: pool._idle)
    deep = rng.integers(0, 2**16, (5, 9), np.uint16)
    turned = saved(rng.integers(0, 256, (8, 24, 3), np.uint8), "JPEG", exif=oriented(6))
    sound, before = [saved(deep), turned, *(picture() for _ in range(14))], opened_here.calls
    answers = [future.result() for future in [background(answer, server, file) for file in sound]]
    assert opened_here.calls == before
    assert answers == [answer(on_threads, file) for file in sound]
    assert {status for status, *_ in answers} == {200}
    for file in (b"", b"text", picture()[:200], png_header(101, 100)):
        assert answer(server, file) == answer(on_threads, file)
        assert post(server, file).is_client_error
    assert len(processes()) == 2


def test_an_odd_file_puts_no_stray_lines_in_the_log(serve, crowd, capfd):
    server = serve()
    pool = crowd(server)
    wait_until(lambda: pool._idle)
    cut_short = saved(np.zeros((8, 8, 3), np.uint8), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0abc")
    assert post(server, cut_short).status_code == 200
    assert "Warning" not in capfd.readouterr().err


def test_a_large_picture_is_counted_against_the_memory_for_requests(serve, crowd):
    server = serve(max_bytes_in_flight=50_000_000)
    pool = crowd(server)
    wait_until(lambda: pool._idle)
    reply = post(server, saved(np.zeros((2000, 2000, 3), np.uint8)))
    assert (reply.status_code, "max_bytes_in_flight" in reply.text) == (413, True)


def test_a_process_that_ends_loses_no_request(serve, crowd, picture, background):
    server, file = serve(), picture()
    pool = crowd(server)
    wait_until(lambda: pool._idle)
    expected, (first, second) = answer(server, file), processes()
    for process in (first, second):
        process.suspend()
    served = pool._served
    replies = [background(answer, server, file) for _ in range(3)]
    wait_until(lambda: pool._served == served + 3)
    first.kill()
    assert [reply.result() for reply in replies] == [expected] * 3
    assert not processes()


def test_a_caller_who_leaves_does_not_hand_its_picture_to_the_next(serve, crowd, picture):
    server = serve()
    pool = crowd(server)
    wait_until(lambda: pool._idle)
    file, left = picture(), picture()
    expected, served = answer(server, file), pool._served
    for process in processes():
        process.suspend()
    head = b"POST /v1/models/echo/run HTTP/1.1\r\ncontent-type: image/png\r\ncontent-length: %d\r\n\r\n"
    with server.connect() as caller:
        caller.sendall(head % len(left) + left)
        wait_until(lambda: pool._served > served)
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: server.metric("requests_in_flight") == 0)
    for process in processes():
        process.resume()
    assert [answer(server, file) for _ in range(3)] == [expected] * 3


def test_idle_processes_end(serve, crowd, picture, monkeypatch):
    monkeypatch.setattr(decoders, "_IDLE_SECONDS", 0.05)
    server = serve()
    pool = crowd(server)
    wait_until(lambda: pool._keeper is None)
    assert pool._may_start
    assert not processes()
    assert post(server, picture()).status_code == 200


def test_threads_serve_if_no_process_starts(serve, crowd, picture, monkeypatch, tmp_path):
    monkeypatch.setattr(decoders, "_SCRIPT", tmp_path / "missing.py")
    server = serve()
    pool = crowd(server)
    wait_until(lambda: not pool._may_start)
    assert post(server, picture()).status_code == 200
