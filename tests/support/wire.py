"""Requests made without the SDK, around one small layer whose answer is known."""

import json
from http.client import HTTPResponse

import msgpack
import numpy as np

JSON, MSGPACK = "application/json", "application/msgpack"
POOL = "/v1/ops/pool2d"
CONFIG = {"layout": "NHWC", "kind": "max", "size": 2}
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
POOLED = [[[[5.0], [7.0]], [[13.0], [15.0]]]]


def tensor(array, *, binary=False):
    data = array.tobytes() if binary else array.ravel().tolist()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def pooling(image=IMAGE, *, binary=False):
    return {"config": CONFIG, "inputs": {"input": tensor(image, binary=binary)}}


def post_msgpack(http, path, body, headers=None):
    return http.post(path, content=msgpack.packb(body), headers={"content-type": MSGPACK} | (headers or {}))


def body_of(response):
    is_msgpack = response.headers["content-type"] == MSGPACK
    return msgpack.unpackb(response.content) if is_msgpack else response.json()


def refusal(response, http_status, code, *words):
    """Checks the reply's Status, and returns it."""
    status = body_of(response)["status"]
    assert (response.status_code, status["code"]) == (http_status, code), status
    assert all(word in status["message"] for word in words), status
    return status


def assert_serves(http):
    assert http.post(POOL, json=pooling()).json()["outputs"]["output"]["data"] == POOLED


def begin_post(connection, body, *, sent=None, path=POOL, headers=()):
    """Writes a msgpack request to a socket, with only the first `sent` bytes of its body."""
    lines = [f"POST {path} HTTP/1.1", "Host: test", f"Content-Type: {MSGPACK}", f"Accept: {JSON}"]
    lines += headers or [f"Content-Length: {len(body)}"]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body[:sent])
    return connection


def read_reply(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())
