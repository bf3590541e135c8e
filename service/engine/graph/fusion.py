"""Running neighbouring nodes as one kernel.

A float convolution or dense layer absorbs what follows it: a pointwise convolution if it is depthwise, then
an add, with any zeros that widen the add's other operand, and then a PReLU or an affine step. The
two layers of a squeeze-and-excite block join its product. Values are rounded where the separate kernels would
round them, so fusing changes a result only as another order of summing does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.convolution import launch_convolution, launch_product, takes_residual
from ..kernels.convolution.excitation import Excitation, choose_excitation
from ..kernels.depthwise import launch_depthwise, takes_post_op
from ..kernels.movement.copy import as_dense, reshaped
from ..kernels.separable import Separable, choose_fusion
from ..layers.activation import IDENTITY, NO_ACTIVATION
from ..layers.convolution import Convolution, check_convolution, check_depthwise
from ..layers.post_op import NO_POST_OP, PostOp, PostOpKind
from ..operators._registry import Tensors
from ..operators.dense import as_convolution
from ..planning.plan import Plan
from ..planning.tensor import Tensor
from .chains import LAYERS, POST_OPS
from .graph import Graph, Node


class Fusion(NamedTuple):
    length: int  # How many of the chain's nodes it covers, from the first.
    launch: Callable[[], Tensor]


class _FusedLayer(NamedTuple):
    """A layer with the elementwise steps that it has absorbed."""

    layer: Convolution
    length: int = 1  # How many nodes it stands for.
    residual: Tensor | None = None

    def absorbing(self, nodes: int, **stage: Any) -> "_FusedLayer":
        """It stands for so many more nodes, with these fields of its output stage changed."""
        layer = replace(self.layer, stage=replace(self.layer.stage, **stage))
        return self._replace(layer=layer, length=self.length + nodes)


def _layer(plan: Plan, node: Node, tensors: Tensors) -> tuple[Convolution, Tensor]:
    """The node as a checked convolution, and its input, which may be a view."""
    operands = {
        key: tensors[name] if key == "input" else as_dense(plan, tensors[name])
        for key, name in node.inputs.items()
    }
    config = node.config
    if node.op == "dense":
        return as_convolution(plan, config, operands)
    if node.op == "conv2d":
        return check_convolution(config, config.layout, operands, config.groups), operands["input"]
    return check_depthwise(config, config.layout, operands), operands["input"]


def _with_sum(graph: Graph, fused: _FusedLayer, chain: Sequence[Node], tensors: Tensors) -> _FusedLayer:
    """`chain` starts with the layer's node, and may go on with a pad and an add."""
    product, steps = chain[0].result, [node for node in chain[1:] if node.op in ("pad", "add")]
    if not steps or not takes_residual(fused.layer):
        return fused
    add = steps[-1]
    other = next(name for name in add.inputs.values() if name != product)
    if graph.infos[other] != graph.infos[product]:
        return fused
    summing = fused._replace(residual=tensors[steps[0].inputs["input"] if len(steps) > 1 else other])
    if fused.layer.stage.activation.code == IDENTITY:
        return summing.absorbing(len(steps), activation=add.config.activation)
    if add.config.activation == NO_ACTIVATION:
        return summing.absorbing(len(steps), post_op=PostOp(PostOpKind.SUM))
    return fused


def _as_post_op(graph: Graph, node: Node) -> PostOp | None:
    """None unless its other operands are constants that vary along the last axis at most."""
    info = graph.infos[node.inputs["input"]]
    if graph.infos[node.result] != info or getattr(node.config, "activation", NO_ACTIVATION) != NO_ACTIVATION:
        return None
    kind, keys = (
        (PostOpKind.PRELU, ["slope"]) if node.op == "prelu" else (PostOpKind.AFFINE, ["scale", "offset"])
    )
    rows = np.zeros((2, info.shape[-1]), np.float32)
    for row, key in zip(rows, keys, strict=False):
        values = graph.constant(node.inputs[key])
        if values is None or any(size != 1 for size in values.shape[:-1]):
            return None
        row[:] = values.ravel()
    return PostOp(kind, rows)


def _with_post_op(plan: Plan, graph: Graph, fused: _FusedLayer, chain: Sequence[Node]) -> _FusedLayer:
    layer, rest = fused.layer, chain[fused.length :]
    has_room = layer.stage.post_op is NO_POST_OP and not layer.window.source.planar
    if not (rest and rest[0].op in POST_OPS and has_room):
        return fused
    post_op = _as_post_op(graph, rest[0]) if takes_post_op(plan.device, layer) else None
    return fused.absorbing(1, post_op=post_op) if post_op else fused


def _launch(plan: Plan, graph: Graph, node: Node, source: Tensor, fused: _FusedLayer) -> Tensor:
    if node.op == "depthwise_conv2d":
        return launch_depthwise(plan, fused.layer, source)
    if node.op == "conv2d" and fused.residual is None:
        return launch_convolution(plan, fused.layer, source)
    output = launch_product(plan, fused.layer, source, fused.residual)
    return reshaped(plan, output, graph.infos[node.result].shape)


def _fuse_separable(
    plan: Plan, graph: Graph, first: Convolution, source: Tensor, chain: Sequence[Node], tensors: Tensors
) -> Fusion | None:
    second, _ = _layer(plan, chain[1], {**tensors, chain[0].result: first.unplanned_result()})
    if not (choice := choose_fusion(plan, first, second)):
        return None
    fused = _with_sum(graph, _FusedLayer(second), chain[1:], tensors)
    # A GPU's fused kernels load a residual only as whole vectors.
    is_loadable = fused.residual is None or plan.device.is_cpu or fused.residual.shape[-1] % 8 == 0
    if not (is_loadable and fused.layer.stage.activation.only_bounds):
        fused = _FusedLayer(second)
    fused = _with_post_op(plan, graph, fused, chain[1:])
    work = Separable(first, fused.layer, source, fused.residual)
    return Fusion(1 + fused.length, partial(plan.launch_choice, choice, work))


def _fuse_excitation(
    plan: Plan, first: Convolution, means: Tensor, chain: Sequence[Node], tensors: Tensors
) -> Fusion | None:
    hidden, gates, product = chain
    second, _ = _layer(plan, gates, {**tensors, hidden.result: first.unplanned_result()})
    are_dense = all(
        layer.window.is_pointwise and layer.groups == 1 and not layer.window.source.planar
        for layer in (first, second)
    )
    if not are_dense or product.config.activation != NO_ACTIVATION:
        return None
    scaled = next(name for name in product.inputs.values() if name != gates.result)
    work = Excitation(first, second, means, tensors[scaled])
    choice = choose_excitation(plan, work)
    return Fusion(len(chain), partial(plan.launch_choice, choice, work)) if choice else None


def fuse(plan: Plan, graph: Graph, chain: Sequence[Node], tensors: Tensors) -> Fusion | None:
    """None if the chain's first node runs alone."""
    head = chain[0]
    if len(chain) == 1 or head.op not in LAYERS:
        return None
    layer, source = _layer(plan, head, tensors)
    if head.op == chain[1].op == "conv2d":
        return _fuse_excitation(plan, layer, source, chain, tensors)
    if chain[1].op == "conv2d":
        return _fuse_separable(plan, graph, layer, source, chain, tensors)
    fused = _with_post_op(plan, graph, _with_sum(graph, _FusedLayer(layer), chain, tensors), chain)
    if fused.length == 1:
        return None
    return Fusion(fused.length, partial(_launch, plan, graph, head, source, fused))
