"""Walks all cores' coefficient streams in step, and fills KMem and the table records."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.bus.read_port import bus_reads
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.kernel.decompressor import Encoding
from openane.hdl.kernel.dma import KernelDma
from openane.hdl.kernel.expander import Expander, Item
from openane.hdl.kernel.memory import POINTER_BITS, WORD_VALUES, kernel_writes
from openane.hdl.kernel.sections import SectionWalk
from openane.hdl.kernel.serial_expander import SerialExpander
from openane.hdl.kernel.table_store import TableLookup, TableStore
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import paced
from openane.hdl.lib.signals import assign, named, registered, without_reset
from openane.hdl.neural.jobs import jobs
from openane.hdl.neural.plan import Plan
from openane.isa.config import Config
from openane.isa.registers import Cause
from openane.isa.table_record import RECORD_HALFWORDS, TABLE_HALFWORDS

_JOB_PARTS = (
    "lanes", "slots", "gap", "long_cores", "streaming", "weights", "short_weights", "starts_group",
    "rewinds",
)  # fmt: skip


class KernelLoader(Block):
    """After reset, read the tables and palettes, then each job's pass: scales, biases and weights.

    Each of the three starts a new word of KMem. Loading runs ahead of the lanes until the ring is
    full up to `keep`. A pass that does not fit in KMem is fetched again for each of its jobs. It
    takes eight values a cycle for each core, as fast as the expanders give them.

    Parameters
    ----------
    config
        Gives the cores, the size of KMem and the kind of expander.

    Members
    -------
    task, round, plan
        What is running.
    jobs
        Those whose pass must be loaded.
    memory
        Reads the streams.
    keep
        The oldest value in KMem that is still needed.
    writes
        To KMem.
    tables, tables_ready, tables_differ
        Each core's table record, whether they have all arrived, and whether they may differ. Only
        a build with `gates` compares them.
    table_lookup
        In a compact engine, in place of `tables`.
    busy
        Some job is not loaded yet.
    progress
        An item is taken in this cycle.
    cause
        A fault of any stream, or 0.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "task": In(TaskWires),
                "round": In(shapes.CORE),
                "plan": In(Plan),
                "jobs": In(jobs(*_JOB_PARTS)),
                "memory": Out(bus_reads(config.bus_bits)),
                "keep": In(POINTER_BITS),
                "writes": Out(kernel_writes(config.cores)),
                "tables": Out(16 * RECORD_HALFWORDS).array(config.cores),
                "tables_ready": Out(1),
                "tables_differ": Out(1),
                "table_lookup": In(TableLookup),
                "busy": Out(1),
                "progress": Out(1),
                "cause": Out(shapes.CAUSE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task = self.task
        cores = self.config.cores
        walk = SectionWalk(m, self.config, task, self.plan)
        command, short_count = walk.command, walk.short_count
        encoding = Encoding.create()
        queued = paced(m, self.config, "job", self.jobs)
        base = named(m, "base", Mux(task.kernel_place, 0, task.kernel_base))
        m.submodules.dma = dma = KernelDma(self.config)
        connect(m, dma.memory, flipped(self.memory))
        kind = SerialExpander if self.config.expands_serially else Expander
        expanders = [kind(self.config) for _ in range(cores)]
        for core, expander in enumerate(expanders):
            m.submodules[f"expander{core}"] = expander
            connect(m, expander.refills, dma.buffers[core])
            connect(m, command, expander.command)
            connect(m, encoding, expander.encoding)
            # In a compact engine, the first cores' fields are those of this round.
            own = slice(core, cores if self.config.compact else None, cores)
            offset = select(m, f"kernel_offset{core}", self.round, task.kernel_offset[own])
            size = select(m, f"kernel_size{core}", self.round, task.kernel_size[own])
            enabled = select(m, f"kernel_enable{core}", self.round, task.kernel_enable[core::cores])
            m.d.comb += [
                *assign(expander, address=base + offset, size=Mux(enabled, size, 0)),
                expander.active.eq(queued.p.streaming[core] & (command.item != Item.NONE)),
            ]
            with m.If(walk.fills_kmem & (core >= queued.p.long_cores)):
                m.d.comb += expander.command.count.eq(short_count)
                with m.If(short_count == 0):
                    m.d.comb += expander.active.eq(0)
            pairs = zip(self.writes.values[core], expander.values, strict=True)
            m.d.comb += [port.eq(value) for port, value in pairs]
            with m.If(expander.cause != 0):
                left_l2 = task.kernel_place & (expander.cause == Cause.BUS_READ)
                m.d.comb += self.cause.eq(Mux(left_l2, Cause.L2_RANGE, expander.cause))

        all_ready = named(m, "all_ready", Cat(each.ready for each in expanders).all())
        if self.config.compact:  # a cycle more for each item keeps the cores' paths short
            was_ready = Signal()
            m.d.sync += was_ready.eq(all_ready & (command.item != Item.NONE) & ~command.take)
            all_ready = was_ready
        in_table = walk.run(queued, all_ready, self.keep, dma)
        to_kmem = Signal(expanders[0].latency)
        to_tables = Signal(expanders[0].latency)
        m.d.sync += to_kmem.eq(Cat(walk.stores, to_kmem))
        m.d.sync += to_tables.eq(Cat(walk.fills_table, to_tables))
        self._collect_tables(m, expanders, to_tables[-1], in_table)
        if self.config.gates:
            streaming = registered(m, "have_tables", queued.p.streaming, walk.fills_table)
            self._compare_tables(m, expanders, streaming, to_tables[-1])
        else:
            m.d.comb += self.tables_differ.eq(1)
        is_busy = self.jobs.valid | queued.valid | to_kmem.any()
        m.d.comb += [
            *assign(encoding, palette=task.palette, zero=task.kernel_zero),
            encoding.integers.eq(task.binary_point == 0),
            encoding.nibbles.eq(task.palette & (task.palette_bits == 4)),
            *assign(self, progress=command.take, busy=is_busy),
            self.writes.valid.eq(to_kmem[-1]),
        ]
        return m

    def _collect_tables(
        self, m: Module, expanders: list[Expander], arrives: Signal, in_table: Any
    ) -> None:
        words = Signal(range(TABLE_HALFWORDS // WORD_VALUES + 1))
        m.d.sync += words.eq(words + arrives)
        m.d.comb += self.tables_ready.eq(words[-1])
        if self.config.compact:
            m.submodules.table_store = store = TableStore(len(expanders))
            connect(m, flipped(self.table_lookup), store.lookup)
            for index, expander in enumerate(expanders):
                m.d.comb += store.writes[index].eq(in_table & expander.has_value)
                m.d.comb += store.values[index].eq(expander.values[-1])
            return
        for index, low in enumerate(range(0, 16 * RECORD_HALFWORDS, 16 * WORD_VALUES)):
            with m.If(named(m, f"table_word{index}", arrives & (words == index))):
                for table, expander in zip(self.tables, expanders, strict=True):
                    part = without_reset(table)[low : low + 16 * WORD_VALUES]
                    m.d.sync += part.eq(Cat(expander.values))

    def _compare_tables(
        self, m: Module, expanders: list[Expander], streaming: Signal, arrives: Signal
    ) -> None:
        first = Cat(expanders[0].values)
        differing = Cat(Cat(each.values) != first for each in expanders) & streaming
        with m.If(arrives):
            m.d.sync += self.tables_differ.eq(self.tables_differ | differing.any())
