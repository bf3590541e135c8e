"""PyTorch: cuDNN inside a CUDA graph on a GPU, oneDNN on a CPU."""

import statistics
from collections.abc import Callable

import torch
from torch.nn import functional

from ..suite import Layer, operands
from . import Prepared, by_the_clock

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
torch.set_grad_enabled(False)
_BEYOND_GPU_CACHE = 2**28


def by_events(run: Callable[[], object], per_run: int = 1) -> Callable[[int], float]:
    def microseconds(runs: int) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(max(runs // per_run, 3) + 1)]
        run()
        events[0].record()
        for event in events[1:]:
            run()
            event.record()
        torch.cuda.synchronize()
        return statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) * 1000 / per_run

    return microseconds


def in_graph(
    forward: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, most_copies: int = 16
) -> Callable[[int], float]:
    """Takes turns on copies of the input, each with its own output, so that none stays in the cache."""
    inputs = [x.clone() for _ in range(min(_BEYOND_GPU_CACHE // x.nbytes + 2, most_copies))]
    for _ in range(3):
        forward(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [forward(copy) for copy in inputs]
    return by_events(lambda: (graph.replay(), inputs, outputs, forward), len(inputs))


def layer(case: Layer, on_gpu: bool) -> Prepared:
    """Convolutions are timed bare: a bias or an activation would be a second kernel, and flatter us."""
    tensors = {
        name: torch.from_numpy(array).to("cuda" if on_gpu else "cpu")
        for name, array in operands(case).items()
    }
    order = torch.channels_last if case.layout == "NHWC" else torch.contiguous_format
    if "weights" in tensors and case.family != "dense":
        tensors["weights"] = tensors["weights"].permute(2, 0, 1)[..., None]
    tensors |= {
        name: tensor.permute(0, 3, 1, 2).contiguous(memory_format=order)
        for name, tensor in tensors.items()
        if tensor.ndim == 4
    }

    def finish(y: torch.Tensor, bias: str, bare: bool) -> torch.Tensor:
        return y if bare else functional.relu6(y + tensors[bias][:, None, None])

    def forward(x: torch.Tensor, bare: bool = True) -> torch.Tensor:
        if case.family == "max":
            return functional.max_pool2d(x, case.size, case.stride, case.padding)
        if case.family == "avg":
            return functional.avg_pool2d(x, case.size, case.stride)
        if case.family == "global":
            return functional.adaptive_avg_pool2d(x, 1)
        groups = case.groups if case.family == "dense" else case.channels
        y = functional.conv2d(x, tensors["weights"], None, case.stride, case.padding, 1, groups)
        y = finish(y, "bias", bare)
        return (
            finish(functional.conv2d(y, tensors["pointwise_weights"]), "pointwise_bias", bare)
            if case.family == "separable"
            else y
        )

    x = tensors["input"]
    output = forward(x, bare=False).permute(0, 2, 3, 1).cpu().numpy()
    return Prepared(output, in_graph(forward, x) if on_gpu else by_the_clock(lambda: forward(x)))
