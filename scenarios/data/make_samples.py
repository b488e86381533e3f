"""Writes samples.csv beside this file, and prints the model and the loss that training.toml expects."""

import math
import pathlib
import random


def sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-z))


draw = random.Random(1).random
rows = []
for _ in range(10_000):
    x1, x2 = round(4 * draw() - 2, 2), round(4 * draw() - 2, 2)
    rows.append((x1, x2, int(draw() < sigmoid(1.5 * x1 - 2 * x2 + 0.5))))
lines = ["x1,x2,label"] + [f"{x1},{x2},{label}" for x1, x2, label in rows]
pathlib.Path(__file__).with_name("samples.csv").write_text("\n".join(lines) + "\n")

model = [0.0, 0.0, 0.0]
for _ in range(200):
    gradient, loss = [0.0, 0.0, 0.0], 0.0
    for x1, x2, label in rows:
        guess = sigmoid(model[0] * x1 + model[1] * x2 + model[2])
        gradient = [total + (guess - label) * x for total, x in zip(gradient, (x1, x2, 1), strict=True)]
        loss -= math.log(guess if label else 1 - guess)
    model = [weight - total / len(rows) for weight, total in zip(model, gradient, strict=True)]
print([round(weight, 6) for weight in model], [round(loss / len(rows), 6)])
