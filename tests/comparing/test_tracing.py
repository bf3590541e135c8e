"""Trained and quantised networks against their own runtimes, and against dumps with planted faults."""

import numpy as np
import pytest
from onnxruntime import quantization

from support.onnx_graphs import Graph, steps_of
from support.scrape import scrape
from support.tflite_graphs import reference_run

KEYWORDS, RESNET, PERSON = "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"
MODELS = [KEYWORDS, RESNET, PERSON]
FORMS = {
    "QDQ": {"quant_format": quantization.QuantFormat.QDQ},
    "QOperator": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
        "reduce_range": True,  # Without VNNI, the runtime's sums of wider weights saturate.
    },
}


@pytest.fixture
def trained(client, test_data, rng):
    """Gives a model, an input, and LiteRT's tensors for it."""

    def load(name, **options):
        path = test_data / f"models/{name}.tflite"
        model = client.load_model(path, **options)
        [spec] = model.inputs.values()
        x = rng.integers(-128, 128, (1, *spec.shape[1:]), dtype=np.int8)
        interpreter = reference_run(path, x)
        indices = {tensor["name"]: tensor["index"] for tensor in interpreter.get_tensor_details()}
        return model, x, {name: interpreter.get_tensor(indices[name]) for name in model.tensors}

    return load


def quantised(path, x, form):
    class Calibration(quantization.CalibrationDataReader):
        feeds = iter([x])

        def get_next(self):
            return next(self.feeds, None)

    result = path.with_stem(form)
    quantization.quantize_static(path, result, Calibration(), per_channel=True, **FORMS[form])
    return result


def with_flipped_bit(tensors, name, rng):
    planted = tensors[name].copy()
    index = tuple(int(rng.integers(size)) for size in planted.shape)
    planted.view(np.uint8)[index] ^= np.uint8(1 << rng.integers(8))
    return tensors | {name: planted}, list(index)


@pytest.mark.parametrize("name", MODELS)
def test_int8_models_equal_litert_in_every_layer(trained, name):
    model, x, _ = trained(name)
    found = model.compare(x, "litert")
    assert [layer.name for layer in found.tensors] == list(model.tensors)[1:]
    assert {(layer.verdict, layer.total.largest) for layer in found.tensors} == {("agrees", 0)}
    assert (found.first_difference, found.unmatched, found.missing) == (None, [], [])


@pytest.mark.parametrize(
    "name", [KEYWORDS, *(pytest.param(name, marks=pytest.mark.large) for name in MODELS[1:])]
)
def test_they_equal_xnnpack_under_its_rounding(trained, name):
    model, x, _ = trained(name, rounding="xnnpack")
    assert model.compare(x, "xnnpack").first_difference is None


@pytest.mark.parametrize(
    "name", [KEYWORDS, *(pytest.param(name, marks=pytest.mark.large) for name in MODELS[1:])]
)
def test_a_flipped_bit_in_any_layer_is_traced_to_it(trained, rng, name):
    model, x, tensors = trained(name)
    for faulty in tensors:
        dump, index = with_flipped_bit(tensors, faulty, rng)
        found = model.compare(x, dump)
        [layer] = [layer for layer in found.tensors if layer.verdict != "agrees"]
        assert (found.first_difference, layer.total.differing, layer.total.first_index) == (faulty, 1, index)
        if faulty not in model.inputs:
            assert (found.arithmetic.index, found.arithmetic.ours) == (index, tensors[faulty][tuple(index)])
            assert found.arithmetic.explains_model == []
        if layer.operator in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            assert abs(np.clip(found.arithmetic.unrounded, -128, 127) - found.arithmetic.ours) < 0.6


