"""From a file to one input's pixels, with no network in sight, so that another process can do it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._tensor import Array, TensorSpec
from .settings import PictureSettings
from .sizes import Placement, Size, SizeRule
from .sources import PictureSource, open_picture

if TYPE_CHECKING:
    from .decoding import PictureFile

_CHANNELS = (1, 3)
_DTYPES = ("float32", "float16", "uint8", "int8")
_FITTING_BYTES_PER_PIXEL = 32  # Three channels of float32, twice over, and Pillow's own copies.


class PictureInput(NamedTuple):
    """An input that can take a picture. A size of None is free."""

    batch: int
    height: int | None
    width: int | None
    channels: int
    planar: bool  # NCHW, as opposed to NHWC.

    @staticmethod
    def of(spec: TensorSpec, settings: PictureSettings) -> "PictureInput | None":
        if len(spec.shape) != 4 or spec.dtype not in _DTYPES:
            return None
        planar = settings.layout == "NCHW" if settings.layout else spec.shape[3] not in _CHANNELS
        batch, height, width, channels = (spec.shape[axis] for axis in ((0, 2, 3, 1) if planar else range(4)))
        if channels is None or channels not in _CHANNELS:
            return None
        return PictureInput(batch or 1, height, width, channels, planar)

    def shape_at(self, size: Size) -> tuple[int, ...]:
        width, height = size
        rest = (self.channels, height, width) if self.planar else (height, width, self.channels)
        return (self.batch, *rest)

    def size_in(self, shape: Sequence[int]) -> Size:
        height, width = shape[2:] if self.planar else shape[1:3]
        return width, height


class Fitted(NamedTuple):
    pixels: Array  # NHWC.
    placement: Placement


class Recipe(NamedTuple):
    target: PictureInput
    takes_floats: bool
    rule: SizeRule
    settings: PictureSettings
    max_pixels: int
    formats: tuple[str, ...] | None

    def open(self, source: PictureSource) -> tuple["PictureFile", int]:
        """Reads the header, and checks the limits. Also gives the most memory that `fit` takes for it."""
        file = open_picture(source, self.max_pixels, self.formats)
        # Which way up it is may be stored after the pixels.
        ways = file.stored_size, file.stored_size[::-1]
        sizes = [self.rule.place(size, self.settings).input_size for size in ways]
        file.reduce_towards(max(*sizes[0], *sizes[1]))
        pixels = min(self.max_pixels, max(width * height for width, height in sizes))
        return file, file.decoding_bytes + self.target.batch * pixels * _FITTING_BYTES_PER_PIXEL

    def fit(self, file: "PictureFile") -> Fitted:
        from .fitting import fit

        image, size = file.decode(self.settings.background)
        placement = self.rule.place(size, self.settings)
        file.check_size(placement.input_size, "would be scaled to")
        pixels = fit(image, placement, self.target.channels, self.settings)
        # A float model is given the full depth of a 16-bit picture.
        if pixels.dtype != np.uint8 and not self.takes_floats:
            pixels = np.rint(pixels).astype(np.uint8)
        batch = np.broadcast_to(pixels, (self.target.batch, *pixels.shape))
        return Fitted(np.ascontiguousarray(batch), placement)
