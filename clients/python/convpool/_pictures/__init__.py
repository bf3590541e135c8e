"""Picture files as a model's input: the same code for the SDK, the server and the command line.

`decoding` turns a file into what a viewer shows, `fitting` brings that to the model's size, and `steps` has
the device scale the pixels. `recipe` joins the first two for one input, and `reader` all for one network.
Pillow is imported at the first picture.
"""

from .reader import Feed, PictureReader
from .recipe import Fitted, Recipe
from .settings import PictureSettings
from .sources import MAX_PIXELS, PictureSource, is_picture, picture_bytes, read_picture

__all__ = [
    "MAX_PIXELS",
    "Feed",
    "Fitted",
    "PictureReader",
    "PictureSettings",
    "PictureSource",
    "Recipe",
    "is_picture",
    "picture_bytes",
    "read_picture",
]
