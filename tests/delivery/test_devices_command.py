"""`convpool devices`, and what the command says when a device is missing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.server import Server

POCL = Path("/etc/OpenCL/vendors/pocl.icd")

# The cpu extra registers itself whenever it is installed, so a machine without it has to be staged.
WITHOUT_CPU_EXTRA = """
import importlib.metadata as metadata

def files(name, find=metadata.files):
    if name == "intel-opencl-rt":
        raise metadata.PackageNotFoundError(name)
    return find(name)

metadata.files = files
"""


@pytest.fixture
def no_drivers(tmp_path):
    """The variables of a machine whose vendor folder is `tmp_path`, and is empty."""
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_CPU_EXTRA)
    return {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCL_ICD_FILENAMES": "",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])),
        "CONVPOOL_DEVICE": "auto",
    }


@pytest.fixture
def only_pocl(no_drivers, tmp_path):
    """As in the container without a GPU, NVIDIA's driver is registered and absent."""
    if not POCL.exists():
        pytest.skip("PoCL is not installed")
    (tmp_path / "pocl.icd").write_text(POCL.read_text())
    (tmp_path / "nvidia.icd").write_text(f"{tmp_path}/libnvidia-opencl.so.1\n")
    return no_drivers


def convpool(*arguments, env):
    command = [sys.executable, "-m", "convpool_server", *arguments]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    return done


def test_it_lists_the_device_that_the_server_uses(client):
    listing = convpool("devices", env={"COLUMNS": "300"})
    assert listing.returncode == 0
    device = client.devices()[0]
    assert any(device["name"] in row and device["driver"] in row for row in listing.stdout.splitlines())
    assert "--device auto chooses" in listing.stdout


@pytest.mark.parametrize("command", [["devices"], ["serve", "--port", "0"]], ids=["devices", "serve"])
def test_with_no_device_it_says_what_to_install(no_drivers, command):
    refusal = convpool(*command, env=no_drivers)
    assert refusal.returncode == 1
    assert "No OpenCL device was found" in refusal.stderr
    assert "apt install pocl-opencl-icd" in refusal.stderr


@pytest.mark.parametrize("drivers", ["no_drivers", "only_pocl"])
def test_a_server_asked_for_a_gpu_does_not_start_without_one(request, drivers):
    refusal = convpool("serve", "--port", "0", "--device", "gpu", env=request.getfixturevalue(drivers))
    assert refusal.returncode == 1
    assert "/etc/OpenCL/vendors" in refusal.stderr
    assert ("Portable Computing Language" in refusal.stderr) == (drivers == "only_pocl")


def test_it_explains_a_missing_gpu(only_pocl):
    listing = convpool("devices", env=only_pocl)
    assert listing.returncode == 0
    assert "No GPU was found" in listing.stdout
    assert "--gpus all" in listing.stdout


def test_auto_falls_back_to_the_cpu_and_says_so(only_pocl):
    with Server(env=only_pocl) as server:
        assert "Portable Computing Language" in server.log
        assert "no GPU was found" in server.log
