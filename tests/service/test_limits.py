"""Each limit: what is just within it is served, and what is past it gets a Status that names it."""

import json

import msgpack
import numpy as np
import pytest

from convpool import Code, StatusError, TensorSpec
from support.inside import wait_until
from support.wire import (
    CONFIG,
    IMAGE,
    JSON,
    MSGPACK,
    POOL,
    POOLED,
    assert_serves,
    begin_post,
    pooling,
    post_msgpack,
    read_reply,
    refusal,
)

LARGE = np.ones((1, 256, 256, 1), np.float32)
LARGE_BODY = msgpack.packb(pooling(LARGE, binary=True))


def exhausted(response, setting):
    return refusal(response, 413, "RESOURCE_EXHAUSTED", setting)


def refused_alike(http, image, setting, *, binary, accept="*/*"):
    """A run with the data and a validation without it."""
    body = pooling(image, binary=binary)
    described = body | {"inputs": {"input": body["inputs"]["input"] | {"data": None}}}
    encode, kind = (msgpack.packb, MSGPACK) if binary else (json.dumps, JSON)
    run, check = (
        exhausted(
            http.post(path, content=encode(sent), headers={"content-type": kind, "accept": accept}), setting
        )
        for path, sent in ((POOL, body), (f"{POOL}/validate", described))
    )
    assert run == check
    assert_serves(http)


def test_128_mib_is_within_the_default_limits(client, rng):
    image = rng.random((1, 32, 1024, 1024), np.float32)
    assert np.array_equal(client.pool2d(image, kind="max", size=1, layout="NCHW"), image)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_be_at_the_limit_and_not_a_byte_over(start, chunked):
    def post(limit):
        pieces = (LARGE_BODY[at : at + 50000] for at in range(0, len(LARGE_BODY), 50000))
        http = start(max_body_bytes=limit).http
        response = http.post(
            POOL, content=pieces if chunked else LARGE_BODY, headers={"content-type": MSGPACK}
        )
        assert_serves(http)
        return response

    assert post(len(LARGE_BODY)).status_code == 200
    exhausted(post(len(LARGE_BODY) - 1), f"{len(LARGE_BODY) - 1} bytes (max_body_bytes)")


def test_a_declared_size_is_refused_before_the_upload(start):
    headers = [f"Content-Length: {2**28 + 1}", "Expect: 100-continue"]
    connection = begin_post(start().connect(), b"", headers=headers)
    assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_gets_no_memory_for_a_claim_past_the_limit(start, monkeypatch):
    server = start()
    monkeypatch.setattr(server.engine.host, "allocate", lambda size: pytest.fail("allocated"))
    claim = iter([b"\xc6\xff\xff\xff\xff" + bytes(70000)])
    exhausted(server.http.post(POOL, content=claim, headers={"content-type": MSGPACK}), "max_body_bytes")


@pytest.mark.parametrize(
    ("setting", "limit", "binary", "accept"),
    [
        ("max_body_bytes", 100_000, True, "*/*"),
        ("max_values", 60_000, False, MSGPACK),
        ("max_values", 30_000, True, JSON),
        ("max_bytes_in_flight", 300_000, True, "*/*"),
        ("max_operations", 60_000, True, "*/*"),
    ],
)
def test_validate_meets_the_limit_that_a_run_meets(start, setting, limit, binary, accept):
    refused_alike(start(**{setting: limit}).http, LARGE, setting, binary=binary, accept=accept)


def test_a_request_takes_only_its_share_of_the_device(start, http):
    memory = http.get("/v1/devices").json()["devices"][0]["memory_bytes"]
    server = start(request_memory_share=LARGE.nbytes / memory)
    refused_alike(server.http, LARGE, "request_memory_share", binary=True)


def test_no_tensor_outgrows_a_32_bit_index(client):
    with pytest.raises(StatusError, match="elements in a tensor"):
        client.validate("pool2d", CONFIG, {"input": TensorSpec("uint8", (4, 2**15, 2**15, 1))})


