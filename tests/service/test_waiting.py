"""How waiting ends: deadlines, callers that go, and connections that stall."""

import asyncio
import socket
import time

import msgpack
import numpy as np
import pytest

from support.inside import PATIENCE, wait_until
from support.wire import (
    CONFIG,
    IMAGE,
    MSGPACK,
    POOL,
    POOLED,
    assert_serves,
    begin_post,
    pooling,
    read_reply,
    refusal,
)

BODY = msgpack.packb(pooling(binary=True))


def post_within(server, milliseconds):
    return server.http.post(POOL, json=pooling(), headers={"x-timeout-ms": str(milliseconds)})


def test_a_deadline_ends_the_wait_for_the_device(start, background):
    server = start()
    with server.held_worker() as worker:
        running = background(server.client.pool2d, IMAGE, **CONFIG)
        wait_until(lambda: worker.calls)
        refusal(post_within(server, 50), 504, "DEADLINE_EXCEEDED")
        assert server.metric("queue_depth") == 0
        worker.open()
        assert running.result().tolist() == POOLED
        assert worker.calls == 1


def test_work_past_its_deadline_never_begins(start):
    server = start()
    with server.held_worker() as worker:
        worker.open()
        assert_serves(server.http)
        refusal(post_within(server, 0), 504, "DEADLINE_EXCEEDED")
        assert worker.calls == 1


def test_work_that_has_begun_outlives_its_deadline(start, background):
    server = start()
    assert_serves(server.http)
    with server.held_worker() as worker:
        running = background(post_within, server, 1500)
        wait_until(lambda: worker.calls)
        refusal(post_within(server, 1500), 504, "DEADLINE_EXCEEDED")  # So the first deadline has passed too.
    assert running.result().json()["outputs"]["output"]["data"] == POOLED


def test_a_deadline_ends_the_wait_for_a_compile_that_others_still_get(start, background):
    server = start()
    with server.held_compiler() as compiler:
        patient = background(server.client.pool2d, IMAGE, **CONFIG)
        wait_until(lambda: compiler.calls)
        refusal(post_within(server, 50), 504, "DEADLINE_EXCEEDED")
    assert patient.result().tolist() == POOLED


@pytest.mark.parametrize("text", ["", "-1", "1.5", "soon", "9" * 5000], ids=lambda text: text[:4])
def test_a_malformed_deadline_is_refused(http, text):
    refusal(http.get("/v1/ops", headers={"x-timeout-ms": text}), 400, "INVALID_ARGUMENT", "X-Timeout-Ms")


def test_work_whose_caller_has_gone_is_dropped(start):
    server = start()
    with server.held_worker() as worker:
        connections = [begin_post(server.connect(), BODY) for _ in range(20)]
        connections.append(begin_post(server.connect(), BODY, sent=30))
        wait_until(lambda: server.metric("queue_depth") == 19 and worker.calls)
        for connection in connections:
            connection.close()
        wait_until(lambda: server.metric("requests_total", "CANCELLED", "pool2d") == 20)
        assert server.metric("queue_depth") == 0
        worker.open()
        assert_serves(server.http)
        assert worker.calls == 2
    wait_until(lambda: server.metric("bytes_in_flight") == server.metric("requests_in_flight") == 0)


def test_a_stalled_upload_times_out(start):
    server = start(stall_seconds=0.2)
    connection = begin_post(server.connect(), BODY, sent=30)
    http_status, reply = read_reply(connection)
    assert (http_status, reply["status"]["code"]) == (504, "DEADLINE_EXCEEDED")
    assert "stall_seconds" in reply["status"]["message"]
    assert server.metric("bytes_in_flight") == 0


def test_a_trickle_is_a_stall(start):
    server = start(stall_seconds=0.3)
    connection = begin_post(server.connect(), b"\xdb\0\1\0\0", headers=["Content-Length: 65541"])

    def refused_after_one_more_byte():
        connection.sendall(b"x")
        return server.metric("requests_total", "DEADLINE_EXCEEDED", "pool2d")

    wait_until(refused_after_one_more_byte)
    assert read_reply(connection)[0] == 504


@pytest.mark.parametrize("sent", [b"", b"POST /v1/ops HTTP/1.1\r\nHost"])
def test_a_connection_that_never_asks_is_closed(start, sent):
    connection = start(stall_seconds=0.2, keep_alive_seconds=1).connect()
    connection.sendall(sent)
    assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "sent",
    [b"GET /healthz HTTP/1.1\r\nX-Filler: ", b"POST /nothing HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"],
    ids=["head", "refused body"],
)
def test_a_trickle_does_not_keep_a_connection_open(start, sent):
    connection = start(stall_seconds=0.3).connect()
    connection.sendall(sent)

    def closed_after_one_more_byte():
        try:
            connection.sendall(b"x")
        except ConnectionError:
            return True
        return False

    wait_until(closed_after_one_more_byte)


def test_new_callers_do_not_each_wait_for_a_turn_of_the_loop(start):
    server, callers = start(), 64

    async def turns_to_accept():
        for _ in range(callers):
            server.connect()
        turns = 0
        while len(server.uvicorn.server_state.connections) < callers:
            await asyncio.sleep(0)
            turns += 1
        return turns

    loop = server.uvicorn.servers[0].get_loop()
    assert asyncio.run_coroutine_threadsafe(turns_to_accept(), loop).result(PATIENCE) < callers / 4


def test_a_reply_that_is_never_read_gives_its_memory_back(start):
    server = start(stall_seconds=2)
    body = msgpack.packb(pooling(np.ones((1, 4096, 4096, 1), np.float32), binary=True))
    connection = server.connect()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    head = f"POST {POOL} HTTP/1.1\r\nContent-Type: {MSGPACK}\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    assert connection.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: server.metric("bytes_in_flight") == 0)


def test_the_keep_alive_timer_spares_a_connection_in_use(start):
    server = start(keep_alive_seconds=1, stall_seconds=1)
    connection = server.connect()
    assert read_reply(begin_post(connection, BODY))[0] == 200
    with server.held_worker() as worker:
        begin_post(connection, BODY)
        wait_until(lambda: worker.calls)
        time.sleep(1.5)
    assert read_reply(connection)[1]["outputs"]["output"]["data"] == POOLED
    assert connection.recv(1) == b""  # Once idle, it is closed.
