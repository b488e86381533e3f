"""Writes cg_row.csv beside this file, and prints the squared residual that cg.toml expects, in 64-bit floats."""

import math
import pathlib

N, ROUNDS = 64, 50
CELLS = [(row, column) for row in range(N) for column in range(N)]

Grid = dict[tuple[int, int], float]


def laplacian(grid: Grid) -> Grid:
    around = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    return {(y, x): 4 * grid[y, x] - sum(grid.get((y + dy, x + dx), 0) for dy, dx in around) for y, x in CELLS}


def dot(a: Grid, b: Grid) -> float:
    return math.fsum(a[cell] * b[cell] for cell in CELLS)


def plus(a: Grid, factor: float, b: Grid) -> Grid:
    return {cell: a[cell] + factor * b[cell] for cell in CELLS}


ones = dict.fromkeys(CELLS, 1.0)
solution, residual, direction = dict.fromkeys(CELLS, 0.0), ones, ones
for _ in range(ROUNDS):
    before = dot(residual, residual)
    solution = plus(solution, before / dot(direction, laplacian(direction)), direction)
    # From its definition, where the scenario updates it.
    residual = plus(ones, -1, laplacian(solution))
    direction = plus(residual, dot(residual, residual) / before, direction)

lines = ["x"] + [f"{solution[N // 2, column]:.4f}" for column in range(N)]
pathlib.Path(__file__).with_name("cg_row.csv").write_text("\n".join(lines) + "\n")
print(round(dot(residual, residual), 4))
