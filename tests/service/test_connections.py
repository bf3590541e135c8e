"""HTTP as clients other than ours speak it."""

import json
import re
from http.client import HTTPResponse

import msgpack
import numpy as np
import pytest

from support.inside import wait_until
from support.wire import POOLED, assert_serves, begin_post, pooling, read_reply

BODY = msgpack.packb(pooling(binary=True))
LENGTH = f"Content-Length: {len(BODY)}"
# As curl --http2 and Java's HttpClient send them.
OFFER = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA"]


class Recorder(bytearray):
    """Stands in for a socket, to collect requests that are then sent together."""

    sendall = bytearray.extend


def result_of(connection):
    http_status, reply = read_reply(connection)
    assert http_status == 200, reply
    return reply["outputs"]["output"]["data"]


@pytest.mark.parametrize("offer", [OFFER, ["Connection: upgrade", "Upgrade: websocket"]], ids=["h2c", "ws"])
def test_an_offer_to_upgrade_is_ignored(start, offer):
    server = start()
    connection = server.connect()
    assert result_of(begin_post(connection, BODY, headers=[*offer, LENGTH])) == POOLED

    chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
    assert (
        result_of(begin_post(connection, chunked, headers=[*offer, "Transfer-Encoding: chunked"])) == POOLED
    )

    begin_post(connection, b"", headers=[*offer, LENGTH, "Expect: 100-continue"])
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(BODY)
    assert result_of(connection) == POOLED

    large = msgpack.packb(pooling(np.ones((1, 512, 512, 1), np.float32), binary=True))
    begin_post(connection, large, headers=[*offer, f"Content-Length: {len(large)}"])
    np.testing.assert_array_equal(result_of(connection), np.ones((1, 256, 256, 1)), strict=True)

    connection.sendall("\r\n".join(["GET /v1/devices HTTP/1.1", *offer, "", ""]).encode())
    assert read_reply(connection)[0] == 200
    assert server.metric("requests_total", "OK", "pool2d") == 4


def test_pipelined_requests_are_answered_in_order(start):
    requests, connection = Recorder(), start().connect()
    for number, more in enumerate(([], OFFER, OFFER, ["Connection: close, upgrade", "Upgrade: h2c"])):
        begin_post(requests, BODY, headers=[*more, LENGTH, f"X-Request-ID: {number}"])
    connection.sendall(requests)
    with connection.makefile("rb") as replies:
        text = replies.read().decode()
    assert re.findall(r"x-request-id: (\d)", text) == ["0", "1", "2", "3"]
    assert text.count(json.dumps(POOLED, separators=(",", ":"))) == 4


@pytest.mark.parametrize("line", ["CONNECT /v1/ops HTTP/1.1", "CONNECT host:80 HTTP/1.1", "NONSENSE"])
def test_what_is_no_request_of_ours_is_refused(start, line):
    connection = start().connect()
    connection.sendall("\r\n".join([line, *OFFER, "", ""]).encode())
    assert connection.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 405")


def test_what_follows_a_connect_is_no_request(start):
    server, hidden = start(), begin_post(Recorder(), BODY)
    connection = server.connect()
    connection.sendall(b"CONNECT /v1/ops HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(hidden), hidden))
    reply = HTTPResponse(connection)
    reply.begin()
    reply.read()
    assert (reply.status, reply.will_close) == (405, True)
    assert connection.recv(100) == b""
    assert server.metric("requests_total", "OK", "pool2d") == 0


@pytest.mark.parametrize("answered", [0, 1])
def test_a_caller_who_leaves_with_pipelined_requests_costs_no_run(start, background, caplog, answered):
    server, requests = start(), Recorder(b"GET /healthz HTTP/1.1\r\n\r\n" * answered)
    for _ in range(2):
        begin_post(requests, BODY)
    with server.held_worker() as worker:
        running = background(assert_serves, server.http)
        wait_until(lambda: worker.calls)
        with server.connect() as connection:
            connection.sendall(requests)
            wait_until(lambda: server.engine.workers.depth)
        wait_until(lambda: server.metric("requests_total", "CANCELLED", "pool2d"))
    running.result()
    assert (worker.calls, server.engine.workers.depth) == (1, 0)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
