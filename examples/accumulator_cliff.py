"""The accumulator's cliff at 2^15, after Eileen Yoon's experiment on the M1, on our RTL.

One lane adds 256 copies of a value. fp16 reaches 65,504, yet the sum turns infinite at 32,768,
because the accumulator is Q16.16 fixed point. -32,768 still fits.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import openane
from openane.isa.layers import convolution_task, one_task_program

TERMS = 256
values = np.union1d(np.arange(-192, 193, 4), [-128.125, 127.9375])
exact = TERMS * values

task = convolution_task((1, TERMS, 1, len(values)), cout=1)
program = one_task_program(task, weights=np.ones(TERMS, np.float16))
with openane.Engine("rtl", "small") as engine:
    result = engine.run(program, np.tile(values, (TERMS, 1)))
sums = result.outputs["y"].ravel().astype(float)
finite = np.isfinite(sums)
print(f"Finite from {sums[finite].min():,.0f} to {sums[finite].max():,.0f}.")
print(f"{result.counters[0].saturated} of {len(sums)} accumulators saturated.")

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.plot(exact, exact, color="0.8", label="exact")
axes.plot(exact[finite], sums[finite], ".", label="RTL")
axes.plot(exact[~finite], np.sign(sums[~finite]) * 2**16, "x", label="RTL: infinite")
axes.set(xlabel="Exact sum", ylabel="Result", title="The accumulator's cliff")
axes.set(xticks=2**14 * np.arange(-3, 4), yticks=2**15 * np.arange(-2, 3))
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "accumulator_cliff.png")
