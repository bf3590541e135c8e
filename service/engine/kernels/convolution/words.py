"""8-bit products on a CPU's dot-product instructions. The host's half of cl/convolution/word_product.h."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import TYPE_CODES, Plan, ceil_div
from ...planning.structs import Struct
from ...planning.tensor import CODES, Tensor, TensorInfo
from ..dot_words import cells_in_word, has_instruction, item_count, word_constants, word_name, zero_cell
from ..vectors import cpu_lanes
from .product import KernelCall, Product, ProductVariant

_PATCH_WORDS = 16384  # As in word_product.h.
_SPARE_WORDS = 8  # At the end of each gathered patch: a STEP of gather.h.
_BATCH_WORDS = 3072  # Patches that stay in the first cache beside the weights.
_FINISHING_CYCLES = 8  # For a vector of sums.


@dataclass(frozen=True)
class _Product(Struct):
    pixels: int
    groups: int
    inputs: int
    filters: int
    words: int
    pitch: int
    batch: int
    share: int
    span: int
    first_joined: int
    end_joined: int
    src_pixels: int


@dataclass(frozen=True)
class _Packing(Struct):
    filters: int
    block: int
    words: int
    size_h: int
    size_w: int
    inputs: int
    filter_step: int
    row_step: int
    column_step: int
    input_step: int
    zero_point: int
    zero_cell: int
    has_bias: bool


def _joined_columns(layer: Convolution) -> tuple[int, int]:
    """The range of the output's columns whose taps are neighbours, and none of them padding."""
    columns = layer.window.columns
    if columns.dilation > 1:
        return 0, 0
    end = (columns.before + columns.length - columns.size) // columns.stride + 1
    return ceil_div(columns.before, columns.stride), max(end, 0)


@dataclass(frozen=True)
class WordTiles(ProductVariant):
    """A tile is `pixels` by `vectors` vectors of `lanes` filters. A lane sums `cells` products at once."""

    family = "conv_cpu_words"
    cells: int
    lanes: int
    pixels: int
    vectors: int

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        return has_instruction(device, 2, cpu_lanes(device, layer.filters_per_group))

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        if not device.is_cpu or layer.stage.source.dtype not in CODES:
            return
        filters = layer.filters_per_group
        lanes = cpu_lanes(device, filters)
        cells = cells_in_word(device, layer, lanes)
        # AVX-512 has 32 registers for the sums and the weights, and AVX2 has 16.
        tiles = [(6, 4), (8, 3), (8, 2), (8, 1)] if device.float_lanes >= 16 else [(3, 3), (5, 2), (8, 1)]

        def cost(tile: tuple[int, int]) -> float:
            """Of one pixel: its products, and its loads at a fraction of their price."""
            pixels, vectors = tile
            return ceil_div(filters, vectors * lanes) * (vectors + (1 + vectors / pixels) / 3)

        for tile in (*sorted(tiles, key=cost), (4, 4), (4, 2), (1, 2)):
            variant = cls(cells, lanes, *tile)
            if variant.pixels * variant.pitch(layer) <= _PATCH_WORDS:
                yield variant

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def words(self, layer: Convolution) -> int:
        return ceil_div(layer.filters.depth, self.cells)

    def pitch(self, layer: Convolution) -> int:
        return (ceil_div(self.words(layer), _SPARE_WORDS) + 1) * _SPARE_WORDS

    def pixel_cycles(self, layer: Convolution) -> int:
        vectors = layer.groups * ceil_div(layer.filters_per_group, self.lanes)
        return vectors * (self.words(layer) + _FINISHING_CYCLES)

    def pack(self, plan: Plan, layer: Convolution) -> tuple[Tensor, Tensor]:
        """The weights and the bias as pack_words.cl lays them out."""
        filters, weights, bias = layer.filters, layer.filters.weights, layer.filters.bias
        columns, words = (
            layer.groups * ceil_div(layer.filters_per_group, self.width) * self.width,
            self.words(layer),
        )
        results = (
            plan.allocate(TensorInfo("int32", (columns * words,)), "inputs.weights"),
            plan.allocate(TensorInfo("int32", (columns,)), "inputs.bias"),
        )
        sizes = (layer.filters_per_group, self.width, words, *filters.size, filters.inputs)
        packing = _Packing(*sizes, *filters.steps, weights.zero_point, zero_cell(layer), bias is not None)
        constants = {"SRC_TYPE": TYPE_CODES[weights.dtype], "CELLS_IN_WORD": self.cells}
        plan.derive(
            "pack_words", constants, columns, weights, bias or weights, *results, packing, results=results
        )
        return results

    def constants(self, device: DeviceInfo, layer: Convolution) -> dict[str, int]:
        return {
            **word_constants(device, self.cells, self.lanes),
            "ALIGNED": layer.filters_per_group % self.lanes == 0,
            "PIXELS": self.pixels,
            "VECTORS": self.vectors,
        }

    def argument(self, layer: Convolution, share: int, span: int) -> Struct:
        """A work-item makes `share` pixels of `span` filters."""
        image, pitch = layer.window.source, self.pitch(layer)
        batch = max(_BATCH_WORDS // (pitch * self.pixels), 1) * self.pixels
        return _Product(
            *(layer.pixels, layer.groups, layer.filters.inputs, layer.filters_per_group),
            *(self.words(layer), pitch, batch, share, span, *_joined_columns(layer)),
            image.images * image.height * image.width,
        )

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer = product.layer
        bands, blocks = (
            max(ceil_div(layer.pixels, self.pixels), 1),
            ceil_div(layer.filters_per_group, self.width),
        )
        wanted = ceil_div(item_count(plan.device, layer.pixels * self.pixel_cycles(layer)), layer.groups)
        # Pixels are shared out first, so that each is gathered only once.
        share = ceil_div(bands, wanted) * self.pixels
        span = ceil_div(blocks, ceil_div(wanted, bands)) * self.width
        items = ceil_div(layer.pixels, share) * layer.groups * ceil_div(layer.filters_per_group, span)
        constants, argument = self.constants(plan.device, layer), self.argument(layer, share, span)
        return KernelCall(
            "conv_words", constants, items, 1, self.pack(plan, layer), self.width, (argument,), 1
        )

    def __str__(self) -> str:
        return f"{word_name(self.cells)}_{self.pixels}x{self.vectors}x{self.lanes}"
