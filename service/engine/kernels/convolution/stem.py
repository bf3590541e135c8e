"""A network's first layer on a GPU. The host's half of cl/convolution/stem.h and the two kernels on it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Constants, Plan, ceil_div
from ...planning.tensor import Tensor
from ..filter_packing import pack_filters
from ..registers import leaves_registers_idle
from .fragments import Bands, pack_fragments
from .mma import WARP, suits_tensor_cores
from .product import KernelCall, Product, ProductVariant

_TILE_W, _STAGED_CHANNELS = 16, 4  # As in stem.h.
_LANES = 4  # Filters in a vector.
_USUAL_HEIGHT = 8
_MAX_SIZE = 11  # A row of taps is unrolled.
_MAX_FILTERS = 256  # One work-group makes them all.
_MANY_PIXELS = 500  # For each compute unit. With fewer, small tiles are faster.


def _tiles(layer: Convolution, height: int) -> int:
    """In one image."""
    return ceil_div(layer.window.rows.outputs, height) * ceil_div(layer.window.columns.outputs, _TILE_W)


@dataclass(frozen=True)
class _Stem(ProductVariant):
    """A work-group makes `height` rows of 16 pixels."""

    height: int

    @classmethod
    @abstractmethod
    def _candidates(cls, device: DeviceInfo, layer: Convolution) -> Iterable[Self]: ...

    @property
    @abstractmethod
    def group(self) -> int: ...

    @abstractmethod
    def _cell_bytes(self, layer: Convolution) -> int:
        """Of one channel of a staged pixel."""

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        filters, (rows, columns) = layer.filters, layer.window.axes
        if (
            device.is_cpu
            or layer.groups > 1
            or filters.inputs > _STAGED_CHANNELS
            or not 1 < max(filters.size) <= _MAX_SIZE
            or max(rows.dilation, columns.dilation) > 1
            or filters.count % _LANES
            or filters.count > _MAX_FILTERS
        ):
            return
        line_bytes = ((_TILE_W - 1) * columns.stride + columns.size) * _STAGED_CHANNELS
        for variant in dict.fromkeys(cls._candidates(device, layer)):
            local_bytes = (
                ((variant.height - 1) * rows.stride + rows.size) * line_bytes * variant._cell_bytes(layer)
            )
            if local_bytes <= device.local_memory_bytes and variant.group <= device.max_group_size:
                yield variant

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        """In a narrow or flat image, tiles are mostly overhang."""
        return 2 * layer.area > _tiles(layer, _USUAL_HEIGHT) * _USUAL_HEIGHT * _TILE_W

    def _call(
        self, kernel: str, layer: Convolution, own: Constants, weights: tuple[Tensor, Tensor], block: int
    ) -> KernelCall:
        rows, columns = layer.window.axes
        constants = {
            "ON_CPU": 0,
            "ALIGNED": 1,
            "TILE_H": self.height,
            "SIZE_H": rows.size,
            "SIZE_W": columns.size,
            "STRIDE_H": rows.stride,
            "STRIDE_W": columns.stride,
            "INPUTS": layer.filters.inputs,
            **own,
        }
        items = layer.window.source.images * _tiles(layer, self.height) * self.group
        return KernelCall(kernel, constants, items, self.group, weights, block, (), None, reads_planes=True)


@dataclass(frozen=True)
class Stem(_Stem):
    """A work-item sums `pixels` by `vectors` vectors of filters, and `across` of them share those pixels."""

    family = "conv_stem"
    pixels: int
    vectors: int
    across: int

    @classmethod
    def _candidates(cls, device: DeviceInfo, layer: Convolution) -> Iterable[Self]:
        count = layer.filters.count
        vectors, across = (1, 4) if count <= 16 else (1, 8) if -count % 64 >= 32 else (2, 8)
        shapes = [(8, 8), (4, 4), (8, 4), (2, 2)]
        if layer.pixels < _MANY_PIXELS * device.compute_units:
            shapes.reverse()
        elif vectors == 1 or device.few_registers:
            shapes.insert(0, (4, 4))
        return (cls(*shape, vectors, across) for shape in shapes)

    @property
    def group(self) -> int:
        return self.across * _TILE_W * self.height // self.pixels

    def _cell_bytes(self, layer: Convolution) -> int:
        return np.dtype(layer.filters.sum_dtype).itemsize

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        filters, block = product.layer.filters, self.across * self.vectors * _LANES
        own = {"LANES": _LANES, "PIXELS": self.pixels, "VECTORS": self.vectors, "ACROSS": self.across}
        weights = pack_filters(plan, filters, filters.sum_dtype, block)
        call = self._call(self.family, product.layer, own, weights, block)
        return call._replace(spends_registers=leaves_registers_idle(plan.device, call.items))

    def __str__(self) -> str:
        return f"stem_{self.pixels}x{self.vectors}x{_LANES}_{self.across}_{self.height}"


@dataclass(frozen=True)
class StemMma(_Stem):
    """A warp makes `blocks` blocks of 8 pixels, by 8 times `sums` filters."""

    family = "conv_stem_mma"
    blocks: int
    sums: int

    @classmethod
    def _candidates(cls, device: DeviceInfo, layer: Convolution) -> Iterable[Self]:
        if suits_tensor_cores(device, layer):
            for sums in (8, 4) if layer.filters.count > 32 else (4,):
                yield from (cls(*shape, sums) for shape in ((4, 4), (4, 2), (8, 4), (16, 8)))

    @property
    def group(self) -> int:
        return 2 * self.height // self.blocks * WARP

    def _cell_bytes(self, layer: Convolution) -> int:
        return layer.filters.weights.itemsize

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer = product.layer
        # One band of the staged channels, with zeros for those that the input lacks.
        widened = Bands(layer.filters.inputs, layer.filters.count, _STAGED_CHANNELS, 0)
        weights = pack_fragments(plan, layer, self.sums, widened)
        return self._call(
            self.family, layer, {"LANES": self.sums, "BLOCKS": self.blocks}, weights, 8 * self.sums
        )

    def __str__(self) -> str:
        return f"stem_mma_{self.blocks}x{self.sums}_{self.height}"
