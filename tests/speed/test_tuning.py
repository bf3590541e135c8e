"""The search, the cache that it writes, and the server that reads it."""

import itertools
import json
import logging
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import oracle
from convpool import Client, TensorSpec
from convpool._http.exchange import wire_inputs
from convpool_server.cli import app
from convpool_server.engine.graph.definition import Definition
from convpool_server.engine.kernels.separable import Unfused
from convpool_server.engine.kernels.stencil.strips import Strips
from convpool_server.engine.kernels.stencil.tiles import Tiles
from convpool_server.engine.opencl.faults import BuildError
from convpool_server.engine.planning.variants import LayerKey
from convpool_server.engine.tuning import budget, whole_models
from convpool_server.engine.tuning import search as tuner
from convpool_server.engine.tuning.cache import TuningCache
from support.kernels import preferring
from support.server import Server

POOLING = {"layout": "NHWC", "kind": "avg", "size": "global"}
SHAPE = (None, 6, 6, 32)  # Two vectors of the widest CPU, so that every processor has a choice.
DEFAULT, OTHER = Tiles(2, 8, 2, 128), Strips(2, 28, 7, 128, 2)
LAYER = LayerKey("layer", 1)
# What users have on disk. Every later release must read it.
FORMAT_1 = """{"format": 1, "device": "Example GPU", "platform": "Example", "driver": "1.0", "layers": {
  "depthwise float16 NHWC 28x28x240 to 28x28 size 5x5 stride 1x1 dilation 1x1":
    {"kernel": "strips", "lanes": 2, "tile_h": 28, "tile_w": 7, "group": 128, "more": [2]}}}"""


def pooling_definition(shape=SHAPE):
    return Definition.of_call("pool2d", POOLING, wire_inputs("pool2d", {"input": TensorSpec("f4", shape)}))


def pooling_body(shape=SHAPE):
    inputs = {"input": {"dtype": "float32", "shape": shape}}
    return json.dumps({"op": "pool2d", "config": POOLING, "inputs": inputs})


@pytest.fixture
def example_gpu(kernels):
    return replace(kernels.device.info, name="Example GPU", platform="Example", driver="1.0", kind="gpu")


def cache_holding(folder, device, text):
    path = TuningCache(folder, device).path
    path.parent.mkdir()
    path.write_text(text)
    return TuningCache(folder, device)


def test_format_1_still_chooses_its_kernel(tmp_path, kernels, example_gpu):
    cache = cache_holding(tmp_path, example_gpu, FORMAT_1)
    assert cache.path.name == "bf0b30fec9dddf12.json"
    inputs = {"input": TensorSpec("float16", (1, 28, 28, 240)), "weights": TensorSpec("float16", (5, 5, 240))}
    for _ in range(2):  # As it was stored, and then as it is saved again.
        plan = kernels.plan("depthwise_conv2d", {"layout": "NHWC", "padding": 2}, inputs, "gpu", cache.choose)
        assert plan.launches[-1].choice.variant == OTHER
        cache.save()
        cache = TuningCache(tmp_path, example_gpu)
    assert json.loads(cache.path.read_text())["format"] == 2


def test_a_layer_runs_its_winner_at_the_nearest_batch_size(tmp_path, example_gpu):
    cache, third = TuningCache(tmp_path, example_gpu), replace(DEFAULT, lanes=1)
    for batch, winner in ((1, DEFAULT), (64, OTHER), (1, third)):
        cache.record(LAYER._replace(batch=batch), winner)
    cache.save()
    choose = TuningCache(tmp_path, example_gpu).choose
    chosen = [choose(LAYER._replace(batch=batch), iter([DEFAULT, OTHER, third])) for batch in (0, 3, 17, 200)]
    assert chosen == [third, third, OTHER, OTHER]


@pytest.mark.parametrize(("kind", "expected"), [("gpu", DEFAULT), ("cpu", OTHER)])
def test_a_winner_from_a_far_batch_size_serves_only_on_a_cpu(tmp_path, example_gpu, kind, expected):
    cache = TuningCache(tmp_path, replace(example_gpu, kind=kind))
    cache.record(LAYER._replace(batch=1), OTHER)
    assert cache.choose(LAYER._replace(batch=32), iter([DEFAULT, OTHER])) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (FORMAT_1[:-9], "damaged"),
        ("", "damaged"),
        (FORMAT_1.replace('"lanes": 2', '"lanes": "2 -DX"'), "damaged"),
        (FORMAT_1.replace('"format": 1', '"format": 3'), "format 3"),
        (FORMAT_1.replace('"1.0"', '"0.9"'), "driver '0.9'"),
    ],
    ids=["cut short", "empty", "text for a number", "later format", "other driver"],
)
def test_an_unusable_cache_is_ignored_and_kept(tmp_path, example_gpu, caplog, text, reason):
    with caplog.at_level(logging.WARNING):
        cache = cache_holding(tmp_path, example_gpu, text)
    assert cache.winners == {}
    assert reason in caplog.text
    cache.record(LAYER, OTHER)
    cache.save()
    assert cache.path.with_suffix(".ignored").read_text() == text
    assert TuningCache(tmp_path, example_gpu).choose(LAYER, iter([DEFAULT, OTHER])) == OTHER


