"""Plain, bias, ReLU and tanh convolutions side by side, after Eileen Yoon's comparison.

She compared files from Apple's compiler. These four are ours, in the same decoded encoding, and are
for this engine only. They stay in a folder, for `openane disassemble` and your own edits.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import openane
from openane.isa.layers import convolution_task, one_task_program
from openane.isa.tables import ODD, make_record
from openane.isa.task import Nonlinear

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "convolutions")
folder.mkdir(parents=True, exist_ok=True)
tanh = make_record(np.tanh(np.arange(33) / 8), mode=ODD, resolution=3, limits=(0, 4), beyond=(0, 1))
variants = {
    "plain": ({}, {}),
    "bias": ({"bias_mode": 1}, {"biases": np.float16([1])}),
    "relu": ({"nonlinear": Nonlinear.RELU}, {}),
    "tanh": ({"nonlinear": Nonlinear.TABLE}, {"table": tanh}),
}

x, weights = np.array([-1, -0.25, 0.25, 1]), np.full((1, 1, 1, 1), 2, np.float16)
print(f"A 1x1 convolution with a weight of 2, of {x.tolist()}:")
with openane.Engine("golden") as engine:
    for name, (fields, coefficients) in variants.items():
        task = convolution_task((1, 1, 1, len(x)), cout=1, **fields)
        one_task_program(task, weights=weights, **coefficients).save(folder / f"{name}.hwx")
        y = engine.run(openane.load(folder / f"{name}.hwx"), x).outputs["y"]
        print(f"  {name} gives {', '.join(f'{each:.3g}' for each in y.ravel())}")

for name in list(variants)[1:]:
    files = [str(folder / "plain.hwx"), str(folder / f"{name}.hwx")]
    print("\n$ openane diff", *files, flush=True)
    subprocess.run([sys.executable, "-m", "openane", "diff", *files], check=False)
