"""Configuring functions without end must not grow the process."""

import subprocess
import sys
from pathlib import Path

# In a process of its own: pytest imports pyopencl before the engine can switch that library's caches off.
SCRIPT = """
import linecache
import numpy as np
from support.kernels import Kernels

kernels, sizes = Kernels(), []
for _ in range(4):
    kernels.run("pool2d", {"layout": "NHWC", "kind": "max", "size": 2}, {"input": np.ones((4, 4, 1))}, "cpu")
    sizes.append(len(linecache.cache))
print(sizes[-1] - sizes[0])
"""


def test_kernel_objects_leave_no_generated_source_behind():
    growth = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[1], text=True)
    assert int(growth) == 0
