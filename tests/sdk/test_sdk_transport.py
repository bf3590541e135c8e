"""What sending tensors without copies must not cost: memory held after a call, or a reply cut short."""

import gc
import socket
import threading
import weakref

import httpx
import numpy as np
import pytest

from convpool import Client, _msgpack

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


def test_a_reply_cut_short_is_a_broken_connection():
    def answer():
        connection, _ = listener.accept()
        with connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nshort")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with (
            Client(f"127.0.0.1:{listener.getsockname()[1]}", retries=0) as client,
            pytest.raises(httpx.RemoteProtocolError, match="95 bytes too soon"),
        ):
            client.devices()
