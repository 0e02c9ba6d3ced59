"""A model of the cycles that our RTL takes, with the simulated memory's timing.

It follows the RTL's own division of the work (docs/architecture.md). Its constants are the lengths
of the RTL's pipelines; benchmarks/cycle_model.py measures its error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from openane.isa.chains import steps_of
from openane.isa.config import Config
from openane.isa.program import Program
from openane.isa.task import Place, Task
from openane.timing.cores import core_phases, elements_read
from openane.timing.lookups import lookup_phase
from openane.timing.planar import keeping_phase, planar_delay, planar_phase
from openane.timing.tiles import Setting
from openane.timing.traffic import Phase, memory_bandwidth, round_trip, sustained_rate

_DECODING = 9  # cycles from a descriptor's last word until its task is on offer
_SECOND_OF_CHAIN = 4  # cycles that the counters give to the second task of a chain
_USUAL_WORDS = 126  # in a descriptor without coefficient streams
_CLEARING = 64  # cycles in which a compact engine clears its store of streams' places
_AWAITING_THE_LOG = 6  # cycles that a compact engine waits for the log after each task


@dataclass(frozen=True)
class TaskEstimate:
    """`bound` is what takes longest: "compute", "memory", "input", "output" or "latency"."""

    cycles: int
    compute_cycles: int
    memory_bytes: int
    bound: str


def estimate_program(program: Program, config: Config) -> list[TaskEstimate]:
    """Each task's estimate, with the wait for its descriptor, fetched during the task before.

    As in the counters, the first task of a chain has the cycles of both.
    """
    estimates, hidden = [], 0
    for numbers in steps_of(program.tasks):
        tasks = [program.tasks[number] for number in numbers]
        alone = _estimate_step(tasks, config)
        delays = [_fetching(config, program.descriptors[number][1]) for number in numbers]
        wait = max(0, delays[0] - hidden) + sum(delays[1:])
        bound = "latency" if wait > alone.cycles else alone.bound
        following = program.descriptors[numbers[-1] + 1 : numbers[-1] + 2]
        if alone.memory_bytes:  # the next descriptor is ahead of this task on the bus
            words = sum(size for _, size, _ in following)
            wait += round(4 * words / memory_bandwidth(config))
        estimates.append(replace(alone, cycles=alone.cycles + wait, bound=bound))
        estimates += [TaskEstimate(_SECOND_OF_CHAIN, 0, 0, bound)] * (len(tasks) - 1)
        hidden = alone.cycles
    return estimates


def step_cycles(tasks: Sequence[Task], config: Config) -> int:
    """Of one task or a chained pair in a long program, whose descriptors must keep up with it."""
    alone = _estimate_step(tasks, config)
    fetch = _fetching(config, _USUAL_WORDS)
    return max(alone.cycles, fetch) + fetch * (len(tasks) - 1)


def _fetching(config: Config, words: int) -> int:
    """Cycles until a descriptor is on offer."""
    return max(round_trip(config), _CLEARING * config.compact) + _DECODING + words


def _estimate_step(tasks: Sequence[Task], config: Config) -> TaskEstimate:
    first, last = tasks[0], tasks[-1]
    return (
        estimate_chain(first, last, config) if first.feeds_chain else estimate_task(first, config)
    )


@lru_cache(maxsize=4096)
def estimate_task(task: Task, config: Config) -> TaskEstimate:
    """From the moment that the task's descriptor is there. Stream sizes are used if it has them."""
    if task.looks_up:
        return _summed([lookup_phase(task, config)], config)
    phases = core_phases(Setting(task, config)) if task.is_neural else [planar_phase(task, config)]
    return _summed([*_keeping(task, config), *phases], config)


@lru_cache(maxsize=1024)
def estimate_chain(first: Task, second: Task, config: Config) -> TaskEstimate:
    """The two units work side by side, and share memory and L2's read port."""
    neural, planar = (first, second) if first.is_neural else (second, first)
    setting, delay = Setting(neural, config, planar), planar_delay(planar, config)
    cores, lanes = Phase.total(core_phases(setting)), planar_phase(planar, config)
    if first.is_neural:  # the cores' model has the planar engine's tensors too
        delay += round_trip(config) * any(each.uses_bus for each in setting.other_sources)
        together = cores._replace(cycles=max(cores.cycles, lanes.compute) + delay)
    else:  # the planar engine computes again what the cores read again
        repeats = max(1, elements_read(setting) / _size(planar))
        parts = {
            "compute": max(cores.compute, lanes.compute * repeats),
            "memory": cores.memory + lanes.memory * repeats,
            "input": max(lanes.input * repeats, cores.input),
            "output": cores.output,
        }
        start = min(cores.latency, 2 * round_trip(config))
        longest = max(cores.cycles, max(parts.values()) + start)
        together = Phase(longest + lanes.latency, **parts)
    return _summed([*_keeping(first, config), *_keeping(second, config), together], config)


def _size(task: Task) -> int:
    return task.groups * task.cout * task.hout * task.wout


def _summed(phases: list[Phase], config: Config) -> TaskEstimate:
    total = Phase.total(phases)
    if config.compact:  # each phase first reads its streams' places
        waits = 2 * config.cores * len(phases) + _AWAITING_THE_LOG
        total = total._replace(cycles=total.cycles + waits)
    shares = total._asdict()
    shares["latency"] = shares.pop("cycles") / 2  # the bound if no part is busy half of the time
    bound = max(shares, key=shares.__getitem__)
    memory_bytes = round(total.memory * sustained_rate(config))
    return TaskEstimate(round(total.cycles), round(total.compute), memory_bytes, bound)


def _keeping(task: Task, config: Config) -> list[Phase]:
    return [keeping_phase(task, config)] if task.source1_place == Place.KEEP else []