def test_a_fault_that_spreads_is_its_own_in_one_layer_and_inherited_after(client, trained, test_data):
    model, x, tensors = trained(KEYWORDS)
    faulty = list(tensors)[3]
    rest = client.load_model(test_data / f"models/{KEYWORDS}.tflite", inputs=[faulty])
    found = model.compare(x, tensors | rest.dump(tensors[faulty] // 2))
    verdicts = [layer.verdict for layer in found.tensors]
    assert verdicts[:6] == ["agrees"] * 3 + ["differs", "inherited", "inherited"]
    assert verdicts.count("differs") == 1


def test_a_dump_under_another_rounding_is_recognised(trained):
    model, x, _ = trained(KEYWORDS)
    found = model.compare(x, "xnnpack").arithmetic
    assert found.explains_layer == ["onnx", "xnnpack"]
    assert "xnnpack" in found.explains_model
    fixed, floating = found.roundings["litert"], found.roundings["xnnpack"]
    assert (fixed.code, floating.code) == (found.ours, found.theirs)
    # The figures that it shows are enough to work out both codes by hand.
    zero_point = model.tensors[found.tensor].zero_point
    high = (found.accumulator * fixed.multiplier + 2**30) >> 31
    assert ((high + (1 << fixed.shift - 1)) >> fixed.shift) + zero_point == found.ours
    assert (
        np.rint(np.float32(found.accumulator) * np.float32(floating.multiplier)) + zero_point == found.theirs
    )

    other, x, tensors = trained(KEYWORDS, rounding="xnnpack")
    assert "litert" in other.compare(x, tensors).arithmetic.explains_model


def test_running_every_layer_alone_compiles_nothing(server, trained):
    model, x, tensors = trained(KEYWORDS)
    model.dump(x)
    before = scrape(server.url)["compiles_total"]
    found = model.compare(x, {name: array ^ 1 for name, array in tensors.items()})
    assert all(layer.own for layer in found.tensors[1:])
    # Explaining the first layer takes its raw accumulators, and the other way of rounding them.
    assert scrape(server.url)["compiles_total"] - before <= 2


@pytest.mark.parametrize("form", FORMS)
def test_a_quantised_onnx_block_agrees_and_its_flipped_bits_are_traced(client, rng, tmp_path, form):
    g, x = Graph(rng, (1, 8, 96, 96)), rng.standard_normal((1, 8, 96, 96), np.float32)
    first = g.Relu(g.conv(g.x))
    path = g.save(tmp_path / "block.onnx", g.GlobalAveragePool(g.Add(first, g.conv(first))))
    model = client.load_model(quantised(path, {"x": x}, form))
    assert model.compare(x, "onnxruntime").first_difference is None
    tensors, sums = model.dump(x), 0
    steps = steps_of(path.with_stem(form), outputs=list(tensors)[1:])  # Looking leaves the layers in 8 bits.
    assert sum(step["op"] == "conv2d" and "output_scale" in step["config"] for step in steps) == 2
    for name in (name for name, array in tensors.items() if array.itemsize == 1):
        found = model.compare(x, with_flipped_bit(tensors, name, rng)[0])
        assert found.first_difference == name
        sums += found.arithmetic.accumulator is not None
    assert sums == 2


def test_a_tie_is_no_difference_but_a_code_beside_it_is(client, rng, tmp_path):
    g = Graph(rng, (1, 4), dtype="int8")
    real = g.DequantizeLinear(g.x, 0.1)
    codes = g.QuantizeLinear(g.Add(real, real), 0.4, np.int8(0))
    last = g.QuantizeLinear(g.DequantizeLinear(codes, 0.4), 0.1, np.int8(0))
    model, x = client.load_model(g.save(tmp_path / "halves.onnx", last)), np.int8([[1, 2, 5, 8]])

    def compared(*theirs):
        return model.compare(x, {codes: np.int8([theirs]), last: np.int8([theirs]) * 4})

    assert [layer.verdict for layer in compared(1, 1, 3, 4).tensors] == ["tie", "agrees"]
    tied = compared(1, 1, 3, 4)
    assert (tied.first_difference, tied.arithmetic.index) == (None, [0, 0])
    assert tied.arithmetic.unrounded == pytest.approx(0.5)
    assert "the last tensor differs in 2 of 4 elements, by up to 4." in str(tied)
    assert str(tied).endswith("agrees but for ties: 2 compared.")
    for wrong in (2, 9):
        found = compared(1, wrong, 3, 4)
        assert (found.first_difference, found.arithmetic.index) == (codes, [0, 1])


def test_a_tie_is_not_blamed_on_a_difference_that_has_died_out(client, rng, tmp_path):
    g = Graph(rng, (1, 4), dtype="int8")
    doubled = g.QuantizeLinear(g.DequantizeLinear(g.x, 0.1), 0.05, np.int8(0))
    last = g.QuantizeLinear(g.DequantizeLinear(doubled, 0.05), 0.2, np.int8(0))
    model, x = client.load_model(g.save(tmp_path / "halves.onnx", last)), np.int8([[1, 2, 5, 8]])
    found = model.compare(x, {g.x: x + 1, doubled: x * 2, last: np.int8([[1, 1, 3, 4]])})
    assert [layer.verdict for layer in found.tensors] == ["differs", "agrees", "tie"]


def test_an_operator_of_microsofts_domain_has_ties_too(client, rng, tmp_path):
    g = Graph(rng, (1, 4), dtype="int8")
    zero = np.int8(0)
    sums = g.QLinearAdd(g.x, 0.1, zero, g.x, 0.1, zero, 0.4, zero, domain="com.microsoft")
    model, x = client.load_model(g.save(tmp_path / "add.onnx", sums)), np.int8([[1, 2, 5, 8]])
    assert [layer.verdict for layer in model.compare(x, {sums: np.int8([[1, 1, 3, 4]])}).tensors] == ["tie"]
    assert model.compare(x, {sums: np.int8([[1, 2, 3, 4]])}).first_difference == sums


def test_codes_are_recognised_in_the_types_that_people_save(trained):
    model, x, tensors = trained(KEYWORDS)
    name = list(tensors)[2]
    codes, spec = tensors[name], model.tensors[name]
    for reading, saved in {
        None: np.float32(codes),
        "real values": (np.float32(codes) - spec.zero_point) * spec.scale,
        "bytes of the other sign": codes.view(np.uint8),
        "codes shifted by 128": np.uint8(np.int32(codes) + 128),
    }.items():
        [layer] = model.compare(x, {name: saved}).tensors
        assert (layer.verdict, layer.read_as) == ("agrees", reading)
    for wild in ("nan", "-inf"):
        saved = np.float32(codes)
        saved.flat[5] = float(wild)
        found = model.compare(x, {name: saved})
        assert (found.tensors[0].total.differing, found.arithmetic.theirs) == (1, wild)


@pytest.mark.parametrize("dtype", ["int64", "float64", ">u2"])
def test_bytes_that_were_read_from_text_are_recognised(trained, dtype):
    model, x, tensors = trained(KEYWORDS)
    for reading, flip in {"bytes of the other sign": 0, "codes shifted by 128": 128}.items():
        saved = {name: (codes.view(np.uint8) ^ flip).astype(dtype) for name, codes in tensors.items()}
        found = model.compare(x, saved)
        assert (found.first_difference, found.tensors[1].read_as) == (None, reading)


def test_one_layer_that_is_off_by_128_is_a_difference(trained):
    model, x, tensors = trained(KEYWORDS)
    saved, faulty = {name: np.int32(codes) for name, codes in tensors.items()}, list(tensors)[2]
    saved[faulty] += 128
    assert model.compare(x, saved).first_difference == faulty


def test_the_other_sign_is_told_even_if_every_code_occurs_once(client, rng, tmp_path):
    g, x = Graph(rng, (1, 256), dtype="int8"), np.arange(-128, 128, dtype=np.int8)[None]
    codes = g.QuantizeLinear(g.DequantizeLinear(g.x, 0.5), 0.5, np.int8(0))
    model = client.load_model(g.save(tmp_path / "ramp.onnx", codes))
    [layer] = model.compare(x, {codes: x.view(np.uint8) ^ 128}).tensors
    assert (layer.verdict, layer.read_as) == ("agrees", "codes shifted by 128")


def test_a_layer_is_not_blamed_for_those_that_the_other_side_left_out(trained):
    model, x, tensors = trained(KEYWORDS)
    names = list(tensors)
    found = model.compare(x, {names[1]: tensors[names[1]], names[4]: tensors[names[4]] ^ 1})
    assert [layer.spans for layer in found.tensors] == [0, 2]
    assert "may be an earlier layer's" in str(found)


@pytest.mark.large
@pytest.mark.parametrize("form", FORMS)
def test_a_quantised_mobilenet_agrees_with_onnx_runtime(client, rng, tmp_path, form):
    pytest.importorskip("torch")
    from benchmarks.speed.torch_networks import export

    export("MobileNetV2", tmp_path / "mobilenet.onnx")
    x = rng.standard_normal((1, 3, 224, 224), np.float32)
    found = client.load_model(quantised(tmp_path / "mobilenet.onnx", {"image": x}, form)).compare(
        x, "onnxruntime"
    )
    assert (found.first_difference, found.missing) == (None, [])
    assert len(found.tensors) > 60
