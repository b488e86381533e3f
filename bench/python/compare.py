"""Times a roundtrip of 1 KiB and a tick from Python, beside Rust, slangpy and wgpu-py.

    cargo build --release --package tickgraph-bench --bin python_peer
    pip install "$(scripts/build-wheel)" slangpy wgpu
    python bench/python/compare.py target/release/python_peer

Each contestant has a process of its own, so one that fails or hangs loses only its own rows. Rust and Python take turns,
so that a drift of the GPU's clock reaches both. The exit status is 1 if any contestant failed.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).parent


def run(name: str, command: list[str], timeout: float) -> tuple[list[str], bool]:
    """The lines that a contestant printed, and whether it ended well."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            output, _ = process.communicate()
    if process.returncode != 0:
        print(f"{name} failed or timed out, with status {process.returncode}", file=sys.stderr)
    return output.splitlines(), process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rust", help="the path of the python_peer binary")
    parser.add_argument("--turns", type=int, default=3, help="how often Rust and Python each run")
    parser.add_argument("--timeout", type=float, default=30, help="the seconds that one process may take")
    arguments = parser.parse_args()

    def script(name: str) -> list[str]:
        return [sys.executable, "-u", str(HERE / f"with_{name}.py")]

    contestants = [("Rust", [arguments.rust]), ("Python", script("tickgraph"))] * arguments.turns
    contestants += [("slangpy", script("slangpy")), ("wgpu-py", script("wgpu"))]
    times: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    devices: dict[str, str] = {}
    all_ended_well = True
    for name, command in contestants:
        lines, ended_well = run(name, command, arguments.timeout)
        all_ended_well &= ended_well
        for line in lines:
            if line.startswith("{"):
                row = json.loads(line)
                times[row["case"], name, row["way"]] += row["microseconds"]
            else:
                devices[name] = line

    for name, device in devices.items():
        print(f"{name} ran on {device}")
    rust = {case: statistics.median(batches) for (case, name, _), batches in times.items() if name == "Rust"}
    print("\n| Case | From | Way | Median, µs | Quartiles | Times Rust's |\n|---|---|---|---|---|---|")
    for (case, name, way), batches in sorted(times.items(), key=lambda row: row[0][0]):
        low, median, high = statistics.quantiles(batches)
        ratio = f"{median / rust[case]:.2f}" if case in rust else ""
        print(f"| {case} | {name} | {way} | {median:.2f} | {low:.2f} to {high:.2f} | {ratio} |")
    return 0 if all_ended_well else 1


if __name__ == "__main__":
    sys.exit(main())