def test_an_empty_tensor_cannot_ask_for_a_billion_json_lists(http):
    exhausted(http.post(POOL, json=pooling(np.empty((2**27, 0, 2, 2, 1), np.float32))), "max_values")


def test_json_has_a_size_limit_of_its_own(start):
    http, text = start(max_json_bytes=1000).http, json.dumps(pooling())
    assert http.post(POOL, content=text.ljust(1000), headers={"content-type": JSON}).status_code == 200
    for content in (text.ljust(1001), iter([text.ljust(1001).encode()])):
        exhausted(http.post(POOL, content=content, headers={"content-type": JSON}), "max_json_bytes")
    assert post_msgpack(http, POOL, pooling(LARGE, binary=True)).status_code == 200


def test_msgpack_lists_count_as_values(start):
    exhausted(post_msgpack(start(max_values=60_000).http, POOL, pooling(LARGE)), "max_values")


@pytest.mark.parametrize(("depth", "http_status"), [(32, 422), (33, 413), (100_000, 413)])
def test_nesting_is_bounded(http, depth, http_status):
    for kind, content in ((JSON, b"[" * depth + b"1" + b"]" * depth), (MSGPACK, b"\x91" * depth + b"\x01")):
        response = http.post(POOL, content=content, headers={"content-type": kind})
        assert response.status_code == http_status
        assert (b"max_nesting" in response.content) == (http_status == 413)


def test_a_pipeline_has_a_limit_on_steps(start):
    def validate(count):
        step = {"op": "pool2d", "config": CONFIG, "inputs": {"input": "x"}}
        steps = [step | {"outputs": {"output": f"y{number}"}} for number in range(count)]
        config = {"steps": steps, "outputs": [f"y{number}" for number in range(count)]}
        return server.client.validate("pipeline", config, {"x": IMAGE})

    server = start(max_pipeline_steps=2)
    assert len(validate(2)["outputs"]) == 2
    with pytest.raises(StatusError, match="max_pipeline_steps") as caught:
        validate(3)
    assert caught.value.status.code is Code.RESOURCE_EXHAUSTED


def test_memory_held_by_others_is_a_reason_to_come_back(start):
    server = start(max_bytes_in_flight=400_000)
    slow = begin_post(server.connect(), LARGE_BODY, sent=100)
    wait_until(lambda: server.metric("bytes_in_flight") == len(LARGE_BODY))
    response = post_msgpack(server.http, POOL, pooling(LARGE, binary=True))
    refusal(response, 503, "UNAVAILABLE", "max_bytes_in_flight")
    assert_serves(server.http)
    slow.close()
    wait_until(lambda: server.metric("bytes_in_flight") == 0)
    assert post_msgpack(server.http, POOL, pooling(LARGE, binary=True)).status_code == 200


def test_a_full_queue_refuses_the_excess_and_health_still_answers(start, background):
    server = start(max_queue=2)
    assert_serves(server.http)
    with server.held_worker() as worker:
        accepted = [background(server.client.pool2d, IMAGE, **CONFIG)]
        wait_until(lambda: worker.calls)
        accepted += [background(server.client.pool2d, IMAGE, **CONFIG) for _ in range(2)]
        wait_until(lambda: server.metric("queue_depth") == 2)
        response = server.http.post(POOL, json=pooling())
        refusal(response, 503, "UNAVAILABLE", "max_queue")
        assert response.headers["retry-after"] == "1"
        assert read_reply(begin_post(server.connect(), LARGE_BODY, sent=0))[0] == 503
        assert server.http.get("/readyz").status_code == 200
    assert [result.result().tolist() for result in accepted] == [POOLED] * 3


def test_a_request_head_has_a_size_limit(start):
    server = start()
    connection = server.connect()
    connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Filler: ".ljust(2**19 + 1, b"x"))
    assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_declared_size_may_have_leading_zeros(start):
    length = f"Content-Length: {'0' * 5000}101"
    connection = begin_post(start(max_body_bytes=100).connect(), b"", headers=[length])
    assert read_reply(connection)[0] == 413
