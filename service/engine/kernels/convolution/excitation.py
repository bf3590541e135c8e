"""A squeeze-and-excite block after its pooling, as one kernel. The host's half of excite.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...layers.activation import HARD_SIGMOID, LOGISTIC
from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import TYPE_CODES, Plan, ceil_div
from ...planning.structs import Struct
from ...planning.tensor import Tensor
from ...planning.variants import Choice, LayerKey, Variant
from ..filter_packing import pack_filters
from ..movement.copy import as_dense, as_rows
from ..registers import leaves_registers_idle

_MOST_CHANNELS, _MOST_HIDDEN = 2048, 256
_MOST_WEIGHTS = 2**16  # Of one layer. More are better shared among compute units, in launches of their own.
_GPU_GROUP, _GPU_TEAM = 256, 32
_FREE_GPU_READS = 2**15  # Weights that a compute unit reads in about the time of one launch.


class Excitation(NamedTuple):
    hidden: Convolution  # From the means.
    gates: Convolution
    means: Tensor
    source: Tensor

    @property
    def weights(self) -> int:
        return self.hidden.filters.count * self.gates.filters.count


@dataclass(frozen=True)
class _Block(Struct):
    channels: int
    hidden: int
    pixels: int
    own_vectors: int
    own_pixels: int
    hidden_a: float
    hidden_b: float
    gate_a: float
    gate_b: float


class _Share(NamedTuple):
    """What one work-group scales, and how many groups there are."""

    vectors: int
    pixels: int
    groups: int


@dataclass(frozen=True)
class Excite(Variant[Excitation]):
    family = "excite"
    lanes: int
    group: int

    @classmethod
    def offers(cls, device: DeviceInfo, work: Excitation) -> Iterator[Self]:
        widths = (8, 4) if device.is_cpu or work.source.itemsize == 2 else (4,)
        lanes = next((lanes for lanes in widths if work.gates.filters.count % lanes == 0), 0)
        group = 1 if device.is_cpu else _GPU_GROUP
        local_bytes = 4 * (_MOST_CHANNELS + _MOST_HIDDEN + 2 * group * lanes)
        if lanes and group <= device.max_group_size and local_bytes <= device.local_memory_bytes:
            yield cls(lanes, group)

    def share(self, device: DeviceInfo, work: Excitation) -> _Share:
        images, height, width, channels = work.source.shape
        pixels, vectors = height * width, channels // self.lanes
        if device.is_cpu:  # Another core is worth it only for more work than the gates are.
            across, least_pixels = 1, ceil_div(2 * work.weights, channels)
            wanted = device.compute_units
        else:  # One turn of the group's teams makes its gates.
            across = ceil_div(vectors, self.group // _GPU_TEAM)
            least_pixels, wanted = 4 * self.group * across // vectors, 4 * device.compute_units
        own_pixels = max(ceil_div(pixels, ceil_div(wanted, max(images, 1) * across)), least_pixels)
        own_vectors = ceil_div(vectors, across)
        groups = images * ceil_div(vectors, own_vectors) * ceil_div(pixels, own_pixels)
        return _Share(own_vectors, own_pixels, groups)

    def launch(self, plan: Plan, work: Excitation) -> Tensor:
        (_, height, width, channels), dtype = work.source.shape, work.source.dtype
        on_cpu, share = plan.device.is_cpu, self.share(plan.device, work)
        hidden, gates = work.hidden.stage.activation, work.gates.stage.activation
        source, source_rows = as_rows(plan, work.source, self.lanes)
        output, output_rows = plan.allocate_rows(work.source.info, self.lanes)
        sizes = (channels, work.hidden.filters.count, height * width, share.vectors, share.pixels)
        constants = {
            **dict.fromkeys(("SRC_TYPE", "DST_TYPE"), TYPE_CODES[dtype]),
            "ON_CPU": on_cpu,
            "LANES": self.lanes,
            "ALIGNED": 1,
            "GROUP": self.group,
            "TEAM": 1 if on_cpu else _GPU_TEAM,
            "MOST_CHANNELS": _MOST_CHANNELS,
            "MOST_HIDDEN": _MOST_HIDDEN,
            "ACTIVATION": hidden.code,
            "LOGISTIC_GATE": gates.code == LOGISTIC,
        }
        plan.launch(
            "excite",
            constants,
            share.groups * self.group,
            *(source, output, as_dense(plan, work.means)),
            *pack_filters(plan, work.hidden.filters, dtype, self.lanes),
            *pack_filters(plan, work.gates.filters, dtype, self.lanes),
            *(_Block(*sizes, *hidden.parameters, *gates.parameters), source_rows, output_rows),
            group=self.group,
            name=f"excite_{self}",
            operations=output.size + 2 * share.groups * work.weights,
            spends_registers=leaves_registers_idle(plan.device, share.groups * self.group),
        )
        return output

    def __str__(self) -> str:
        return f"{self.lanes}_{self.group}"


@dataclass(frozen=True)
class Apart(Variant[Excitation]):
    """Choosing it, as happens if the kernel does not build, leaves the three steps to the pipeline."""

    family = "excite_apart"

    def launch(self, plan: Plan, work: Excitation) -> Tensor:
        raise AssertionError("choose_excitation never gives this")

    def __str__(self) -> str:
        return "separate"


def _fusing_pays(device: DeviceInfo, work: Excitation, fused: Excite) -> bool:
    """Every work-group reads the first layer's weights. A CPU has so few groups that this never matters."""
    reads = fused.share(device, work).groups * work.weights
    return device.is_cpu or reads <= _FREE_GPU_READS * device.compute_units + work.source.size


def choose_excitation(plan: Plan, work: Excitation) -> Choice | None:
    """For `plan.launch_choice`. None where the steps stay apart."""
    images, height, width, channels = work.source.shape
    hidden = work.hidden.filters.count
    is_small = channels <= _MOST_CHANNELS and hidden <= _MOST_HIDDEN and work.weights <= _MOST_WEIGHTS
    is_gate = work.gates.stage.activation.code in (LOGISTIC, HARD_SIGMOID)
    if not (is_small and is_gate and height * width and (fused := list(Excite.offers(plan.device, work)))):
        return None
    key = LayerKey(f"excite {work.source.dtype} {height}x{width}x{channels} through {hidden}", images)
    offers = [*fused, Apart()] if _fusing_pays(plan.device, work, fused[0]) else [Apart(), *fused]
    choice = plan.choose(key, iter(offers))
    return None if choice.variant == Apart() else choice
