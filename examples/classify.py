"""Classifies a photograph: python examples/classify.py MODEL PICTURE [URL]

MODEL is an ONNX or TFLite classifier that takes RGB pixels from 0 to 1, or as 8-bit codes.
"""

import sys

import numpy as np
from PIL import Image

from convpool import Client

model_path, picture_path, *url = sys.argv[1:]

with Client(*url) as client:
    model = client.load_model(model_path)
    [given], [returned] = model.inputs.values(), model.outputs.values()

    planar = given.shape[1] == 3  # ONNX files usually have their channels first.
    height, width = given.shape[2:] if planar else given.shape[1:3]
    pixels = np.asarray(Image.open(picture_path).convert("RGB").resize((width, height)), np.float32)
    pixels = pixels.transpose(2, 0, 1) if planar else pixels
    image = pixels / 255 if given.dtype.startswith("float") else pixels + np.iinfo(given.dtype).min

    [scores] = model(image[None].astype(given.dtype))

scores = (scores[0].astype(np.float32) - returned.zero_point) * (returned.scale or 1)
for index in np.argsort(-scores)[:3]:
    print(f"class {index}: {scores[index]:.3f}")
