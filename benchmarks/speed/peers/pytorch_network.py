"""A whole network in PyTorch on a GPU: in a CUDA graph, with batch norm folded and channels last."""

import copy
import functools
import itertools

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from convpool._tensor import Array

from ...zoo.export import seeded
from ..network_suite import FROM_TORCHVISION
from . import Prepared
from .pytorch import in_graph

_COPIES = 4  # In one graph: enough to hide the gap between two replays.


@functools.cache
def folded(name: str) -> nn.Module:
    """torchvision declares each batch norm right after the convolution that it follows."""
    whole = seeded(FROM_TORCHVISION[name])
    for module in list(whole.modules()):
        for (first, convolution), (second, norm) in itertools.pairwise(list(module.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, first, fuse_conv_bn_eval(convolution, norm))
                setattr(module, second, nn.Identity())
    return whole


def network(name: str, x: Array) -> Prepared:
    """Its input is already channels last, where ours starts from the file's NCHW."""
    source = torch.from_numpy(x).to("cuda", memory_format=torch.channels_last)
    module = copy.deepcopy(folded(name)).to("cuda", source.dtype, memory_format=torch.channels_last)
    output = module(source)
    return Prepared(
        (output["out"] if isinstance(output, dict) else output).cpu().numpy(),
        in_graph(module, source, _COPIES),
    )
