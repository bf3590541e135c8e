"""convpool compare and convpool run --dump, on files as users make them."""

import json
import re
import shlex
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

from convpool import StatusError
from convpool._comparing import write_dump
from convpool_server.cli import app
from convpool_server.settings import Settings
from support.markdown import ROOT, blocks
from support.onnx_graphs import Graph, steps_of

HOSTILE = '</title><script>alert("x")</script>\x1b[2J[bold]'
NAMES = ["x", "file", HOSTILE, "sums/last"]


def convpool(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def tensors(rng, tmp_path, monkeypatch):
    """Writes model.onnx and x.npy, and gives what each tensor should be."""
    monkeypatch.chdir(tmp_path)
    g, x = Graph(rng, ("batch", 3, "height", "width")), rng.uniform(-1, 1, (1, 3, 4, 4)).astype(np.float32)
    scaled = g.Mul(g.x, 300.0)
    model = onnx.load(g.save(tmp_path / "model.onnx", g.Add(g.Mul(scaled, scaled), g.x)))
    renamed = {node.output[0]: name for node, name in zip(model.graph.node, NAMES[1:], strict=True)}
    for node in model.graph.node:
        node.input[:], node.output[:] = (
            [renamed.get(name, name) for name in names] for names in (node.input, node.output)
        )
    model.graph.output[0].name = NAMES[-1]
    onnx.save(model, "model.onnx")
    x[0, 0, 0, 0] = 1
    np.save("x.npy", x)
    return dict(zip(NAMES, (x, x * 300, (x * 300) ** 2, (x * 300) ** 2 + x), strict=True))


def compared(*flags, dump=None):
    if dump is not None:
        write_dump("theirs.npz", dump)
        flags = ("--against", "theirs.npz", *flags)
    done = convpool("compare", "model.onnx", "x.npy", "--json", *flags)
    found = json.loads(done.stdout, parse_constant=pytest.fail)
    assert done.exit_code == (found["first_difference"] is not None)
    return found | {"verdicts": [layer["verdict"] for layer in found["tensors"]]}


def test_a_dump_has_every_tensor_and_compares_clean(tensors):
    assert convpool("run", "model.onnx", "x.npy", "--dump", "ours.npz").exit_code == 0
    dump = np.load("ours.npz")
    assert list(dump) == NAMES
    for name in NAMES:
        np.testing.assert_allclose(dump[name], tensors[name], 1e-6, strict=True)
    assert compared("--against", "ours.npz")["verdicts"] == ["agrees"] * 4
    assert compared()["against"] == "onnxruntime"


def test_a_picture_is_dumped_as_the_model_takes_it(tensors):
    Image.new("RGB", (8, 6), (51, 255, 0)).save("green.png")
    convpool("run", "model.onnx", "green.png", "--pixels", "signed", "--dump", "ours.npz")
    np.testing.assert_allclose(np.load("ours.npz")["x"][0, :, 0, 0], [-0.6, 1, -1], 1e-6)
    assert convpool("compare", "model.onnx", "green.png", "--against", "onnxruntime").exit_code == 0


def test_a_partial_dump_and_its_stray_names(tensors):
    found = compared(dump={NAMES[3]: tensors[NAMES[3]] * 2, "typo": np.zeros(1), "constant_0": np.zeros(1)})
    assert found["first_difference"] == NAMES[3]
    assert (found["unmatched"], found["missing"], found["skipped"]) == (["typo"], NAMES[1:3], ["constant_0"])


def test_a_misspelt_name_is_shown_its_nearest_and_python_objects_do_no_harm(tensors):
    np.savez("theirs.npz", **{NAMES[3]: tensors[NAMES[3]], "file:0": tensors["file"], "notes": {"chip": 2}})
    done = convpool("compare", "model.onnx", "x.npy", "--against", "theirs.npz")
    assert "  file:0 (nearest: file)\n  notes\n" in done.stdout
    assert done.stdout.endswith("Every tensor that was given agrees: 1 compared.\n")


def test_a_model_that_is_too_long_to_show_at_once_is_run_in_parts(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g, x = Graph(rng, (1, 3, 4, 4)), rng.standard_normal((1, 3, 4, 4), np.float32)
    last = g.x
    for _ in range(4):  # Each result that is shown takes a step back to the file's layout.
        last = g.MaxPool(last, kernel_shape=[1, 1])
    needed = len(steps_of(g.save(tmp_path / "model.onnx", last)))
    monkeypatch.setenv("CONVPOOL_MAX_PIPELINE_STEPS", str(needed))
    np.save("x.npy", x)
    assert compared()["verdicts"] == ["agrees"] * 4


def test_tolerances_can_be_set(tensors):
    dump = {"file": tensors["file"] + 1}
    assert compared(dump=dump)["verdicts"] == ["differs"]
    assert compared("--atol", 1.1, dump=dump)["verdicts"] == ["agrees"]
    assert compared("--rtol", 0.01, dump=dump)["verdicts"] == ["agrees"]


@pytest.mark.parametrize("stored", [(1, 4, 4, 3), (1, 3, 4, 4), (4, 4, 3), (48,)])
def test_a_transposed_layout_is_told_from_a_fault(tensors, stored):
    dump = {name: array.transpose(0, 2, 3, 1).reshape(stored) for name, array in tensors.items()}
    found = compared(dump=dump)
    assert (found["verdicts"], found["tensors"][1]["transposed"]) == (["transposed"] * 4, [0, 2, 3, 1])
    assert (
        "only a transposed layout"
        in convpool("compare", "model.onnx", "x.npy", "--against", "theirs.npz").stdout
    )
    dump[NAMES[3]].flat[5] = np.nan
    assert compared(dump=dump)["first_difference"] == NAMES[3]


@pytest.mark.parametrize("stored", [(1, 4, 4, 3), (48,)])
@pytest.mark.parametrize("order", [[0, 2, 3, 1], [0, 3, 2, 1]])
def test_a_layout_is_known_after_a_fault_that_changes_every_element(tensors, stored, order):
    scaled = tensors["file"] * 1.1
    faulty = dict(zip(NAMES[1:], (scaled, scaled**2, scaled**2 + tensors["x"]), strict=True))
    found = compared(dump={name: array.transpose(order).reshape(stored) for name, array in faulty.items()})
    assert found["verdicts"] == ["differs", "inherited", "inherited"]
    assert [layer["transposed"] for layer in found["tensors"]] == [order] * 3


def test_an_inverted_mask_is_not_taken_for_a_transposed_one(client, rng, tmp_path):
    g, x = Graph(rng, (2, 4, 6, 6)), rng.standard_normal((2, 4, 6, 6), np.float32)
    mask = g.Greater(g.x, 0.0)
    [layer] = client.load_model(g.save(tmp_path / "mask.onnx", mask)).compare(x, {mask: x <= 0}).tensors
    assert (layer.transposed, layer.total.differing) == (None, x.size)


def test_other_shapes_and_types(tensors):
    assert compared(dump={"file": np.float64(tensors["file"]).ravel()})["verdicts"] == ["agrees"]
    assert compared(dump={"file": tensors["file"].reshape(3, 16)})["verdicts"] == ["agrees"]
    assert compared(dump={"file": tensors["file"].reshape(3, 16).T})["verdicts"] == ["transposed"]
    assert compared(dump={"file": tensors["file"][..., 1:]})["verdicts"] == ["differs"]


def test_half_precision_shows_where_it_overflows(tensors):
    found = compared("--dtype", "float16")
    assert (found["against"], found["first_difference"]) == ("float32", HOSTILE)
    assert found["tensors"][2]["total"]["overflows"] == (tensors[HOSTILE] > 65520).sum()


def test_two_devices(tensors):
    device = Settings().device
    assert compared("--device", device, "--device", device)["verdicts"] == ["agrees"] * 4


def test_names_are_only_text_in_the_terminal_and_the_report(tensors):
    write_dump("theirs.npz", tensors | {HOSTILE: tensors[HOSTILE] * 2, "<img src=x>": np.zeros(1)})
    done = convpool("compare", "model.onnx", "x.npy", "--against", "theirs.npz", "--html", "report.html")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    assert f"First difference: {shown}\n" in done.stdout
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), words.append
    with open("report.html", encoding="utf-8") as report:
        parser.feed(report.read())
    kinds = [kind for kind, _ in tags]
    assert (kinds.count("circle"), "script" in kinds, "img" in kinds, shown in words) == (
        5,
        False,
        False,
        True,
    )
    assert all(
        value[0] == "#" for _, attributes in tags for key, value in attributes if key in ("src", "href")
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--against", "absent.npz"], "cannot be read as a .npz file"),
        (["--against", "x.npy"], "cannot be read as a .npz file"),
        (["--against", "theirs.npz"], "no name in theirs.npz"),
        (["--against", "tflite"], "expected litert, xnnpack, onnxruntime or a .npz file"),
        (["--against", "litert"], "compare it against onnxruntime"),
        (["--against", "onnxruntime", "--device", "cpu", "--device", "cpu"], "two sides"),
        (["--max-picture-pixels", "abc"], "--max-picture-pixels: "),
        (["--atol", "nan"], "atol must be a finite number"),
    ],
)
def test_what_cannot_be_compared_exits_with_2(tensors, flags, message):
    np.savez("theirs.npz", tensors["x"])
    done = convpool("compare", "model.onnx", "x.npy", *flags)
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_both_clients_compare_and_dump(sdk, tensors):
    model = sdk.load_model("model.onnx")
    assert list(model.dump(tensors["x"])) == NAMES
    assert model.compare({"x": tensors["x"]}, tensors | {"file": -tensors["file"]}).first_difference == "file"
    with pytest.raises(StatusError, match="expected numbers"):
        model.compare(tensors["x"], {"file": np.array(["a"])})


def test_the_walk_through(test_data, server, tmp_path, monkeypatch, capsys):
    """Each block is followed by what it prints, in which `...` stands for anything."""
    monkeypatch.chdir(tmp_path)
    for file in ("models/pretrainedResnet_quant.tflite", "coffee.png"):
        (tmp_path / file.rpartition("/")[2]).symlink_to(test_data / file)
    found = blocks(ROOT / "docs/comparing.md")
    for example, shown in zip(found[::2], found[1::2], strict=True):
        if example.language == "python":
            exec(example.text.replace("http://127.0.0.1:8000", server.url), {})
            printed = capsys.readouterr().out
        else:
            printed = "".join(convpool(*shlex.split(line)[1:]).stdout for line in example.text.splitlines())
        parts = map(re.escape, "".join(shown.text.split()).split("..."))
        assert re.fullmatch(".*".join(parts), "".join(printed.split())), printed
