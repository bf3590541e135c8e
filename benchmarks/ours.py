"""convpool's side of a comparison, and the copy kernel that shows a device's memory limit."""

import statistics
from typing import Any

import numpy as np
import pyopencl as cl

from convpool._exchange import wire_inputs
from convpool_server.engine.definition import Definition
from convpool_server.engine.device import Device
from convpool_server.engine.runner import elapsed_us
from convpool_server.engine.trial import Trial

_COPY = """
kernel void copy(global const uint4 *src, global uint4 *dst)
{
    dst[get_global_id(0)] = src[get_global_id(0)];
}
"""
_COPY_BYTES = 2**28


def trial_of(device: Device, op: str, config: dict[str, Any], inputs: dict[str, Any]) -> Trial:
    """A function of `input`, with every other tensor resident."""
    tensors = wire_inputs(op, inputs)
    definition = Definition.with_constants(
        op, config, tensors | {"input": tensors["input"]._replace(data=None)}
    )
    return Trial(device, definition.fill(device.new_plan()), {"input": tensors["input"].data}, cold=True)


def copy_bandwidth(device: Device) -> float:
    """Bytes read and written per microsecond."""
    queue = cl.CommandQueue(device.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Kernel(cl.Program(device.context, _COPY).build(), "copy")
    buffers = [cl.Buffer(device.context, cl.mem_flags.READ_WRITE, _COPY_BYTES) for _ in range(2)]
    cl.enqueue_copy(queue, buffers[0], np.random.default_rng(0).integers(0, 2**63, _COPY_BYTES // 8))
    for position, buffer in enumerate(buffers):
        kernel.set_arg(position, buffer)
    group = min(256, device.info.max_group_size)
    events = [cl.enqueue_nd_range_kernel(queue, kernel, (_COPY_BYTES // 16,), (group,)) for _ in range(15)]
    queue.finish()
    return 2 * _COPY_BYTES / statistics.median(elapsed_us(event, event) for event in events)
