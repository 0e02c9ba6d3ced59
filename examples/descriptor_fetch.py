"""Descriptor fetches on a waveform, after Eileen Yoon's account of the M1's Task Manager.

The driver gives only the first descriptor's size, as words minus one, and the number of
descriptors. Each header gives the next one's size, so a chain may mix 157 and 126 words.
This also leaves descriptor_fetch.fst for GTKWave or Surfer. It needs `pip install pywellen`.
"""

import sys
from pathlib import Path

import numpy as np
import pywellen
from matplotlib.figure import Figure

import openane
from openane.isa.layers import convolution_task, copy_task, one_task_program
from openane.isa.program import CONSTANTS_BAR, assemble
from openane.isa.views import view_of

SHAPE = (1, 4, 4, 8)
COUNTER = "manager.fetch.counter"
SHOWN = {
    "Words left": f"{COUNTER}.words_left",
    "Descriptors left": f"{COUNTER}.descriptors_left",
    "Read address": "m_axi_arvalid",
    "Read data": "m_axi_rvalid",
    "Write data": "m_axi_wvalid",
}
plot = Path(sys.argv[1] if len(sys.argv) > 1 else "descriptor_fetch.png")
trace = plot.with_suffix(".fst")

# A convolution has the long descriptor. A copy has no coefficients, so it has the short one.
single = one_task_program(convolution_task(SHAPE, 4), weights=np.eye(4, dtype=np.float16))
[convolution] = single.tasks
copy = copy_task(view_of(convolution, "result"), view_of(convolution, "source1"), SHAPE)
program = assemble(
    [convolution, copy, convolution],
    inputs=single.inputs,
    outputs=single.outputs,
    constants=single.read(single.bars[CONSTANTS_BAR], sum(convolution.kernel_size)),
)
with openane.Engine("rtl", "small", trace=trace) as engine:
    engine.run(program, np.ones(SHAPE))

waveform = pywellen.Waveform(str(trace))
signals = {each.full_name.split()[0]: each for each in waveform.all_vars()}
edges = [time for time, level in signals["openane.clk"].signal if level == 1][1:]


def sampled(name: str) -> np.ndarray:
    """A signal's value just before each rising clock edge."""
    signal = signals[f"openane.{name}"].signal
    return np.array([signal.value_at(time - 1) for time in edges])


values = {label: sampled(name) for label, name in SHOWN.items()}
counting = sampled(f"{COUNTER}.words__valid")
values["Words left"] *= counting  # between descriptors the register means nothing
fetches = counting & sampled(f"{COUNTER}.words__ready")
left = values["Descriptors left"][fetches == 1]
words = [np.count_nonzero(left == count) for count in range(left.max(), 0, -1)]
print(f"Words fetched for each task: {', '.join(map(str, words))}.")

start, end = fetches.argmax() - 20, np.flatnonzero(values["Write data"])[-1] + 20
figure = Figure(figsize=(9, 5.5), layout="constrained")
rows = figure.subplots(len(SHOWN), sharex=True, height_ratios=[4, 2, 1, 1, 1])
for axes, label in zip(rows, SHOWN, strict=True):
    axes.plot(values[label][start:end], drawstyle="steps-post", linewidth=1)
    axes.set_ylabel(label, rotation=0, horizontalalignment="right", verticalalignment="center")
rows[0].set(title="Three descriptors of two sizes", yticks=[0, *(count - 1 for count in words)])
rows[-1].set_xlabel("Cycle")
figure.savefig(plot)
