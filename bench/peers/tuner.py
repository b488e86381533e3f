"""Runs `tickgraph tune` and prints its gains, for the benchmarks that tune a network with f32 and with f16 tensors."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import onnx
from numpy.typing import NDArray

from tickgraph.onnx import write_scenario

TYPES: tuple[Literal["f32", "f16"], ...] = ("f32", "f16")
# One percentage point.
BUDGET = 0.01

Report = dict[str, Any]
Point = dict[str, Any]


def tune(
    model: onnx.ModelProto, images: NDArray[Any], labels: NDArray[Any], batch: int, folder: Path, options: list[str]
) -> dict[str, Report]:
    """The report for each type, of a model with one input and one output."""
    data, output = {model.graph.input[0].name: images}, model.graph.output[0].name
    reports: dict[str, Report] = {}
    for dtype in TYPES:
        scenario = write_scenario(model, folder / dtype, batch=batch, dtype=dtype, data=data, labels=labels)
        reports[dtype] = tune_scenario(scenario, output, options)
    return reports


def tune_scenario(scenario: Path, output: str, options: list[str]) -> Report:
    """The report for the tensors `output` and `labels`. It is saved beside the scenario, with the choice and the plot."""
    goal = ["--output", output, "--labels", "labels", "--budget", str(BUDGET), "--hold-out", "0.5"]
    files = ["--save", str(scenario.with_name("choice.json")), "--plot", str(scenario.with_name("front.svg"))]
    command = [sys.executable, "-m", "tickgraph", "tune", str(scenario), *goal, *files, "--json", *options]
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE)
    if done.returncode:
        # The tuner has said why.
        sys.exit(done.returncode)
    scenario.with_name("report.json").write_bytes(done.stdout)
    report: Report = json.loads(done.stdout)
    return report


def print_table(
    reports: dict[str, Report], rows: str, heading: str, judge: Callable[[Point], tuple[str, float]]
) -> None:
    """Prints the exact and the tuned network of each type. `judge` gives a point's cells under `heading`, and its loss."""
    exact = {dtype: report["front"][0] for dtype, report in reports.items()}
    print(f"{reports['f32']['device']}, {reports['f32']['data']['held_out_rows']} held-out {rows}")
    print(f"network            µs  over exact f32  over exact f16  {heading}  knobs")
    for dtype, report in reports.items():
        for name, point in [("exact", exact[dtype]), ("tuned", report["front"][report["chosen"]])]:
            gains = "".join(f"{exact[other]['tuned_us'] / point['tuned_us']:16.2f}" for other in ("f32", "f16"))
            cells, loss = judge(point)
            remark = "  (more than one point lost)" if loss > BUDGET else ""
            print(
                f"{name} {dtype}{point['tuned_us']:12.1f}{gains}{cells}  {','.join(map(str, point['knobs']))}{remark}"
            )
