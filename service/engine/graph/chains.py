"""Runs of nodes that one kernel may be able to compute."""

import itertools

from .graph import Graph, Node

LAYERS = ("depthwise_conv2d", "conv2d", "dense")
POST_OPS = ("prelu", "affine")

# The operators that each may be fused onto, and the inputs through which it may read that one.
_FOLLOWS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "conv2d": (("depthwise_conv2d",), ("input",)),
    "add": (("conv2d", "dense"), ("a", "b")),
    **dict.fromkeys(POST_OPS, ((*LAYERS, "add"), ("input",))),
}


def chains(graph: Graph) -> list[list[Node]]:
    """All nodes in a running order, in runs that may be fused. Only the last one's result leaves its run."""
    ending_at: dict[Node, list[Node]] = {}
    for node in graph:
        if (layers := _gating_layers(graph, node)) and ending_at[layers[0]] == layers[:1]:
            ending_at[node] = [*(ending_at.pop(layer)[0] for layer in layers), node]
            continue
        ops, keys = _FOLLOWS.get(node.op, ((), ()))
        makers = [graph.exclusive_maker(node.inputs[key]) for key in keys]
        fitting = [
            maker for maker in makers if maker and maker.op in ops and _types_allow(graph, maker, node)
        ]
        earlier = ending_at.pop(max(fitting, key=lambda maker: maker.position)) if fitting else []
        pads = [maker for maker in makers if earlier and maker and _appends_zero_channels(graph, maker)]
        ending_at[node] = [*earlier, *(ending_at.pop(pad)[0] for pad in pads), node]
    return list(ending_at.values())


def _types_allow(graph: Graph, maker: Node, node: Node) -> bool:
    """A network's two layers fuse in floats or in 8 bits, and an elementwise step only in floats."""
    if node.op == "conv2d":
        return not (graph.filters_picture(maker) or graph.filters_picture(node))
    return graph.is_float(maker) and graph.is_float(node)


def _gating_layers(graph: Graph, node: Node) -> list[Node]:
    """If this is a squeeze-and-excite block's product, the two layers that make its gates."""
    if node.op != "multiply" or not graph.is_float(node):
        return []
    for scaled, gates in itertools.permutations(node.inputs.values()):
        second = graph.exclusive_maker(gates)
        first = graph.exclusive_maker(second.inputs["input"]) if second and second.op == "conv2d" else None
        if first and second and first.op == "conv2d" and graph.is_float(first) and graph.is_float(second):
            image, means = graph.infos[scaled], graph.infos[first.inputs["input"]]
            is_plain = image == graph.infos[node.result] and image.rank == 4 and means == graph.infos[gates]
            if (
                is_plain
                and means.dtype == image.dtype
                and means.shape == (image.shape[0], 1, 1, image.shape[3])
            ):
                return [first, second]
    return []


def _appends_zero_channels(graph: Graph, node: Node) -> bool:
    if node.op != "pad" or node.config.mode != "zeros" or node.config.value != 0:
        return False
    borders = [length for pair in node.config.padding for length in pair]
    has_channels = all(graph.infos[node.inputs["input"]].shape[-1:])
    return has_channels and not any(borders[:-1])  # The last one lies after the last axis.
