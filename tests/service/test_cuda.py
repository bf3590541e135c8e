"""Launching through CUDA. Without NVIDIA's GPU, only the text of the PTX and the way back to OpenCL."""

import json
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from convpool import PipelineBuilder, TensorSpec
from convpool._http.exchange import wire_inputs
from convpool_server.cli import app
from convpool_server.engine.cuda import interface as cuda
from convpool_server.engine.cuda.driver import CudaError, Driver
from convpool_server.engine.cuda.ptx import adapted
from convpool_server.engine.graph.definition import Definition
from convpool_server.engine.opencl import interface as opencl
from convpool_server.engine.opencl.faults import BuildError
from convpool_server.engine.opencl.programs import Program, open_programs
from convpool_server.engine.planning.limits import Limits
from convpool_server.engine.planning.plan import Plan, ProgramKey
from convpool_server.engine.planning.variants import first_variant
from convpool_server.engine.runtime import device as devices
from convpool_server.engine.runtime.device import Device
from convpool_server.engine.runtime.executable import Executable
from convpool_server.engine.runtime.runner import Runner
from support.calls import conv
from support.kernels import NVIDIA_FACTS

FILL = ProgramKey("fill", ())
PTX = b""".target sm_90, texmode_independent
.entry fill(
\t.param .u32 fill_param_0
)
.reqntid 64, 1, 1
{
\tmov.b32 \t%r1, %envreg3;
\tmov.b32 \t%r2, %envreg0;
}
\0"""


def test_the_global_offset_becomes_a_last_parameter():
    assert adapted(PTX, FILL).decode().split() == [
        *(".target", "sm_90", ".entry", "fill(", ".param", ".u32", "fill_param_0,"),
        *(".param", ".u32", "convpool_global_offset", ")", ".reqntid", "64,", "1,", "1", "{"),
        *("ld.param.u32", "%r1,", "[convpool_global_offset];", "mov.b32", "%r2,", "0;", "}"),
    ]


def test_a_program_that_spends_registers_asks_for_room_for_one_group():
    words = adapted(PTX, FILL._replace(spends_registers=True)).decode().split()
    assert words[words.index(".reqntid") : words.index("{")][4:] == [".minnctapersm", "1"]


@pytest.mark.parametrize(
    ("batch", "is_nvidia", "spends"),
    [(1, True, True), (4, True, False), (32, True, False), (1, False, False)],
)
def test_a_product_spends_registers_only_where_they_would_lie_idle(kernels, rng, batch, is_nvidia, spends):
    """At batch 4 the work-items are too many. At 32 they are few again, but their tile is the largest."""
    info = replace(kernels.device_as("gpu"), compute_units=132, inline_ptx=is_nvidia, max_group_size=1024)
    call = conv(rng, "float32", n=batch, h=7, w=7, c=256, filters=1280, size=(1, 1))
    definition = Definition.of_call(call.op, call.config, wire_inputs(call.op, call.inputs))
    program = definition.fill(Plan(info, Limits())).launches[-1].program
    assert (program.kernel, program.spends_registers) == ("conv_staged", spends)


@pytest.mark.parametrize(
    ("batch", "filters", "blocks", "spends"), [(1, 128, 4, True), (64, 128, 4, False), (64, 32, 2, True)]
)
def test_a_fused_pair_saves_registers_only_with_four_blocks_and_many_groups(
    kernels, batch, filters, blocks, spends
):
    facts = dict.fromkeys(NVIDIA_FACTS, True) | {"max_group_size": 1024, "local_memory_bytes": 48 * 1024}
    info = replace(kernels.device_as("gpu"), compute_units=132, **facts)
    shapes = {
        "input": (batch, 56, 56, 64),
        "depthwise_weights": (3, 3, 64),
        "pointwise_weights": (filters, 1, 1, 64),
    }
    inputs = wire_inputs("separable_conv2d", {name: TensorSpec("float16", shapes[name]) for name in shapes})
    definition = Definition.with_constants("separable_conv2d", {"layout": "NHWC"}, inputs)
    program = definition.fill(Plan(info, Limits())).launches[-1].program
    assert (dict(program.constants)["BLOCKS"], program.spends_registers) == (blocks, spends)


@pytest.mark.parametrize("failing", ["cuLibraryLoadData", "cuLibraryGetModule", "cuModuleGetFunction"])
def test_ptx_that_the_driver_refuses_at_any_step_is_a_failed_build(monkeypatch, failing):
    """Loading is lazy by default, so the assembler may run at any of them. The planner then falls back."""

    def call(name, *_):
        if name == failing:
            raise CudaError(f"{name} failed")

    monkeypatch.setattr("convpool_server.engine.cuda.driver._call", call)
    with closing(Driver(0, 0)) as driver, pytest.raises(BuildError, match=f"{failing}.*--no-cuda-graphs"):
        cuda._load(driver, PTX, FILL)


