"""What the 8-bit kernels of CPUs share. The host's half of cl/common/dot_words.h."""

from ..layers.convolution import Convolution
from ..planning.device_info import DeviceInfo
from ..planning.plan import ceil_div

# In cycles of one core. A launch that wakes a second costs about this, so a shorter layer stays on one.
LAUNCH_CYCLES = 16_000
_LEAST_ITEM = 8_000
_MOST_ITEM = 2**22  # About a millisecond, so that long work can be sliced.
_ITEMS_PER_CORE = 8  # So that they all finish together.


def has_byte_weights(layer: Convolution) -> bool:
    """Whether the weights, less their zero point, are signed bytes."""
    weights = layer.filters.weights
    return weights.dtype == "int8" and not weights.zero_point


def has_instruction(device: DeviceInfo, cells: int, lanes: int) -> bool:
    return lanes <= (device.quad_dot_lanes if cells == 4 else device.pair_dot_lanes)


def cells_in_word(device: DeviceInfo, layer: Convolution, lanes: int) -> int:
    """Four bytes, unless the weights need shorts, or only shorts have an instruction."""
    has_only_pairs = has_instruction(device, 2, lanes) and not has_instruction(device, 4, lanes)
    return 4 if has_byte_weights(layer) and not has_only_pairs else 2


def word_name(cells: int) -> str:
    return "quads" if cells == 4 else "pairs"


def word_constants(device: DeviceInfo, cells: int, lanes: int) -> dict[str, int]:
    instruction = has_instruction(device, cells, lanes)
    return {"ON_CPU": 1, "LANES": lanes, "CELLS_IN_WORD": cells, "DOT_INSTRUCTION": instruction}


def zero_cell(layer: Convolution) -> int:
    """The input's zero point, counted from its lowest code."""
    source = layer.stage.source
    return source.zero_point + (128 if source.dtype == "int8" else 0)


def item_count(device: DeviceInfo, cycles: int) -> int:
    """How many work-items should share a layer that takes one core about so long."""
    if cycles < LAUNCH_CYCLES:
        return 1
    cores = device.compute_units
    wanted = max(min(cycles // _LEAST_ITEM, _ITEMS_PER_CORE * cores), ceil_div(cycles, _MOST_ITEM))
    return wanted if wanted < cores else wanted // cores * cores
