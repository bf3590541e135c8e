"""A product on tensor cores that reads every tap from one staged copy. The host's half of conv_halo.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from .fragments import CHUNK_BYTES, STEP_BYTES, bands_of, pack_fragments
from .mma import BLOCK_PIXELS, WARP, suits_tensor_cores
from .product import KernelCall, Product, ProductVariant

_TAPS = (3, 9)  # They are unrolled, and must be a multiple of the ring.
_TEAMS, _STAGES = (1, 2, 4, 8), 2


class _WarpTile(NamedTuple):
    sums: int
    blocks: int
    most_teams: int
    warps_wanted: float  # For each compute unit. With fewer, a smaller tile is faster.


_WARP_TILES = (_WarpTile(8, 6, 4, 6), _WarpTile(4, 6, 4, 5), _WarpTile(4, 3, 4, 5), _WarpTile(4, 2, 8, 2.9))


def _halo(layer: Convolution) -> int:
    """The pixels from a window's first tap to its last, rounded up so that sizes share programs."""
    rows, columns = layer.window.axes
    reach = (rows.span - 1) * columns.length + columns.span - 1
    return max(16, 1 << (reach - 1).bit_length())


def _applies(device: DeviceInfo, layer: Convolution) -> bool:
    return (
        suits_tensor_cores(device, layer)
        and layer.window.taps in _TAPS
        and all(axis.stride == 1 and axis.outputs == axis.length for axis in layer.window.axes)
    )


@dataclass(frozen=True)
class Halo(ProductVariant):
    """The fields are the kernel's constants of the same names."""

    family = "conv_halo"
    sums: int
    blocks: int
    warps_down: int
    warps_across: int
    teams: int
    ring: int

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        """First the largest tile that gives every compute unit its warps, in as few teams as that takes."""
        if not _applies(device, layer):
            return
        busy: list[Self] = []
        idle: list[Self] = []
        for tile in _WARP_TILES:
            spans = ceil_div(layer.filters.count, 8 * tile.sums)
            warps = ceil_div(layer.pixels, BLOCK_PIXELS * tile.blocks) * spans
            band = bands_of(layer, tile.sums).width
            if (
                tile.sums > 4
                and spans * 8 * tile.sums * band > 1.2 * layer.filters.count * bands_of(layer, 4).width
            ):
                continue
            for teams in _TEAMS:
                if (
                    teams <= tile.most_teams
                    and band * layer.filters.weights.itemsize % (teams * STEP_BYTES) == 0
                ):
                    is_busy = warps * teams >= tile.warps_wanted * device.compute_units
                    (busy if is_busy else idle).extend(cls._arranged(device, layer, tile, teams))
        yield from (*busy, *reversed(idle))

    @classmethod
    def _arranged(cls, device: DeviceInfo, layer: Convolution, tile: _WarpTile, teams: int) -> list[Self]:
        """The tallest team that fits, if any does. Warps above one another share their weights."""
        warps = 2 if teams == 4 and tile.blocks > 3 else max(4 // teams, 1)
        spans, ring = (
            ceil_div(layer.filters.count, 8 * tile.sums),
            layer.window.taps if tile.blocks <= 2 else 3,
        )
        for across in (1, 2, 4) if layer.groups == 1 else (1,):
            variant = cls(tile.sums, tile.blocks, warps // across, across, teams, ring)
            if across <= warps and spans % across == 0 and variant._fits(device, layer):
                return [variant]
        return []

    @property
    def group(self) -> int:
        return self.teams * self.warps_down * self.warps_across * WARP

    @property
    def tile(self) -> tuple[int, int]:
        """Pixels by filters."""
        return self.warps_down * self.blocks * BLOCK_PIXELS, self.warps_across * self.sums * 8

    def _fits(self, device: DeviceInfo, layer: Convolution) -> bool:
        staged_pixels = _STAGES * self.teams * ((self.tile[0] + _halo(layer)) | 1) + 1
        exchanged_bytes = self.group * self.sums * 8 if self.teams > 1 else 0
        local_bytes = max(staged_pixels * STEP_BYTES, exchanged_bytes)
        return local_bytes <= device.local_memory_bytes and self.group <= device.max_group_size

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer, (height, width) = product.layer, product.layer.filters.size
        shape = {name.upper(): value for name, value in vars(self).items() if name != "sums"}
        window = {"SIZE_H": height, "SIZE_W": width, "HALO": _halo(layer), "STAGES": _STAGES}
        tiles = ceil_div(layer.pixels, self.tile[0]) * ceil_div(layer.filters.count, self.tile[1])
        return KernelCall(
            "conv_halo",
            {"ON_CPU": 0, "LANES": self.sums, "ALIGNED": 1, "GROUPED": layer.groups > 1, **shape, **window},
            tiles * self.group,
            self.group,
            pack_fragments(plan, layer, self.sums),
            8 * self.sums,
            (layer.pixels, bands_of(layer, self.sums)),
            CHUNK_BYTES // product.source.itemsize,
            pads_groups=False,
            spends_registers=True,
        )

    def __str__(self) -> str:
        return "halo_{}x{}_{}".format(*self.tile, self.teams)