def test_a_winner_that_is_not_offered_is_not_used(tmp_path, example_gpu, caplog):
    cache = TuningCache(tmp_path, example_gpu)
    cache.record(LAYER, replace(OTHER, width=4096))
    assert cache.choose(LAYER, iter([DEFAULT, OTHER])) == DEFAULT
    assert "not offered" in caplog.text


@pytest.mark.parametrize("lanes", [8, 16])
def test_a_wrong_result_cannot_win(kernels, monkeypatch, lanes):
    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, float_lanes=lanes))
    [layer] = tuner.find_layers(kernels.device, [pooling_definition()], 4)
    plan = tuner._plan

    def with_faulty_variants(*arguments):
        """Every variant but the default leaves the last items out."""
        made = plan(*arguments)
        if (launch := made.launches[0]).program != default.program or launch.group != default.group:
            made.launches[0] = replace(launch, items=launch.items - min(launch.group, launch.items - 1))
        return made

    [default] = plan(kernels.device, layer.definition, kernels.device.choose, 4).launches
    monkeypatch.setattr(tuner, "_plan", with_faulty_variants)
    finding = tuner.search(kernels.device, layer, 4, lambda: None)
    assert finding.winner == layer.variants[0]
    assert list(finding.rejected) == layer.variants[1:] != []


@pytest.mark.parametrize("refused", [1, None], ids=["the default", "all"])
def test_the_search_goes_on_past_variants_that_do_not_build(kernels, monkeypatch, refused):
    [layer] = tuner.find_layers(kernels.device, [pooling_definition()])
    broken, sound = layer.variants[:refused], tuner.Trial

    def trial(device, plan, *arguments, **options):
        if plan.launches[-1].choice.variant in broken:
            raise BuildError("planted")
        return sound(device, plan, *arguments, **options)

    monkeypatch.setattr(tuner, "Trial", trial)
    finding = tuner.search(kernels.device, layer, 1, lambda: None)
    assert finding.rejected == dict.fromkeys(broken, "the driver refused it: planted")
    assert finding.winner in (layer.variants[len(broken) :] or [None])


def test_an_empty_batch_is_not_tuned(kernels):
    assert tuner.find_layers(kernels.device, [pooling_definition((0, *SHAPE[1:]))]) == []


def separable_definition():
    config = {"layout": "NHWC"}
    steps = [
        {"op": "depthwise_conv2d", "config": config, "inputs": {"input": "x", "weights": "d"}},
        {"op": "conv2d", "config": config, "inputs": {"input": "0", "weights": "p"}},
    ]
    steps = [step | {"outputs": {"output": str(index)}} for index, step in enumerate(steps)]
    inputs = {"x": TensorSpec("f4", SHAPE), "d": np.ones((3, 3, 32)), "p": np.ones((16, 1, 1, 32))}
    tensors = wire_inputs("pipeline", inputs)
    return Definition.with_constants("pipeline", {"steps": steps, "outputs": ["1"]}, tensors)


def test_a_pipeline_is_tuned_by_its_layers_and_then_their_fusion(kernels):
    layers = tuner.find_layers(kernels.device, [separable_definition()] * 2)
    assert [layer.name.split()[0] for layer in layers] == ["depthwise", "conv", "separable"]
    assert [set(layer.parts) for layer in layers] == [set(), set(), {layers[0].name, layers[1].name}]


REFUSED, NO_MEMORY = BuildError("planted"), MemoryError()


