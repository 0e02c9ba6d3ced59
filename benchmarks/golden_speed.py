"""Speed and memory of the golden model: `python -m benchmarks.golden_speed`.

The target is 100 million MACs a second on a large convolution, in memory proportional to its
tensors, and a quarter of the slowest one's speed on the last two layers. Time is the processor time
of one `Engine.run`, the best of three. Memory is the peak that tracemalloc sees in a further run.
"""

import sys
import time
import tracemalloc

import numpy as np

import openane
from openane.cli.console import print_table
from openane.isa.layers import convolution_task, one_task_program

TARGET = 100e6
# Channels, plane size, kernel size, and the inputs' spread. The last layer saturates.
LAYERS = {
    "3x3, 256 channels, 28x28": (256, 28, 3, 1),
    "3x3, 256 channels, 89x89": (256, 89, 3, 1),
    "3x3, 64 channels, 256x256": (64, 256, 3, 1),
    "1x1, 512 channels, 32x32": (512, 32, 1, 1),
    "linear, 4096 to 4096": (4096, 1, 1, 1),
    "3x3, 64 channels, 28x28, saturating": (64, 28, 3, 12000),
}
LARGE = list(LAYERS)[:4]


def measure(channels: int, size: int, kernel: int, spread: float) -> tuple[int, float, int, int]:
    """MACs, seconds, bytes of tensors and peak bytes."""
    rng = np.random.default_rng(0)
    x = (spread * rng.standard_normal((1, channels, size, size))).astype(np.float16)
    w = rng.normal(0, 1 / kernel / channels**0.5, channels**2 * kernel**2).astype(np.float16)
    task = convolution_task((1, channels, size, size), channels, kernel, kernel // 2)
    program = one_task_program(task, weights=w)

    def run() -> float:
        start = time.process_time()
        with openane.Engine("golden", warns=False) as engine:
            engine.run(program, x)
        return time.process_time() - start

    seconds = min(run() for _ in range(3))
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return task.macs, seconds, 2 * x.nbytes + w.nbytes, peak


def main() -> int:
    results = {name: measure(*layer) for name, layer in LAYERS.items()}
    speeds = {name: macs / seconds for name, (macs, seconds, _, _) in results.items()}
    rows = [
        [name, round(macs / 1e6), round(speeds[name] / 1e6), f"{size / 2**20:.1f}", peak >> 20]
        for name, (macs, _, size, peak) in results.items()
    ]
    headings = [">Million MACs", ">Million MACs a second", ">Tensors, MiB", ">Peak, MiB"]
    print_table(["Layer", *headings], rows)
    usual = min(speeds[name] for name in LARGE)
    return int(usual < TARGET or min(speeds.values()) < usual / 4)


if __name__ == "__main__":
    sys.exit(main())
