"""Compiles: once for each program, never in a warm request's way, and bounded in memory and on disk."""

import contextlib
import errno
import gc
import os
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import psutil
import pytest

from convpool import Client, StatusError
from convpool_server.engine.opencl import pocl
from convpool_server.engine.opencl.binaries import BinaryCache
from convpool_server.engine.opencl.compiler_pool import count_processes
from convpool_server.engine.runtime.executable import Executable
from support.inside import held, wait_until
from support.server import Server
from support.wire import CONFIG, IMAGE, POOLED, assert_serves, begin_post, pooling, tensor

OTHERS = [CONFIG | {"kind": "avg"}, CONFIG | {"size": 1}]
NETWORK = {  # Each step needs a program of its own.
    "steps": [
        {
            "op": "pool2d",
            "config": CONFIG | {"size": size},
            "inputs": {"input": "x"},
            "outputs": {"output": name},
        }
        for name, size in zip("abcd", (3, 4, [1, 3], [3, 1]), strict=True)
    ],
    "outputs": list("abcd"),
}


def test_warm_requests_and_health_pass_a_compile(start, background):
    server = start()
    assert_serves(server.http)
    with server.held_compiler() as compiler:
        cold = [
            background(server.client.pool2d, IMAGE.repeat(batch, 0), **OTHERS[0]) for batch in (1, 2, 3) * 3
        ]
        wait_until(lambda: server.metric("waiting_compiles") == 3)
        assert_serves(server.http)
        assert server.client.pool2d(IMAGE.repeat(2, 0), **CONFIG).tolist() == POOLED * 2  # A new function.
        assert server.http.get("/healthz").status_code == 200
        assert not any(request.done() for request in cold)
        compiler.open()
        assert {request.result()[0, 0, 0, 0] for request in cold} == {2.5}
        assert compiler.calls == 1


def test_the_limit_on_waiting_compiles_counts_functions(start, background):
    server = start(max_waiting_compiles=1, max_programs=1)
    steps = [
        {"op": "pool2d", "config": config, "inputs": {"input": "x"}, "outputs": {"output": name}}
        for name, config in zip("ab", OTHERS, strict=True)
    ]
    with server.held_compiler():
        network = background(
            server.client.run, "pipeline", {"steps": steps, "outputs": ["a", "b"]}, {"x": IMAGE}
        )
        wait_until(lambda: server.metric("waiting_compiles"))
        with pytest.raises(StatusError, match=r"UNAVAILABLE.*max_waiting_compiles"):
            server.client.pool2d(IMAGE, **CONFIG)
    np.testing.assert_array_equal(network.result()[1], IMAGE)
    assert_serves(server.http)


def test_a_new_layer_waits_for_one_turn_of_a_networks_compiles(start, background):
    server, order = start(max_compilers=1), []
    programs = server.engine.devices[0].programs
    with server.held_compiler() as compiler:
        programs._compile = lambda launch: order.append(launch.step) or compiler(launch)
        network = background(server.client.run, "pipeline", NETWORK, {"x": IMAGE})
        wait_until(lambda: compiler.calls)
        layer = background(server.client.pool2d, IMAGE, **CONFIG)
        wait_until(lambda: len(programs._pending) == 2)
        compiler.open()
        assert layer.result().tolist() == POOLED
        assert len(network.result()) == len(NETWORK["steps"])
    assert [bool(step) for step in order] == [True, False, True, True, True]  # A lone layer is no step.


@pytest.mark.parametrize(("cores", "most"), [(2, 4), (16, 2)])
def test_a_networks_programs_build_side_by_side(start, background, monkeypatch, tmp_path, cores, most):
    monkeypatch.setattr("convpool_server.engine.opencl.programs.usable_cores", lambda: cores)
    server = start(max_compilers=most, cache_dir=tmp_path)
    if not (compilers := server.engine.devices[0].programs._compilers):
        pytest.skip("this driver compiles in the server's own process")
    with (
        held(compilers._processes[0], "compile") as first,
        held(compilers._processes[1], "compile") as second,
    ):
        network = background(server.client.run, "pipeline", NETWORK, {"x": IMAGE})
        wait_until(lambda: first.calls == second.calls == 1)
    assert len(network.result()) == len(NETWORK["steps"])
    assert len(compilers._processes) == 2


def test_the_server_compiles_what_a_child_cannot_open_the_device_for(start, tmp_path):
    server = start(cache_dir=tmp_path)
    programs = server.engine.devices[0].programs
    for process in programs._compilers._processes if programs._compilers else ():
        process._device = (*process._device[:2], 99)
    assert_serves(server.http)
    assert programs.compiles == 1


def test_compilers_start_with_the_server_only_while_nothing_is_on_disk(start, tmp_path):
    first = start(cache_dir=tmp_path)
    if not (compilers := first.engine.devices[0].programs._compilers):
        pytest.skip("this driver compiles in the server's own process")
    wait_until(lambda: all(process._builds for process in compilers._processes))
    assert_serves(first.http)
    second = start(cache_dir=tmp_path)
    assert_serves(second.http)
    assert not any(process._builds for process in second.engine.devices[0].programs._compilers._processes)