def test_a_group_that_the_driver_does_not_allow_fails_the_build_before_it_is_loaded(
    kernels, rng, monkeypatch
):
    """Only a failed build makes the planner fall back."""
    call = conv(rng, "float32", c=32, filters=32, size=(1, 1))
    launch = kernels.plan(call.op, call.config, call.inputs, "gpu", first_variant).launches[-1]
    loaded = []
    with closing(
        open_programs(kernels.device.info, Limits(), None, lambda *each: loaded.append(each))
    ) as cache:
        monkeypatch.setattr(cache, "_build", lambda _: Program(Mock(binaries=[PTX]), launch.group // 2, True))
        with pytest.raises(BuildError, match="needs work-groups of"):
            cache.get(launch).result()
    assert loaded == []


@pytest.mark.parametrize("changed", [PTX.replace(b"envreg0", b"envreg6"), PTX.replace(b".entry", b".func")])
def test_ptx_of_another_form_is_not_launched(changed):
    with pytest.raises(BuildError, match="--no-cuda-graphs"):
        adapted(changed, FILL)


def test_opencl_serves_where_cuda_cannot(kernels, monkeypatch, caplog):
    def unusable(*_):
        raise CudaError("libcuda.so.1: no such file")

    monkeypatch.setattr(cuda, "Context", unusable)
    info, opened = kernels.device.info, opencl.Context
    monkeypatch.setattr(opencl, "Context", lambda _, *others: opened(info, *others))
    with closing(Device(replace(info, inline_ptx=True), cuda_graphs=True)) as device:
        assert isinstance(device.context, opened)
    assert "libcuda.so.1: no such file" in caplog.text


@pytest.mark.parametrize(("flags", "in_graphs"), [([], True), (["--no-cuda-graphs"], False)])
@pytest.mark.parametrize("command", [["tune", "layer.json"], ["selftest", "--only", "weights reshape uint8"]])
def test_commands_launch_as_the_server_does(command, flags, in_graphs, monkeypatch, tmp_path):
    """A tuner that paid more for each launch than the server would fuse layers that are faster apart."""
    tensor = {"dtype": "float32", "shape": [1, 2, 2, 1]}
    config = {"layout": "NHWC", "kind": "max", "size": 2}
    (tmp_path / "layer.json").write_text(
        json.dumps({"op": "pool2d", "config": config, "inputs": {"input": tensor}})
    )
    monkeypatch.chdir(tmp_path)
    asked, opened = [], devices._open
    monkeypatch.setattr(devices, "_open", lambda *given: asked.append(given[-1]) or opened(*given))
    done = CliRunner().invoke(app, [*command, *flags, "--cache-dir", "."])
    assert (done.exit_code, asked) == (0, [in_graphs]), done.output


def test_replayed_and_profiled_runs_give_the_bytes_of_plain_launches(kernels, rng):
    net, x = PipelineBuilder(), rng.standard_normal((2, 40, 40, 16), np.float32)
    weights = rng.standard_normal((32, 3, 3, 16), np.float32)
    features = net.conv2d(net.input("x", "float32", x.shape), weights, layout="NHWC", activation="swish")
    config, inputs = net.definition(net.softmax(net.pool2d(features, layout="NHWC", kind="max", size=2)))
    definition = Definition.with_constants("pipeline", config, wire_inputs("pipeline", inputs))
    with closing(Device(kernels.device.info)) as plain:
        [expected] = (
            Runner(plain).run(Executable(plain, definition.fill(plain.new_plan())), {"x": x}).outputs.values()
        )

    runner, plan = Runner(kernels.device), definition.fill(kernels.device.new_plan())
    executable = Executable(kernels.device, plan)
    outcomes = [runner.run(executable, {"x": given}) for given in (-x, x)][1:]
    runner.release_scratch()
    outcomes += [runner.run(executable, {"x": x}), runner.run(executable, {"x": x}, profile=True)]
    assert len(outcomes[-1].launch_us) == len(plan.launches)
    for outcome in outcomes:
        np.testing.assert_array_equal(*outcome.outputs.values(), expected)


def test_freeing_goes_on_after_the_driver_is_short_of_memory(monkeypatch):
    freed = []

    def call(name, *arguments):
        if name == "cuMemFree_v2" and arguments[0] in (1, 2):  # A real GPU's memory may be freed meanwhile.
            freed.append(arguments[0])
            raise MemoryError

    monkeypatch.setattr("convpool_server.engine.cuda.driver._call", call)
    with closing(Driver(0, 0)) as driver:
        for address in (1, 2):
            driver.own(address, "cuMemFree_v2")
    assert freed == [1, 2]
