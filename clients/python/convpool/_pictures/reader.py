"""Pictures for one network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._importers import Network, Pipeline
from .._status import StatusError, invalid, show
from .._tensor import QTensor
from .recipe import Fitted, PictureInput, Recipe
from .settings import PictureSettings
from .sizes import Size, SizeRule, find_rule
from .sources import MAX_PIXELS, is_picture
from .steps import with_pixel_input


@dataclass(frozen=True)
class Feed:
    """One call's inputs, with its pictures decoded."""

    inputs: dict[str, Any]  # What to send. A picture has become NHWC pixels.
    shapes: dict[str, tuple[int, ...]]  # As the model's file sees them.
    pixel_dtypes: dict[str, str]  # For each input that was a picture.
    placements: dict[str, dict[str, list[int]]]  # The same, as `info.pictures` has them.


class PictureReader:
    """Any thread may call it."""

    def __init__(
        self,
        network: Network,
        settings: PictureSettings | None = None,
        *,
        max_pixels: int = MAX_PIXELS,
        formats: tuple[str, ...] | None = None,
    ) -> None:
        self.network, self.settings = network, settings or PictureSettings()
        self._max_pixels, self._formats = max_pixels, formats
        found = {name: PictureInput.of(spec, self.settings) for name, spec in network.inputs.items()}
        self.inputs = {name: target for name, target in found.items() if target}
        self._rules: dict[str, SizeRule] = {}

    def input(self, name: str) -> PictureInput:
        """Raises the reason why this input takes no picture, with these settings."""
        if (spec := self.network.inputs.get(name)) is None:
            raise invalid("picture", f"unknown input {show(name)}; the model has {list(self.network.inputs)}")
        if name not in self.inputs:
            rule = "a picture has four axes, with 1 or 3 channels second or last"
            takes = f"{spec.dtype} {list(spec.shape)}"
            raise invalid(
                "picture", f"{show(name)} takes {takes}, which is no picture: {rule}; give an array"
            )
        self.settings.statistics(self.inputs[name].channels)
        return self.inputs[name]

    def has_size_rule(self, name: str) -> bool:
        """Whether `size_rule` will be quick."""
        target = self.input(name)
        return name in self._rules or bool(target.width and target.height)

    def size_rule(self, name: str) -> SizeRule:
        """Where sides are free, the first call imports the model at several sizes."""
        if name not in self._rules:
            target, example = self.input(name), self.network.example_shapes()
            declared = SizeRule(target.width, target.height, self.settings.multiple_of)
            if example is None:
                return declared

            def takes(size: Size) -> bool:
                # Inputs of one shape, such as the two pictures of a stereo pair, change together.
                twins = [other for other, shape in example.items() if shape == example[name]]
                try:
                    self.network.pipeline_for(example | dict.fromkeys(twins, target.shape_at(size)))
                except StatusError:
                    return False
                return True

            self._rules[name] = find_rule(declared, target.size_in(example[name]), takes)
        return self._rules[name]

    def recipe(self, name: str) -> Recipe:
        """As quick as `size_rule`."""
        target = self.input(name)
        takes_floats = self.network.inputs[name].dtype.startswith("float")
        return Recipe(
            target, takes_floats, self.size_rule(name), self.settings, self._max_pixels, self._formats
        )

    def feed(self, inputs: Mapping[str, Any], fitted: Mapping[str, Fitted] | None = None) -> Feed:
        """`inputs` are arrays or pictures. `fitted` are further pictures, as their recipes gave them."""
        recipes = {name: self.recipe(name) for name, value in inputs.items() if is_picture(value)}
        files = {name: recipe.open(inputs[name])[0] for name, recipe in recipes.items()}
        feed = Feed(dict(inputs), {}, {}, {})
        for name, value in inputs.items():
            if name not in files and value is not None:
                feed.shapes[name] = np.shape(value.data if isinstance(value, QTensor) else value)
        pictures = {name: recipes[name].fit(file) for name, file in files.items()}
        for name, (pixels, placement) in {**pictures, **(fitted or {})}.items():
            feed.inputs[name], feed.pixel_dtypes[name] = pixels, pixels.dtype.name
            feed.shapes[name] = self.inputs[name].shape_at(placement.input_size)
            feed.placements[name] = {key: list(value) for key, value in placement._asdict().items()}
        return feed

    def with_steps(self, pipeline: Pipeline, pixel_dtypes: Mapping[str, str]) -> Pipeline:
        """The pipeline that takes pixels for these of its inputs."""
        config, tensors = pipeline.config, pipeline.inputs
        for name, dtype in sorted(pixel_dtypes.items()):
            planar = self.input(name).planar
            config, tensors = with_pixel_input(
                config, tensors, name, dtype, planar=planar, settings=self.settings
            )
        return pipeline._replace(config=config, inputs=tensors)