@pytest.mark.parametrize(
    ("platform", "gib", "processes"),
    [
        ("NVIDIA CUDA", 79, 4),
        ("NVIDIA CUDA", 24, 3),
        ("NVIDIA CUDA", 12, 0),
        ("rusticl", 2, 4),
        ("Oclgrind", 64, 0),
    ],
)
def test_compilers_take_little_of_a_gpus_memory(platform, gib, processes):
    device = SimpleNamespace(platform=SimpleNamespace(name=platform), global_mem_size=gib * 2**30)
    assert count_processes(device, 4) == processes


def test_compiles_that_nobody_waits_for_are_dropped(start):
    server = start()
    programs = server.engine.devices[0].programs
    network = msgpack.packb({"config": NETWORK, "inputs": {"x": tensor(IMAGE, binary=True)}})
    with server.held_compiler() as compiler:
        callers = [begin_post(server.connect(), network, path="/v1/ops/pipeline") for _ in range(2)]
        wait_until(lambda: compiler.calls == programs.concurrency and server.metric("pool_misses_total") == 2)
        callers.append(begin_post(server.connect(), msgpack.packb(pooling(binary=True))))
        wait_until(lambda: server.metric("waiting_compiles") == 2)
        for caller in callers:
            caller.close()
        wait_until(lambda: server.metric("waiting_compiles") == 0)
        compiler.open()
        wait_until(lambda: not programs._pending)
        assert compiler.calls == programs.concurrency
    assert_serves(server.http)


def test_ever_new_shapes_leave_nothing_behind(start):
    def executables():
        gc.collect()
        return sum(type(thing) is Executable for thing in gc.get_objects())

    server, before = start(max_functions=8), executables()
    assert_serves(server.http)
    with server.held_compiler() as compiler:
        compiler.open()
        for width in [*range(8, 508)] * 2:
            assert (
                server.client.pool2d(np.ones((1, 8, width, 1), np.float32), **CONFIG).shape[2] == width // 2
            )
        assert compiler.calls <= 2
    assert server.metric("pool_functions") == 8
    assert executables() - before <= 8


def test_a_restart_compiles_nothing_unless_the_cache_is_damaged(start, tmp_path):
    def compiles():
        server = start(cache_dir=tmp_path)
        assert_serves(server.http)
        return server.metric("compiles_total")

    assert (compiles(), compiles()) == (1, 0)
    [saved] = (tmp_path / "programs").iterdir()
    saved.write_bytes(saved.read_bytes()[:-100])
    assert compiles() == 1


def test_the_disk_cache_drops_the_least_recently_used(tmp_path):
    cache = BinaryCache(tmp_path, 2500)
    for age, key in enumerate("ab"):
        cache.store(key, key.encode() * 1000)
        os.utime(tmp_path / key, (age, age))
    cache.load("a")
    cache.store("c", bytes(1000))
    assert [cache.load(key) for key in "abc"] == [b"a" * 1000, None, bytes(1000)]


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, caplog):
    def fill_the_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cache = BinaryCache(tmp_path, 2500)
    cache.store("a", b"old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    for key in "ab":
        cache.store(key, bytes(1000))
    assert "No space left" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert cache.load("a") == b"old"


def test_it_serves_with_no_home_and_no_cache_folder(tmp_path):
    (tmp_path / "file").touch()  # Even root cannot make a folder inside a file.
    nowhere = str(tmp_path / "file" / "home")
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "CONVPOOL_CACHE_DIR"), nowhere)
    with Server(env=homeless) as server, Client(server.url) as client:
        assert client.pool2d(IMAGE, **CONFIG).tolist() == POOLED
        assert "was not saved" in server.log


def test_pocls_own_folder_holds_only_the_programs_in_use(tmp_path, needs_pocl):
    def entries():
        return len(list(tmp_path.glob("convpool-pocl-*/??/*/program.bc")))

    flags = ["--device", "pocl", "--cache-dir", tmp_path, "--max-programs", 1, "--max-functions", 1]
    with Server(*flags) as server, Client(server.url) as client:
        for config in (CONFIG, *OTHERS, CONFIG):
            result = client.pool2d(IMAGE, **config)
            assert 1 <= entries() <= 2
        assert result.tolist() == POOLED
    assert not list(tmp_path.glob("convpool-pocl-*"))


def test_pocl_compiles_in_a_process_that_may_be_replaced(tmp_path, needs_pocl):
    with Server("--device", "pocl", "--cache-dir", tmp_path) as server, Client(server.url) as client:
        client.pool2d(IMAGE, **OTHERS[1])
        for compiler in psutil.Process(server.process.pid).children():
            compiler.kill()
        assert client.pool2d(IMAGE, **CONFIG).tolist() == POOLED
        children = psutil.Process(server.process.pid).children()
        [compiler] = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: compiler.status() == psutil.STATUS_ZOMBIE)


def test_a_folder_left_by_a_killed_process_is_removed_and_a_live_one_is_not(tmp_path):
    left = tmp_path / "convpool-pocl-left"
    left.mkdir()
    (left / "claimed").touch()
    with pocl._claim(tmp_path) as first, pocl._claim(tmp_path) as second:
        assert set(map(str, tmp_path.iterdir())) == {first, second}
