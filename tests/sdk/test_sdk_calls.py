"""Each method reaches its route, with its arguments in the right places."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oracle
from convpool import AsyncClient, Client, Code, StatusError, TensorSpec
from oracle import assert_matches
from support.tensors import random_tensor

NHWC = {"layout": "NHWC"}
POOL = NHWC | {"kind": "max", "size": 2}
IMAGE = (1, 4, 4, 3)
OPERATORS = {
    "depthwise_conv2d": ([IMAGE, (3, 3, 3), (3,)], NHWC),
    "conv2d": ([IMAGE, (2, 3, 3, 3), (2,)], NHWC),
    "locally_connected": ([IMAGE, (4, 2, 3, 3, 3), (4, 2)], NHWC),
    "depthwise_weights_reshape": ([(3, 3, 2), (2,)], NHWC),
    "weights_reshape": ([(4, 3, 3, 2), (4,)], {"groups": 2}),
}


@pytest.mark.parametrize("op", OPERATORS)
def test_an_operator_has_a_method(sdk, rng, op):
    shapes, config = OPERATORS[op]
    tensors = [random_tensor(rng, shape, "float32") for shape in shapes]
    assert_matches(getattr(sdk, op)(*tensors, **config), getattr(oracle, op)(*tensors, **config))


def test_separable_convolution_takes_a_bias_for_each_stage(sdk, rng):
    x, *weights = (random_tensor(rng, shape, "float32") for shape in [IMAGE, (3, 3, 3), (3, 1, 1, 3)])
    named = {f"{stage}_bias": random_tensor(rng, 3, "float32") for stage in ("depthwise", "pointwise")}
    named |= NHWC | {"return_depthwise": True}
    expected = oracle.separable_conv2d(x, *weights, **named)
    assert_matches(sdk.separable_conv2d(x, *weights, **named), expected, stages=2)


def test_validate_describes_the_outputs_and_sends_no_data(connect, gateway):
    answer = connect(gateway.url).validate("pool2d", POOL, {"input": np.zeros((2, 64, 64, 3))})
    assert answer["outputs"] == {"output": TensorSpec("float32", (2, 32, 32, 3))}
    assert type(answer["optimized"]) is bool
    [(_, _, body)] = gateway.requests
    assert len(body) < 200


def test_validate_checks_described_outputs(sdk):
    inputs = {"input": TensorSpec("float32", (None, 4, 4, 3))}
    right = {"output": TensorSpec("float32", (None, 2, 2, 3))}
    assert sdk.validate("pool2d", POOL, inputs, right)["outputs"] == right
    with pytest.raises(StatusError) as refusal:
        sdk.validate("pool2d", POOL, inputs, {"output": TensorSpec("float32", (None, 3, 2, 3))})
    assert refusal.value.status.field == "outputs.output.shape"


def test_validate_and_run_refuse_alike(sdk):
    statuses = []
    for call in (sdk.validate, sdk.run):
        with pytest.raises(StatusError, match=r"INVALID_ARGUMENT at config\.stride: .*0") as refusal:
            call("pool2d", POOL | {"stride": 0}, {"input": np.zeros(IMAGE)})
        statuses.append(refusal.value.status)
    assert statuses[0] == statuses[1]


@pytest.mark.parametrize("op", ["pool3d", "pool2d/validate", "..", "pool2d?x=1", "pool2d#"])
def test_an_operators_name_is_never_read_as_a_path(sdk, op):
    with pytest.raises(StatusError) as refusal:
        sdk.run(op, POOL, {"input": np.zeros(IMAGE)})
    assert refusal.value.status.code is Code.NOT_FOUND


def test_listings(sdk, http):
    assert {op["name"] for op in sdk.ops()} >= {*OPERATORS, "pool2d", "separable_conv2d"}
    assert sdk.devices() == http.get("/v1/devices").json()["devices"]


@pytest.mark.parametrize("spelling", ["127.0.0.1:{}", "http://127.0.0.1:{}/"])
def test_an_address_needs_no_scheme_and_may_end_in_a_slash(connect, server, spelling):
    assert connect(spelling.format(server.port)).devices()


def test_the_key_and_the_deadline_go_in_headers(connect, gateway):
    connect(gateway.url, api_key="secret", timeout=90).devices()
    connect(gateway.url, timeout=None).devices()
    given, bare = (headers for _, headers, _ in gateway.requests)
    assert (given["authorization"], given["x-timeout-ms"]) == ("Bearer secret", "90000")
    assert (bare["authorization"], bare["x-timeout-ms"]) == (None, None)


def test_the_twins_have_the_same_methods():
    def methods(kind):
        return {
            name: list(inspect.signature(method).parameters)
            for name, method in inspect.getmembers(kind, inspect.isfunction)
            if name == "__init__" or not name.startswith("_")
        }

    assert methods(Client) == methods(AsyncClient)


def test_threads_share_a_client(client, rng):
    images = list(random_tensor(rng, (32, *IMAGE), "float32"))
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda x: client.pool2d(x, **POOL), images))
    assert_matches(results, [oracle.pool2d(x, **POOL) for x in images], exact=True)


def test_tasks_share_an_async_client(server, rng):
    images = list(random_tensor(rng, (32, *IMAGE), "float32"))

    async def pool_all():
        async with AsyncClient(server.url) as client:
            return await asyncio.gather(*(client.pool2d(x, **POOL) for x in images))

    assert_matches(asyncio.run(pool_all()), [oracle.pool2d(x, **POOL) for x in images], exact=True)
