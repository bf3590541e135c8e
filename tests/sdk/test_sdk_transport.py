"""What sending tensors without copies must not cost: memory held after a call, or a reply cut short."""

import gc
import socket
import threading
import weakref
from contextlib import contextmanager

import httpx
import numpy as np
import pytest

from convpool import Client, StatusError, _msgpack

POOLING = {"layout": "NHWC", "kind": "max", "size": 1}


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_packing_lets_go_of_a_tensor_at_once():
    array = np.zeros(_msgpack.LARGE, np.uint8)
    alive = weakref.ref(array)
    assert len(_msgpack.pack({"tensor": {"data": array.data}})) == 2
    del array
    assert alive() is None


@pytest.mark.usefixtures("no_collector")
def test_a_call_lets_go_of_its_input_at_once(client, rng):
    x = rng.standard_normal((1, 300, 300, 4), np.float32)  # Several of the transport's slices.
    alive = weakref.ref(x)
    np.testing.assert_array_equal(client.pool2d(x, **POOLING), x)
    del x
    assert alive() is None


@contextmanager
def answered_with(reply):
    """A client of a server that gives this one reply."""

    def answer():
        connection, _ = listener.accept()
        with connection:
            connection.recv(4096)
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with Client(f"127.0.0.1:{listener.getsockname()[1]}", retries=0) as client:
            yield client


def test_a_reply_cut_short_is_a_broken_connection():
    with (
        answered_with(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nshort") as client,
        pytest.raises(httpx.RemoteProtocolError, match="95 bytes too soon"),
    ):
        client.devices()


def test_a_proxy_may_add_a_header_that_is_not_ascii():
    reply = "HTTP/1.1 503 Busy\r\nVia: 1.1 Zürich\r\nContent-Length: 0\r\n\r\n".encode()
    with answered_with(reply) as client, pytest.raises(StatusError, match="UNAVAILABLE"):
        client.devices()
