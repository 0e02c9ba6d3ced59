"""How busy the lanes are, in cycles from push to idle with the default memory timing.

python -m benchmarks.lane_use [WORD ...] [--tasks] [--check] [--without UNIT] [--estimate]
"""

import argparse
import math
import resource
import time
from dataclasses import astuple, replace

import openane
from openane.cli.console import note, print_table
from openane.isa.config import FEATURES, load_config
from openane.isa.descriptions import describe
from openane.isa.program import CONSTANTS_BAR
from openane.isa.registers import COUNTERS
from openane.runtime.check import check_run
from openane.runtime.inputs import random_inputs
from openane.timing.cycles import estimate_program
from openane.timing.traffic import memory_bandwidth
from testbenches.stimulus import workloads
from testbenches.stimulus.shared import SHARED
from testbenches.stimulus.workloads import Workload, apples_matmul, convolution

PRODUCTS = {apples_matmul(*size): time for size, time in workloads.M1_MICROSECONDS.items()}
WORKLOADS = [
    *workloads.LANE_USE_TARGETS,
    workloads.QUANTISED_RESNET50,
    *(convolution(3, 256, side) for side in (13, 14, 17, 28, 33, 56)),
    convolution(1, 512, 32),
    convolution(3, 512, 7),
    workloads.LINEAR,
    *([workloads.RESNET8, *PRODUCTS] if SHARED.is_dir() else []),
]
HEADINGS = ["Work", ">Cycles", ">Use", ">Target", ">Of memory limit", ">Over the M1"]
HEADINGS += [">Model's error", ">Seconds", ">MiB so far"]


def unavoidable_bytes(program: openane.Program) -> int:
    """The constants, the inputs and the outputs cross the bus once."""
    constants = program.bars[CONSTANTS_BAR]
    stored = len(program.buffers[constants.buffer].data) - constants.offset
    tensors = (*program.inputs, *program.outputs)
    return stored + sum(each.width * math.prod(each.shape) for each in tensors)


def simulate(program: openane.Program, config: openane.Config, options) -> tuple[int, float]:
    """The cycles, and the processor's seconds."""
    inputs = random_inputs(program, 0)
    with openane.Engine("rtl", config, warns=False) as engine:
        engine.load(program)  # builds the simulator, which is not what is timed
        start = time.process_time()
        result = engine.run(program, inputs)
        seconds = time.process_time() - start
    if options.check:
        with openane.Engine("golden", config, warns=False) as golden:
            check_run(result, golden.run(program, inputs))
    if options.tasks:
        pairs = zip(program.tasks, result.counters, strict=True)
        table = [[describe(task), *astuple(counters)[2:]] for task, counters in pairs]
        print_table(["Task", *(f">{name}" for name in COUNTERS[2:])], table)
    return result.cycles, seconds


def measure(workload: Workload, options) -> list[object]:
    config = replace(load_config(workload.config), **dict.fromkeys(options.without, False))
    program = replace(workload, config=config).compile()
    estimate = sum(each.cycles for each in estimate_program(program, config))
    cycles, seconds = (estimate, 0) if options.estimate else simulate(program, config, options)
    use = sum(task.macs for task in program.tasks) / (config.total_lanes * cycles)
    memory = unavoidable_bytes(program) / memory_bandwidth(config) / cycles
    target, on_m1 = workloads.LANE_USE_TARGETS.get(workload), PRODUCTS.get(workload)
    return [
        workload.name + f" at {config.name}" * (config.name != "m1"),
        *(cycles, f"{use:.1%}", f"{target:.0%}" if target else "", f"{memory:.1%}"),
        f"{cycles / workloads.M1_MEGAHERTZ / on_m1:.2f}" if on_m1 else "",
        *(("", "") if options.estimate else (f"{estimate / cycles - 1:+.1%}", f"{seconds:.0f}")),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("words", nargs="*", default=[""], metavar="WORD", help="only work with one in its name")
    add("--tasks", action="store_true", help="also show each task's counters")
    add("--check", action="store_true", help="also compare the outputs with the golden model's")
    units = ["chains", "gates", *FEATURES]
    add("--without", action="append", default=[], choices=units, help="leave a unit out")
    add("--estimate", action="store_true", help="ask the cycle model, and simulate nothing")
    options, rows = parser.parse_args(), []
    for workload in WORKLOADS:
        if any(word in workload.name for word in options.words):
            rows.append(measure(workload, options))
            note(", ".join(map(str, rows[-1][:3])))
    print_table(HEADINGS, rows)


if __name__ == "__main__":
    main()