@pytest.mark.parametrize(
    ("models", "winner"),
    [
        pytest.param([], 1, id="no model"),
        pytest.param([[100, 101, 102]], 0, id="both slow the model"),
        pytest.param([[100, 101, 99]], 2, id="the slower alone gains"),
        pytest.param([[100, 99.9, 101]], 0, id="too small a gain"),
        pytest.param([[100, (90, 90, 101), 99]], 2, id="a gain in some turns only"),
        pytest.param([[100, 103, 99], [100, 98, 100]], 2, id="two models"),
        pytest.param([[100, REFUSED, 99]], 2, id="a rival does not build"),
        pytest.param([[100, NO_MEMORY, 101]], 0, id="a rival does not fit"),
        pytest.param([[REFUSED, 101, 99]], 1, id="the model does not build"),
    ],
)
def test_on_a_gpu_a_winner_must_make_its_models_faster(kernels, monkeypatch, models, winner):
    """Times are planted for each of three variants. Alone, the second is the fastest."""
    monkeypatch.setattr(kernels.device, "info", kernels.device_as("gpu"))
    monkeypatch.setattr(kernels.device, "choose", preferring(Unfused()))
    _, layer, _ = tuner.find_layers(kernels.device, [separable_definition() for _ in range(len(models) or 1)])
    layer, remaining, current = replace(layer, variants=layer.variants[:3]), iter(models), []

    class Planted(tuner.Trial):
        def __init__(self, device, plan, inputs, **options):
            super().__init__(device, plan, inputs, **options)
            variant, is_whole = layer.variants.index(plan.launches[-1].choice.variant), len(plan.launches) > 1
            if is_whole and variant == 0:
                current[:] = next(remaining)
            planted = (current if is_whole else [10, 8, 9])[variant]
            if isinstance(planted, Exception):
                raise planted
            self.times = itertools.cycle(np.atleast_1d(planted))

        def microseconds(self, _runs):
            return next(self.times)

    for module in (tuner, whole_models):
        monkeypatch.setattr(module, "Trial", Planted)
    layer = replace(layer, models=layer.models[: len(models)])
    assert tuner.search(kernels.device, layer, 1, lambda: None).winner == layer.variants[winner]


def test_a_model_that_fuses_a_layer_away_has_no_say_in_it(kernels, monkeypatch):
    _, layer, pair = tuner.find_layers(kernels.device, [separable_definition()])
    fused = next(variant for variant in pair.variants if variant != Unfused())
    default, *rivals = layer.variants
    monkeypatch.setattr(kernels.device, "choose", preferring(fused))
    assert whole_models.savings_in_models(kernels.device, layer.models, 1, layer.name, default, rivals) == {}


def test_every_run_is_timed_where_replays_share_their_events(kernels, monkeypatch):
    """As a CUDA graph's do."""
    monkeypatch.setattr(kernels.device, "info", kernels.device_as("gpu"))
    definition = pooling_definition()
    trial = tuner.Trial(
        kernels.device, definition.fill(kernels.device.new_plan(), 1), tuner.random_inputs(definition, 1)
    )
    [(runner, _)], times, latest = trial._copies, iter([5, 4, 6, 5, 50]), []
    monkeypatch.setattr(runner.queue, "reuses_events", True)
    monkeypatch.setattr(runner, "launch", lambda _: latest.append(next(times)) or [None])
    monkeypatch.setattr(runner.queue, "elapsed_us", lambda *_: latest[-1])
    assert trial.microseconds(5) == 5


def test_copies_that_are_timed_in_a_row_share_the_time(kernels, monkeypatch):
    monkeypatch.setattr(kernels.device, "info", kernels.device_as("gpu"))
    definition = pooling_definition()
    plan = definition.fill(kernels.device.new_plan(), 1)
    trial = tuner.Trial(kernels.device, plan, tuner.random_inputs(definition, 1), cold=True)
    queue, recorded = trial._copies[0][0].queue, []
    record = queue.record
    monkeypatch.setattr(queue, "record", lambda each: recorded.extend(each) or record(each))
    monkeypatch.setattr(queue, "elapsed_us", lambda *_: 3.0 * len(recorded))
    assert trial.microseconds_in_a_row(1) == 3 * len(plan.launches)
    assert len(set(recorded)) > len(plan.launches)


def test_a_profile_charges_the_layers_that_run(kernels):
    definitions = [separable_definition(), pooling_definition()]
    plans = [definition.fill(kernels.device.new_plan(), 1) for definition in definitions]
    costs = budget.profile(kernels.device, definitions, 1)
    assert set(costs) == {launch.choice.layer.name for plan in plans for launch in plan.launches}
    assert min(costs.values()) > 0


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        ({"small": 1, "pair": 8, "large": 9}, {"large": 9, "first": 4, "second": 4, "pair": 8, "small": 1}),
        (
            {"first": 3, "second": 7, "large": 9},
            {"first": 3, "second": 7, "pair": 10, "large": 9, "small": 0},
        ),
    ],
    ids=["fused", "apart"],
)
def test_the_slowest_layers_come_first_and_a_pair_after_its_parts(measured, expected):
    layers = [tuner.Layer(LayerKey(name, 1), None, []) for name in ("small", "first", "second", "large")]
    layers.append(tuner.Layer(LayerKey("pair", 1), None, [], ("first", "second")))
    ranked = budget.slowest_first(layers, measured)
    assert [(layer.name, cost) for layer, cost in ranked] == list(expected.items())


