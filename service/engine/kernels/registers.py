"""When a launch does well to spend registers. See `ProgramKey.spends_registers`."""

from ..planning.device_info import DeviceInfo

_RESIDENT_ITEMS = 512  # On one of NVIDIA's compute units, with 128 registers each.


def leaves_registers_idle(device: DeviceInfo, items: int) -> bool:
    """Whether all the work-items run at once even with many registers, so that saving some gains nothing."""
    return items <= _RESIDENT_ITEMS * device.compute_units
