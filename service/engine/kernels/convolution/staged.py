"""A GPU's matrix product with its operands in local memory. The host's half of conv_staged.cl."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ..filter_packing import pack_filters
from ..registers import leaves_registers_idle
from .product import KernelCall, Product, ProductVariant, load_on

_LANES, _STAGE = 4, 16
# Each is the fields of a Staged.
_WIDE, _SQUARE, _TALL, _NARROW = (8, 2, 128, 16), (8, 1, 128, 16), (8, 2, 128, 8), (8, 1, 128, 8)
_MEDIUM, _SMALL = (4, 1, 128, 16), (4, 1, 64, 8)
_SHAPES = (_WIDE, _SQUARE, _NARROW, _SMALL, _TALL, (4, 2, 128, 8), _MEDIUM, (2, 1, 128, 8))
# The fields of a StagedInTeams, each with the greatest load and the least depth at which it is preferred.
_TEAM_SHAPES = {
    (4, 1, 256, 4, 16): (300, 192),
    (4, 1, 256, 8, 8): (1600, 96),
    (4, 1, 256, 8, 4): (2500, 48),
    (8, 1, 256, 16, 2): (13_000, 192),
}
_OTHER_TEAM_SHAPES = ((2, 1, 256, 4, 8), (4, 1, 128, 8, 2), (8, 1, 256, 8, 4))
_LARGE_LOAD = 13_000


def gains_from_stages(device: DeviceInfo, layer: Convolution) -> bool:
    """A large product of few terms is bound by writing its output, and the barriers only delay that.

    A narrow group wastes most of a tile.
    """
    if layer.groups > 1 and layer.filters_per_group < (16 if load_on(device, layer) < 2500 else 24):
        return False
    return layer.filters.depth >= 2 * _STAGE or load_on(device, layer) < _LARGE_LOAD


def _default_shape(device: DeviceInfo, layer: Convolution) -> tuple[int, int, int, int]:
    """Large tiles share most, but a small layer needs many to fill the device."""
    filters = layer.filters_per_group
    if load_on(device, layer) < _LARGE_LOAD:
        return _SMALL if filters < 64 else _MEDIUM

    def wastes_little(width: int) -> bool:
        return -filters % width <= filters / 5

    if wastes_little(128):
        return _WIDE
    if wastes_little(64):
        return _TALL if layer.filters.depth >= 256 else _SQUARE
    return _NARROW


def _preferred_teams(device: DeviceInfo, layer: Convolution) -> list[tuple[int, ...]]:
    load, filters = load_on(device, layer), layer.filters
    return [
        shape
        for shape, (most_load, least_depth) in _TEAM_SHAPES.items()
        if load < most_load
        and filters.depth >= least_depth
        and shape[3] * _LANES < 2 * layer.filters_per_group
    ]


@dataclass(frozen=True)
class Staged(ProductVariant):
    """A work-item sums `pixels` by `vectors` vectors of filters. A work-group is `across` work-items wide."""

    family = "conv_staged"
    pixels: int
    vectors: int
    group: int
    across: int

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        if device.is_cpu or layer.filters.inputs % _LANES or layer.filters_per_group % _LANES:
            return
        for variant in (cls(*shape) for shape in cls._shapes(device, layer)):
            if variant.group <= device.max_group_size and variant.local_bytes <= device.local_memory_bytes:
                yield variant

    @staticmethod
    def _shapes(device: DeviceInfo, layer: Convolution) -> Iterable[tuple[int, ...]]:
        return dict.fromkeys([_default_shape(device, layer), *_SHAPES])

    @property
    def team(self) -> int:
        """The work-items that make one tile."""
        return self.group

    @property
    def local_bytes(self) -> int:
        teams, tile = self.group // self.team, self.group_pixels * self.group_filters
        stage = self.group_pixels * (_STAGE + _LANES) + _STAGE * self.group_filters
        return 4 * max(teams * stage, (teams - 1) * tile)

    @property
    def group_pixels(self) -> int:
        return self.team // self.across * self.pixels

    @property
    def group_filters(self) -> int:
        return self.across * self.vectors * _LANES

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer, filters, block = product.layer, product.layer.filters, self.group_filters
        constants = {
            "ON_CPU": 0,
            "LANES": _LANES,
            "ALIGNED": 1,
            "PIXELS": self.pixels,
            "VECTORS": self.vectors,
            "DOWN": self.team // self.across,
            "ACROSS": self.across,
            "TEAMS": self.group // self.team,
            "GROUPED": layer.groups > 1,
        }
        spans = layer.groups * ceil_div(layer.filters_per_group, block)
        items = ceil_div(layer.pixels, self.group_pixels) * spans * self.group
        weights = pack_filters(plan, filters, filters.sum_dtype, block, layer.groups)
        arguments = (layer.pixels, filters.inputs, layer.filters_per_group)
        # The largest tiles would spend so many registers that fewer groups fit.
        spends = self.pixels * self.vectors <= 8 and leaves_registers_idle(plan.device, items)
        return KernelCall(
            "conv_staged",
            constants,
            items,
            self.group,
            weights,
            block,
            arguments,
            _LANES,
            spends_registers=spends,
        )

    def __str__(self) -> str:
        return f"staged_{self.pixels}x{self.vectors}x{_LANES}_{self.across}"


@dataclass(frozen=True)
class StagedInTeams(Staged):
    """For few pixels and many terms: the work-group is `teams` teams, which share out one tile's terms."""

    family = "conv_staged_in_teams"
    teams: int

    @staticmethod
    def _shapes(device: DeviceInfo, layer: Convolution) -> Iterable[tuple[int, ...]]:
        shapes = dict.fromkeys([*_preferred_teams(device, layer), *_TEAM_SHAPES, *_OTHER_TEAM_SHAPES])
        return (shape for shape in shapes if layer.filters.depth >= shape[-1] * _STAGE // 2)

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        return bool(_preferred_teams(device, layer))

    @property
    def team(self) -> int:
        return self.group // self.teams

    def __str__(self) -> str:
        return f"{super().__str__()}_{self.teams}_teams"
