"""Blurs a picture at 1080p with a 1×K and then a K×1 Gaussian: python examples/blur.py IN OUT [URL]

Pixels cross the wire as bytes, and are floats only on the device. Two passes take 2K taps, not K².
"""

import sys

import numpy as np
from PIL import Image

from convpool import Client, PipelineBuilder

SIGMA, K = 8, 49
source, target, *url = sys.argv[1:]
pixels = np.asarray(Image.open(source).convert("RGB").resize((1920, 1080)))

taps = np.exp(-0.5 * ((np.arange(K) - K // 2) / SIGMA) ** 2)
weights = np.tile(taps[:, None] / taps.sum(), 3)  # The same for each channel.
# Padding is black, so each pass is divided by the share of its taps that fall on the picture.
rows, columns = (1 / np.convolve(np.ones(size), weights[:, 0], "same") for size in pixels.shape[:2])

net = PipelineBuilder()
image = net.dequantize(net.input("picture", "uint8", pixels.shape))
image = net.depthwise_conv2d(image, weights[None], layout="NHWC", padding="same")
image = net.depthwise_conv2d(image, weights[:, None], layout="NHWC", padding="same")
image = net.multiply(net.multiply(image, rows[:, None, None]), np.tile(columns[:, None], 3))
image = net.quantize(image, "uint8", output_scale=1)

with Client(*url) as client:
    blur = client.pipeline(net, image)
    Image.fromarray(blur(pixels).data).save(target)
    print(f"Wrote {target} after {blur.info['kernel_us'] / 1000:.1f} ms on {blur.info['device']}")
