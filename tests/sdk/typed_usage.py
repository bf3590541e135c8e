"""Checked by mypy, and never run. Strict mode fails on an ignore that hides no error."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from convpool import AsyncClient, Client, Code, QTensor, StatusError, TensorSpec

Floats = NDArray[np.float32]


def right_calls(client: Client, x: Floats, weights: Floats) -> Floats:
    y = client.depthwise_conv2d(x, weights, layout="NHWC", padding="same", activation="relu6")
    client.conv2d(QTensor([1], 0.5), [[1.0]], layout="NCHW", padding=[[0, 1], [0, 1]], output_scale=0.1)
    client.separable_conv2d(x, weights, weights, layout="NHWC", depthwise={"stride": (2, 1)})
    _values, _indices = client.pool2d(y, kind="max", size=2, layout="NHWC", return_indices=True)
    spec = TensorSpec(np.float32, (None, 8, 8, 3))
    layer = client.function("conv2d", {"layout": "NHWC"}, {"input": spec, "weights": weights})
    assert_type(layer.id, str)
    try:
        return layer(x)
    except StatusError as error:
        assert_type(error.status.code, Code)
        raise


async def right_awaited_calls(x: Floats) -> tuple[int, ...]:
    async with AsyncClient() as client:
        layer = await client.function("pool2d", {}, {"input": TensorSpec("float32", x.shape)})
        await layer(x)
        return (await client.pool2d(x, kind="avg", size="global", layout="NCHW")).shape


async def wrong_calls(client: Client, twin: AsyncClient, x: Floats) -> None:
    client.pool2d(x, kind="max", size=2)  # type: ignore[call-arg]
    client.pool2d(x, kind="max", size=2, layout="HWC")  # type: ignore[arg-type]
    client.conv2d(x, x, layout="NHWC", strides=2)  # type: ignore[call-arg]
    twin.conv2d(x, x, layout="NHWC")  # type: ignore[unused-coroutine]
