"""The manual's examples, the example programs, and the stubs."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, run_python

import tickgraph as tg

MANUAL = (ROOT / "docs/python.md").read_text()
EXAMPLES = ROOT / "python/examples"


def test_the_manuals_examples_run(pytester):
    blocks = re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', MANUAL, re.MULTILINE | re.DOTALL)
    for _, title, text in blocks:
        if title:
            (pytester.path / title).write_text(text)
    programs = [text for language, title, text in blocks if language == "python" and not title]
    assert len(programs) >= 8
    done = run_python("\n".join(programs))
    assert (done.returncode, done.stderr) == (0, "")
    pytester.runpytest_inprocess().assert_outcomes(passed=2)


def test_the_manual_has_every_public_function_and_exception():
    named = [name for name in tg.__all__ if name.islower() or name.endswith("Error")]
    named += [
        name for kind in (tg.Manager, tg.Tensor, tg.Sequence, tg.Algorithm) for name in dir(kind) if name[0] != "_"
    ]
    assert [name for name in named if not re.search(rf"[.`]{name}\b", MANUAL)] == []


def test_the_logistic_regression_agrees_with_numpy(capsys):
    runpy.run_path(str(EXAMPLES / "logistic_regression.py"), run_name="__main__")
    assert "bias -0.794" in capsys.readouterr().out


def test_the_waves_match_numpy_and_are_plotted(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    plt = pytest.importorskip("matplotlib.pyplot")
    waves = runpy.run_path(str(EXAMPLES / "waves.py"))
    now, walls = waves["scene"]()
    before = now = now.astype("f8")
    for _ in range(waves["TICKS_PER_PICTURE"]):
        around = np.pad(now, 1, "edge")
        curvature = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:] - 4 * now
        before, now = now, np.where(walls, 0, 2 * now - before + waves["COURANT"] * curvature)
    np.testing.assert_allclose(waves["simulate"](gpu, 1)[0], now, atol=1e-4)
    monkeypatch.setattr(sys, "argv", ["waves.py", str(tmp_path / "waves.png")])
    waves["main"]()
    picture = plt.imread(tmp_path / "waves.png")
    # Crests are red and troughs are blue.
    assert np.ptp(picture[..., 0] - picture[..., 2]) > 0.5


def test_the_stubs_match_the_native_module(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy.stubtest", "tickgraph._native"]
    done = subprocess.run(command, check=False, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout.strip()) == (0, "Success: no issues found in 1 module")
