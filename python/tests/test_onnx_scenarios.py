"""The importer's command, and what `tickgraph` does with the scenarios that it writes."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import onnx_models as models
import pytest
from onnx_models import Builder, assert_close, random_inputs, reference
from support import ROOT

import tickgraph as tg
import tickgraph.onnx
from tickgraph.onnx import Network, write_scenario
from tickgraph.onnx.__main__ import main
from tickgraph.onnx._translation import CONSTANT_TYPES, RULES


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], check=False, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done


def test_a_written_scenario_is_checked_run_and_tuned_on_labelled_data(gpu, tmp_path):
    b = Builder()
    x = b.Relu(b.conv(b.input("N", 3, 6, 6), 3, 8, 3, name="/features/0/Conv"))
    model = b.model(b.Identity(b.linear(b.Flatten(x), 288, 5), outputs=["scores"]))
    images = random_inputs({"x": (7, 3, 6, 6)})["x"]
    [want] = reference(model, {"x": images})
    onnx.save(model, tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", images)
    labels = want.argmax(1)
    labels[0] = (labels[0] + 1) % 5
    np.save(tmp_path / "labels.npy", labels)
    options = "net.onnx --batch 4 --dtype f16 --out out --data x x.npy --labels labels.npy"
    assert python(tmp_path, "-m", "tickgraph.onnx", *options.split()).stdout == "out/model.toml\n"
    assert python(tmp_path, "-m", "tickgraph", "check", "out/model.toml").stderr == ""
    assert_close(tg.run_scenario(tmp_path / "out/model.toml")["scores"][:3], want[4:], "f16")

    options = "--output scores --labels labels --hold-out 0 --budget 1 --knobs 153 --runs 1 --json --save choice.json"
    report = json.loads(python(tmp_path, "-m", "tickgraph", "tune", "out/model.toml", *options.split()).stdout)
    assert report["data"] == {"batches": 2, "searched_rows": 7, "held_out_rows": 0}
    assert report["front"][0]["accuracy"] == pytest.approx(6 / 7)

    # Which knob the tuner chooses depends on its times, so this sets one.
    choice = json.loads((tmp_path / "choice.json").read_text())
    knobs = choice["points"][choice["chosen"]]["knobs"]
    assert list(knobs) == ["features_0_Conv"]
    knobs["features_0_Conv"] = 153
    (tmp_path / "choice.json").write_text(json.dumps(choice))
    options = "run out/model.toml --tuned choice.json --validate --print scores[0]"
    printed = python(tmp_path, "-m", "tickgraph", *options.split()).stdout
    tuned = Network(gpu, model, batch=4, dtype="f16", tuned=tmp_path / "choice.json")(images[[4, 5, 6, 0]])
    assert_close(tuned[0], np.array(json.loads(printed.split("\n", 1)[1])), "f16")
    assert np.abs(tuned[0] - want[4]).max() > 0.1


def test_inputs_and_outputs_keep_any_names(tmp_path):
    inputs = ["$x", "forward", 'a"b\\c\n\x7f ü.[0]', "${n} $$ $(1 + 2)"]
    outputs = ["$(1 + 2)", "glsl", "Relu_0_out", "Relu_0", "same as $another", "input:0"]
    b = Builder()
    for name in inputs:
        b.input(2, 3, name=name)
    b.Relu(inputs[0], outputs=outputs[:1])
    for name, source in zip(outputs[1:4], inputs[1:], strict=True):
        b.Add(source, outputs[0], outputs=[name])
    b.Identity(outputs[0], outputs=[outputs[4]])
    b.Identity(inputs[0], outputs=[outputs[5]])
    model, data = b.model(*outputs, inputs[1]), random_inputs(dict.fromkeys(inputs, (2, 3)))
    tensors = tg.run_scenario(write_scenario(model, tmp_path / "$dir", data=data))
    assert set(tensors) >= {*inputs, *outputs}
    for name, want in zip([*outputs, inputs[1]], reference(model, data), strict=True):
        assert_close(tensors[name], want)


def test_without_data_the_scenario_runs_one_random_batch(tmp_path):
    model = models.mobilenet_v1()
    tensors = tg.run_scenario(write_scenario(model, tmp_path, batch=2))
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    assert_close(tensors[model.graph.output[0].name], reference(model, {"x": tensors["x"]})[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.onnx", "cannot read `missing.onnx`"),
        ("x.npy", "`x.npy` is not an ONNX model"),
        ("empty.onnx", "`empty.onnx` has no graph with an output"),
        ("apart.onnx", "cannot read `apart.onnx`"),
        ("net.onnx --batch 0", "the batch is 0, but must be from 1 to 2147483647"),
        ("net.onnx --batch 2147483647", "must have from 1 to 2147483647 elements"),
        ("net.onnx --shape y=1", "`y`, which is no input of the model; it has `x`"),
        ("net.onnx --shape x=1,9,9", "has the shape [batch, 1, 12, 12], so its axes after the first cannot be"),
        ("net.onnx --data x net.onnx", "cannot read `net.onnx` as a .npy file"),
        ("net.onnx --data x broken.npy", "cannot read `broken.npy` as a .npy file"),
        ("net.onnx --data x x.npy --data x x.npy", "`--data` is given 2 times for `x`"),
        ("net.onnx --shape x=1 --shape x=2", "`--shape` is given 2 times for `x`"),
        ("net.onnx --data x x.npy --labels huge.npy", "the label of row 1 is 18446744073709551615, but must be from"),
        ("net.onnx --data x labels.npy", "has the shape [2], but needs rows of [1, 12, 12]"),
        ("net.onnx --data x x.npy --batch 2", "has 3 rows; without labels, that must be a multiple of the batch of 2"),
        ("net.onnx --data x x.npy --labels labels.npy", "of the shape [2], but must be 3 integers"),
        ("net.onnx --labels labels.npy", "labels are given, but no data"),
        ("net.onnx --out x.npy", "cannot write to `x.npy`"),
    ],
)
def test_the_command_explains_bad_input_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    onnx.save(models.lenet(), "net.onnx")
    onnx.save(models.lenet(), "apart.onnx", save_as_external_data=True, location="gone.data", size_threshold=0)
    (tmp_path / "gone.data").unlink()
    (tmp_path / "empty.onnx").touch()
    np.save("x.npy", np.zeros((3, 1, 12, 12)))
    np.save("labels.npy", [0, 1])
    np.save("huge.npy", np.array([0, 2**64 - 1, 0], "u8"))
    (tmp_path / "broken.npy").write_bytes((tmp_path / "x.npy").read_bytes().replace(b")", b" ", 1))
    assert main(["--out", "out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named_with_no_traceback(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnx'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    done = subprocess.run([sys.executable, "-Pm", "tickgraph.onnx"], check=False, capture_output=True, text=True)
    assert done.stderr == "error: tickgraph.onnx needs onnx; install tickgraph with its extra `onnx`\n"
    assert done.returncode == 2


def test_the_manual_has_every_node_and_option_and_its_example_runs(tmp_path, monkeypatch, capsys):
    manual = (ROOT / "docs/onnx.md").read_text()
    with pytest.raises(SystemExit):
        main(["--help"])
    options = set(re.findall(r"--\w+", capsys.readouterr().out)) - {"--help"}
    names = [*RULES, *CONSTANT_TYPES, *options, *tickgraph.onnx.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", manual)] == []
    monkeypatch.chdir(tmp_path)
    b = Builder()
    onnx.save(b.model(b.GlobalAveragePool(b.input("N", 3, 224, 224))), "model.onnx")
    [example] = re.findall(r"^```python\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    variables = {}
    exec(example, variables)  # noqa: S102
    assert_close(variables["scores"], variables["images"].mean((2, 3), "f8", keepdims=True))
