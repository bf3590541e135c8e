"""The networks that are measured, and their files.

A GPU's come from torchvision, with the zoo's seeded weights. A CPU's include the published files in the
folders that CONVPOOL_TEST_DATA and CONVPOOL_TEST_MODELS name, and are left out without them.
"""

import functools
import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ..zoo.catalogue import Architecture

FROM_TORCHVISION = {
    "MobileNetV2": Architecture("torchvision", "mobilenet_v2", 224),
    "MobileNetV3-Large": Architecture("torchvision", "mobilenet_v3_large", 224),
    "EfficientNet-B0": Architecture("torchvision", "efficientnet_b0", 224),
    "ResNet-18": Architecture("torchvision", "resnet18", 224),
    "ResNet-50": Architecture("torchvision", "resnet50", 224),
    "ConvNeXt-Tiny": Architecture("torchvision", "convnext_tiny", 224),
    "LR-ASPP": Architecture("torchvision", "lraspp_mobilenet_v3_large", 224, {"weights_backbone": None}),
}
_INT8_FILES = ("vww_96_int8", "pretrainedResnet_quant", "kws_ref_model")
_NOT_LOADED = "face_landmark_with_attention"  # It has custom operators.
# The height and width at which to run the files that leave them free.
_FREE_SIZES = {"det_infer": (480, 640), "rec_infer": (48, 320), "cls_infer": (48, 192)}


class Case(NamedTuple):
    network: str
    path: Path
    dtype: str
    batch: int

    def __str__(self) -> str:
        return f"{self.network} {self.dtype}, batch {self.batch}"

    def input_shape(self, declared: list[int | None]) -> list[int]:
        free = next((sizes for end, sizes in _FREE_SIZES.items() if self.network.endswith(end)), ())
        sizes = iter(free)
        return [self.batch, *(size or next(sizes) for size in declared[1:])]


def _export(network: str, path: Path, on_gpu: bool) -> None:
    if on_gpu:
        importlib.import_module("benchmarks.zoo.export").export(
            FROM_TORCHVISION[network], "torchscript", path
        )
    else:
        importlib.import_module("benchmarks.speed.torch_networks").export(network, path)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _path_of(network: str) -> Path:
    return Path(_folder().name, f"{network}.onnx")


def exported(networks: Iterable[str], on_gpu: bool) -> dict[str, Path]:
    """Once in a run, and in other processes, so that PyTorch's threads never live beside the timed ones."""
    paths = {network: _path_of(network) for network in networks}
    missing = {network: path for network, path in paths.items() if not path.exists()}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_export, missing, missing.values(), [on_gpu] * len(missing)))
    return paths


def _published() -> list[Case]:
    cases = []
    if folder := os.environ.get("CONVPOOL_TEST_MODELS"):
        paths = sorted(path for path in Path(folder).iterdir() if path.suffix in (".onnx", ".tflite"))
        cases += [Case(path.stem, path, "float32", 1) for path in paths if path.stem != _NOT_LOADED]
    if folder := os.environ.get("CONVPOOL_TEST_DATA"):
        cases += [Case(name, Path(folder, "models", f"{name}.tflite"), "int8", 1) for name in _INT8_FILES]
    return cases


def prepare_cases(only: str, on_gpu: bool) -> list[Case]:
    """Those with `only` in their title."""
    names = list(FROM_TORCHVISION) if on_gpu else ["MobileNetV2", "ResNet-18"]
    kinds = (
        [(dtype, batch) for dtype in ("float16", "float32") for batch in (1, 32)]
        if on_gpu
        else [("float32", 1)]
    )
    cases = [Case(name, _path_of(name), *kind) for kind in kinds for name in names]
    cases = [case for case in cases + ([] if on_gpu else _published()) if only in str(case)]
    exported((case.network for case in cases if case.network in names), on_gpu)
    return cases
