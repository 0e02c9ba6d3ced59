"""The registers that hold the running task's fields, while the next task is being decoded."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from openane.hdl.control.stream_store import STORED_FIELDS, first_index
from openane.hdl.control.task_wires import TaskWires, fixed_fields
from openane.hdl.lib.signals import named, without_reset
from openane.isa import rules
from openane.isa.config import Config


def take_fields(m: Module, config: Config, tasks: Any, offered: Any, takes: Any) -> None:
    """Load `tasks` from `offered` when the sequencer `takes` it.

    With chains, each unit has registers of its own. Otherwise one set serves both.
    """
    fixed = fixed_fields(config)
    kept_bits, in_ram = (rules.COMPACT_BITS, STORED_FIELDS) if config.compact else ({}, ())

    def wires(task: Any) -> list[tuple[str, Value]]:
        return [(path[0], Value.cast(wire)) for path, _, wire in TaskWires.flatten(task)]

    def load(label: str, task: Any, condition: Any) -> None:
        pairs = zip(wires(task), wires(offered), strict=True)
        with m.If(named(m, label, takes & condition)):
            m.d.sync += [
                without_reset(register).eq(wire[: kept_bits.get(name)])
                for (name, register), (_, wire) in pairs
                if name not in (*fixed, *in_ram)
            ]
        m.d.comb += [wire.eq(fixed[name]) for name, wire in wires(task) if name in fixed]

    neural, planar = tasks.neural, tasks.planar
    if config.chains:
        load("takes_neural", neural, rules.neural(offered))
        load("takes_planar", planar, rules.planar(offered))
    else:
        load("takes_task", neural, 1)
        m.d.comb += [a.eq(b) for (_, a), (_, b) in zip(wires(planar), wires(neural), strict=True)]


def take_streams(
    m: Module, cores: int, task: Any, kernel_base: Any, streams: Any, phase: Any
) -> Value:
    """In a compact engine, give the first cores' fields the streams of this round.

    It reads the `StreamStore` while the phase is being prepared. Returns when the last is read.
    """
    found = streams.value
    step = Signal(range(2 * cores + 1))
    is_last = named(m, "has_streams", step == 2 * cores)
    m.d.sync += step.eq(Mux(phase.preparing & ~is_last, step + 1, 0))
    first = Mux(step[0], first_index("kernel_size"), first_index("kernel_offset"))
    m.d.comb += streams.index.eq(first + phase.round * cores + step[1:])
    address = named(m, "stream_address", kernel_base + found)
    for core in range(cores):
        with m.If(step == 2 * core + 1):
            m.d.sync += without_reset(task.kernel_offset[core]).eq(address)
        with m.If(step == 2 * core + 2):
            size = found[: rules.COMPACT_BITS["kernel_size"]]
            m.d.sync += without_reset(task.kernel_size[core]).eq(size)
    return is_last
