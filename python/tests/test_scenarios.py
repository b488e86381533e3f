"""Scenario files from Python, and the `tickgraph` command."""

import json
import subprocess
import sys
from enum import IntEnum

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT

import tickgraph as tg

SCALE = '''
params = { gain = 1.0, data = [1], dtype = "f32" }
matrix = { rounds = [1, 2] }
steps = [{ run = "main", ticks = "$rounds" }, { destroy = ["kept"] }]
sequences.main.ops = [{ dispatch = "scale" }]

[tensors]
x = { data = "$data" }
kept = { data = [[1, 2], [3, 4]], dtype = "$dtype" }
hidden = { shape = [1], memory = "scratch" }

[algorithms.scale]
bind = ["x"]
push = { gain = "$gain" }
glsl = """#version 450
layout(binding = 0) buffer X { float x[]; };
layout(push_constant) uniform Knobs { float gain; };
void main() { x[gl_WorkGroupID.x] *= gain; }"""
'''


def test_parameters_go_in_and_arrays_come_out(tmp_path):
    path = tmp_path / "scale.toml"
    path.write_text(SCALE)
    data = np.array([1, 2, 3], "f4")
    tensors = tg.run_scenario(
        path, {"gain": np.float64(1.5), "data": data, "dtype": "i16", "rounds": 3}, validation=True
    )
    assert sorted(tensors) == ["kept", "x"]
    assert_array_equal(tensors["x"], data * 1.5**3, strict=True)
    assert_array_equal(tensors["kept"], np.array([[1, 2], [3, 4]], "i2"), strict=True)
    assert tg.run_scenario(path, {"gain": 3}, case=1)["x"] == 9
    for arguments, message in [
        ({}, "the matrix has 2 cases"),
        ({"case": 2}, "`case` is 2"),
        ({"params": {"gian": 1}}, "gain"),
        ({"params": {"gain": 'a"b\n'}, "case": 0}, "scale.toml"),
    ]:
        with pytest.raises(tg.ScenarioError, match=message):
            tg.run_scenario(path, **arguments)


def test_a_subclass_of_int_is_a_number(tmp_path):
    path = tmp_path / "scale.toml"
    path.write_text(SCALE)
    assert tg.run_scenario(path, {"gain": IntEnum("Gain", "ONE TWO").TWO}, case=0)["x"] == 2


def test_a_saved_choice_gives_the_knobs(tmp_path):
    path, choice = tmp_path / "net.toml", tmp_path / "choice.json"
    path.write_text("""steps = [{ run = "main" }]
    tensors = { x.data = [[[[2049]]]], w.data = [[[[1]]]], out = {} }
    algorithms.first = { op = "conv2d", bind = ["x", "w", "out"] }
    sequences.main.ops = [{ dispatch = "first" }]""")
    points = [{"knobs": {"first": knob}} for knob in (11, 12)]
    choice.write_text(json.dumps({"version": 1, "chosen": 1, "points": points}))
    # Knob 12 computes in f16, which has no 2049.
    assert tg.run_scenario(path, tuned=choice)["out"] == 2048
    assert tg.run_scenario(path, tuned=choice, point=0)["out"] == 2049
    assert tg.run_scenario(path, {"first.knob": 11}, tuned=choice)["out"] == 2049
    with pytest.raises(tg.ScenarioError, match="there is no point 2"):
        tg.run_scenario(path, tuned=choice, point=2)
    with pytest.raises(tg.UsageError, match="no `tuned` file"):
        tg.run_scenario(path, point=0)


def test_the_logistic_regression_matches_numpy(capfd):
    features, labels = np.array([[0, 1, 1, 1, 1], [0, 0, 0, 1, 1]]), np.array([0, 0, 0, 1, 1])
    w, b = np.full(2, 0.001), 0.0
    for _ in range(100):
        share = (1 / (1 + np.exp(-(w @ features + b))) - labels) / 5
        w, b = w - 0.1 * features @ share, b - 0.1 * share.sum()
    tensors = tg.run_scenario(ROOT / "scenarios/logistic_regression.toml")
    assert_allclose([*tensors["w"], *tensors["b"]], [*w, b], atol=1e-4)
    assert "1.58" in capfd.readouterr().out
    with pytest.raises(tg.ScenarioError, match=r"logistic_regression.toml:\d+"):
        tg.run_scenario(ROOT / "scenarios/logistic_regression.toml", {"iterations": 3})


def test_structs_come_out_with_their_fields(tmp_path):
    path = tmp_path / "balls.toml"
    path.write_text('''
    steps = [{ run = "main" }]
    sequences.main.ops = [{ dispatch = "move" }]
    tensors.balls = { dtype = "struct", data = [{ mass = 2, speed = [1, 2, 3] }, { mass = 3, speed = [4, 5, 6] }] }
    [algorithms.move]
    bind = ["balls"]
    glsl = """#version 450
    struct Ball { float mass; vec3 speed; };
    layout(binding = 0) buffer Balls { Ball balls[]; };
    void main() { balls[gl_WorkGroupID.x].speed *= balls[gl_WorkGroupID.x].mass; }"""
    ''')
    assert_array_equal(tg.run_scenario(path)["balls"]["speed"], [[2, 4, 6], [12, 15, 18]])


def tickgraph(*arguments, cwd):
    command = [sys.executable, "-m", "tickgraph", *map(str, arguments)]
    return subprocess.run(command, check=False, capture_output=True, text=True, cwd=cwd, timeout=120)


def test_the_command_runs_with_its_workers_and_its_exit_statuses(tmp_path):
    (tmp_path / "scale.toml").write_text(SCALE)
    assert tickgraph("--version", cwd=tmp_path).stdout == f"tickgraph {tg.__version__}\n"
    listed = json.loads(tickgraph("devices", "--json", cwd=tmp_path).stdout)["devices"]
    assert [it["name"] for it in listed] == [it.name for it in tg.devices()]
    tested = tickgraph("test", "scale.toml", cwd=tmp_path)
    assert tested.returncode == 0 and "2 pass" in tested.stdout, tested
    swept = tickgraph("sweep", "scale.toml", "--set", "gain=3", "--scalar", "x", "--out", "swept", cwd=tmp_path)
    assert swept.returncode == 0, swept
    assert np.genfromtxt(tmp_path / "swept/results.csv", delimiter=",", names=True)["x"].tolist() == [3, 9]
    assert tickgraph("run", "missing.toml", cwd=tmp_path).returncode == 2
    assert (
        tickgraph("run", ROOT / "scenarios/logistic_regression.toml", "--set=iterations=1", cwd=tmp_path).returncode
        == 1
    )