@pytest.fixture
def few_at_once(kernels, monkeypatch):
    """A layer with more variants than are compiled at once."""
    monkeypatch.setattr(kernels.device.programs, "concurrency", 1)
    layer = tuner.find_layers(kernels.device, [separable_definition()])[0]
    assert len(layer.variants) >= 5
    return replace(layer, variants=layer.variants[:5])


def test_a_search_that_is_cut_short_still_tries_the_stored_winner(
    kernels, few_at_once, monkeypatch, tmp_path
):
    layer, cache = few_at_once, TuningCache(tmp_path, kernels.device.info)
    cache.record(LayerKey(layer.name, 1), layer.variants[4])
    monkeypatch.setattr(kernels.device, "choose", cache.choose)
    finding = tuner.search(kernels.device, layer, 1, lambda: None, deadline=0)
    assert finding.untried == layer.variants[2:4]
    assert finding.winner in (*layer.variants[:2], layer.variants[4])


def test_a_layer_goes_on_once_the_others_have_had_their_turn(kernels, few_at_once):
    [other] = tuner.find_layers(kernels.device, [pooling_definition()])
    ranked = [(few_at_once, 0), (other, 1)]  # With no share of the time, the first is cut short.
    findings = list(budget.search_until(1e18, kernels.device, ranked, 1, lambda: None))
    turns = [(finding.layer.name, len(finding.untried)) for finding in findings]
    assert turns == [(few_at_once.name, 2), (other.name, 0), (few_at_once.name, 0)]
    assert list(budget.search_until(0, kernels.device, ranked, 1, lambda: None)) == []
    whole = budget.search_until(math.inf, kernels.device, ranked, 1, lambda: None)
    assert [finding.untried for finding in whole] == [[], []]


def tune(*arguments):
    command = [sys.executable, "-m", "convpool_server", "tune", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_server_runs_what_tune_stored(tmp_path, kernels, rng):
    (tmp_path / "layer.json").write_text(pooling_body(), encoding="utf-8-sig")
    done = tune(tmp_path / "layer.json", "--cache-dir", tmp_path, "--batch", 4)
    assert done.returncode == 0, done.stderr
    [layer] = tuner.find_layers(kernels.device, [pooling_definition()])
    cache = TuningCache(tmp_path, kernels.device.info)
    [winner] = cache.winners[layer.name]
    assert (winner.batch, winner.family) == (4, layer.variants[0].family)

    # Which is fastest is up to the machine, so the one stored is made one that is not the default.
    cache.record(LayerKey(layer.name, 4), layer.variants[-1])
    cache.save()
    x = rng.standard_normal((2, *SHAPE[1:]), np.float32)
    with Server("--cache-dir", tmp_path) as server, Client(server.url) as client:
        function = client.function("pool2d", POOLING, {"input": TensorSpec("float32", SHAPE)})
        oracle.assert_matches(function(x), oracle.pool2d(x, **POOLING))
    assert str(layer.variants[-1]) != str(layer.variants[0])
    assert function.info["kernels"] == [f"pooling_global_{layer.variants[-1]}"]


@pytest.mark.parametrize(
    ("text", "batch", "message"),
    [
        (None, 1, "Nothing to tune"),
        ("{", 1, "layer.json cannot be read as JSON"),
        ("[" * 100_000, 1, "layer.json cannot be read as JSON"),
        ('{"op": "pool2d", "inputs": {}}', 1, "layer.json: INVALID_ARGUMENT at config.layout"),
        (pooling_body([6]), 1, "layer.json: INVALID_ARGUMENT at inputs.input.shape"),
        (pooling_body(), 10**9, "layer.json: RESOURCE_EXHAUSTED at inputs.input"),
    ],
    ids=["no file", "cut short", "deeply nested", "bad config", "bad shape", "huge batch"],
)
def test_tune_explains_bad_input(tmp_path, text, batch, message):
    (tmp_path / "layer.json").write_text(text or "")
    arguments = [*[tmp_path / "layer.json"] * bool(text), "--cache-dir", tmp_path, "--batch", batch]
    done = CliRunner().invoke(app, ["tune", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 1
    assert message in done.stderr


@pytest.mark.parametrize(
    ("seconds", "code", "message"),
    [("1e-9", 0, "variants of 1 layers untried"), ("0", 1, "more than 0"), ("nan", 1, "more than 0")],
)
def test_tune_keeps_to_its_budget(tmp_path, seconds, code, message):
    (tmp_path / "layer.json").write_text(pooling_body())
    arguments = ["tune", str(tmp_path / "layer.json"), "--cache-dir", str(tmp_path), "--budget", seconds]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (done.exit_code, message in done.output) == (code, True)
    assert not (tmp_path / "tuning").exists()
