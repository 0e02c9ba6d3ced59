"""The impulse table's triangle, after Eileen Yoon's experiment on the M1, on our RTL.

All of a table's 33 samples are 0 but the one at x = 1. A triangle comes out, not a step, so the
engine interpolates linearly between samples.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import openane
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.tables import ODD, make_record
from openane.isa.task import Nonlinear

knots = np.arange(33) / 8
record = make_record(knots == 1, mode=ODD, resolution=3)  # the mode and spacing of Apple's tanh
x = np.arange(0.7, 1.3, 1 / 128).astype(np.float16)

task = elementwise_task((1, 1, 1, len(x)), nonlinear=Nonlinear.TABLE)
with openane.Engine("rtl", "small") as engine:
    y = engine.run(one_task_program(task, table=record), x).outputs["y"].ravel()
triangle = np.maximum(0, 1 - 8 * np.abs(x.astype(float) - 1))
print(f"Largest distance from a triangle: {np.abs(y - triangle).max():g}.")

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.plot(x, y, ".", label="RTL")
axes.plot(knots[6:11], knots[6:11] == 1, "o", fillstyle="none", markersize=12, label="samples")
axes.set(xlabel="Input", ylabel="Output", title="One impulse in the lookup table")
axes.set_xticks(knots[6:11])
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "impulse_table.png")
