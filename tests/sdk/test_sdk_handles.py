"""Function handles, and what they outlive."""

import numpy as np
import pytest

import oracle
from convpool import AsyncClient, Client, StatusError, TensorSpec
from oracle import assert_matches
from support.server import Server
from support.tensors import random_tensor
from support.twins import connected

CONFIG = {"layout": "NHWC"}
IMAGE = TensorSpec("float32", (None, 4, 4, 3))


class Layer:
    def __init__(self, client, rng):
        self.weights = random_tensor(rng, (3, 3, 3), "float32")
        self.handle = client.function("depthwise_conv2d", CONFIG, {"input": IMAGE, "weights": self.weights})
        self._rng = rng

    def check(self, batch=1):
        x = random_tensor(self._rng, (batch, 4, 4, 3), "float32")
        assert_matches(self.handle(x), oracle.depthwise_conv2d(x, self.weights, **CONFIG))


def pooled(client):
    return [function["id"] for function in client.functions()]


def test_a_handle_describes_itself_and_takes_any_batch(sdk, rng):
    layer = Layer(sdk, rng)
    assert layer.handle.inputs == {"input": IMAGE}
    assert layer.handle.outputs == {"output": TensorSpec("float32", (None, 2, 2, 3))}
    for batch in (1, 3, 0):
        layer.check(batch)
    assert layer.handle.info["cached"]


def test_a_run_does_not_send_the_weights(connect, gateway, rng):
    layer = Layer(connect(gateway.url), rng)
    layer.check()
    assert [layer.weights.tobytes() in body for _, _, body in gateway.requests] == [True, False]


def test_tensors_go_by_position_or_by_name(sdk, rng):
    x, weights = random_tensor(rng, (1, 4, 4, 3), "float32"), random_tensor(rng, (3, 3, 3), "float32")
    specs = {"weights": TensorSpec("float32", weights.shape), "input": IMAGE}
    handle = sdk.function("depthwise_conv2d", CONFIG, specs)
    for result in (handle(weights, x), handle(weights, input=x), handle(input=x, weights=weights)):
        assert_matches(result, oracle.depthwise_conv2d(x, weights, **CONFIG))
    with pytest.raises(TypeError, match="once"):
        handle(weights, weights=weights)
    with pytest.raises(TypeError, match="once"):
        handle(weights, x, x)
    with pytest.raises(StatusError, match=r"at inputs\.input"):
        handle(weights)


def test_a_handle_outlives_deletion(sdk, rng):
    layer = Layer(sdk, rng)
    layer.handle.delete()
    assert layer.handle.id not in pooled(sdk)
    layer.handle.delete()
    layer.check()
    assert layer.handle.id in pooled(sdk)


def test_edits_after_creation_do_not_reach_the_function(sdk, rng):
    x, weights = random_tensor(rng, (1, 4, 4, 3), "float32"), random_tensor(rng, (3, 3, 3), "float32")
    config = CONFIG | {"stride": [1, 1]}
    expected = oracle.depthwise_conv2d(x, weights, **config)
    handle = sdk.function("depthwise_conv2d", config, {"input": IMAGE, "weights": weights})
    weights[:], config["stride"][0] = 0, 2
    assert_matches(handle(x), expected)
    handle.delete()
    assert_matches(handle(x), expected)
    assert not np.any(sdk.function("depthwise_conv2d", CONFIG, {"input": IMAGE, "weights": weights})(x))


def test_handles_outlive_eviction_and_a_restart(rng):
    """Both clients share this test, since starting a server is slow."""
    with (
        Server("--max-functions", 1) as first,
        connected(Client, first.url) as plain,
        connected(AsyncClient, first.url) as twin,
    ):
        layers = [Layer(plain, rng), Layer(twin, rng)]
        for layer in layers * 2:
            assert layer.handle.id not in pooled(plain)
            layer.check()
            assert not layer.handle.info["cached"]
        first.stop()
        with Server("--port", first.port):
            for layer in layers:
                layer.check()
            assert pooled(plain) == [layer.handle.id for layer in layers]
