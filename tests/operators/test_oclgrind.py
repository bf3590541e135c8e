"""Every portable kernel in a simulator that reports out-of-bounds accesses and data races."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.oclgrind,
    pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed"),
]

# The least local memory that OpenCL allows an embedded device is 1 KiB.
DEVICES = {
    "cpu": ("cpu", "--local-mem-size", "32768"),
    "gpu": ("gpu", "--local-mem-size", "32768", "--max-wgsize", "256"),
    "small gpu": ("gpu", "--local-mem-size", "1024", "--max-wgsize", "16"),
    "tensor cores": ("tensor cores", "--local-mem-size", "49152", "--max-wgsize", "256"),
}
# Unoptimised, so that no access is removed. Inlining would leave LLVM intrinsics that Oclgrind lacks.
BUILD_OPTIONS = "-cl-opt-disable -Dalways_inline=noinline"


def simulate(device, folder, *arguments):
    """The script's outcome, and Oclgrind's findings."""
    (shape, *limits), log = DEVICES[device], folder / "oclgrind.log"
    simulator = [
        "oclgrind",
        "--data-races",
        "--check-api",
        "--build-options",
        BUILD_OPTIONS,
        "--log",
        log,
        *limits,
    ]
    command = [*simulator, sys.executable, "-m", "support.simulate", shape, *arguments]
    finished = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    return finished, log.read_text() if log.exists() else ""


def assert_clean(finished, findings):
    assert not findings, findings[:4000]
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert ": ok" in finished.stdout


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_each_kernel_is_clean(device, tmp_path):
    assert_clean(*simulate(device, tmp_path, "--per-kernel", "1"))


def test_small_device_limits_are_respected(tmp_path):
    assert_clean(*simulate("small gpu", tmp_path, "--per-kernel", "1", "--only", "float32 NHWC"))


def test_tensor_core_kernels_read_no_channel_past_the_last_group(tmp_path):
    groups = ("--per-kernel", "1", "--only", "6 groups")
    assert_clean(*simulate("tensor cores", tmp_path, *groups))
    _, findings = simulate("tensor cores", tmp_path, *groups, "--plant", "bands.last_start", "INT_MAX")
    assert "Invalid read of size 16" in findings


@pytest.mark.large
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("device", ["cpu", "gpu", "small gpu"])
def test_every_variant_is_clean(device, tmp_path):
    assert_clean(*simulate(device, tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("dst[to] = src[from];", "dst[to + 1] = src[from];", "Invalid write of size 1"),
        ("dst[to] = src[from];", "dst[to] = src[from + 1];", "Invalid read of size 1"),
        ("dst[to] = src[from];", "dst[to / 2] = src[from];", "data race"),
    ],
    ids=["write past the end", "read past the end", "race"],
)
def test_planted_fault_is_caught(tmp_path, old, new, finding):
    _, findings = simulate("gpu", tmp_path, "--only", "weights reshape uint8", "--plant", old, new)
    assert finding in findings
