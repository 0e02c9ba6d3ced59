"""The sections of a coefficient stream, and the state machine that reads them item by item."""

from typing import Any

from amaranth import Module, Mux, Signal

from openane.hdl import shapes
from openane.hdl.kernel.expander import WORD_OF_VALUES_BYTES, Command, Item
from openane.hdl.kernel.memory import WORD_BITS, WORD_VALUES, pointer_bits
from openane.hdl.lib.bits import select
from openane.hdl.lib.loops import has_reached
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.neural.plan import has_blocks
from openane.isa.coefficients import GROUP_ALIGNMENT
from openane.isa.config import Config
from openane.isa.table_record import TABLE_HALFWORDS
from openane.isa.task import Element, Nonlinear


class SectionWalk:
    """Tells all cores' expanders, with one `command`, which item of their streams comes next."""

    def __init__(self, m: Module, config: Config, task: Any, plan: Any) -> None:
        self.m, self.config, self.task, self.plan = m, config, task, plan
        self.command = Command.create()
        self.short_count = Signal.like(self.command.count)  # what a short core takes of the item
        self.fills_kmem = Signal()  # the item is for KMem
        self.stores = Signal()  # and is taken in this cycle
        self.fills_table = Signal()  # a word of the table is taken

    def run(self, queued: Any, all_ready: Any, keep: Any, dma: Any) -> Any:
        """Read each job of the stream `queued`. Returns whether the table is being read.

        An item is taken when the expanders are `all_ready`, and KMem has room before `keep`.
        """
        m, task, job, plan = self.m, self.task, queued.p, self.plan
        command, stores, fills_table = self.command, self.stores, self.fills_table
        begun = Signal()  # the table and the palette, which come once, are behind
        counts_down = Signal()
        left = Signal(shapes.KeptBits.of(self.config).weights)  # values of this section
        words_left = Signal.like(task.block_octets)  # in this block
        is_packed = task.palette | ((task.kernel_type == Element.INT8) & ~task.int8_mode)
        is_packed, blocks = (
            registered(m, "is_packed", is_packed),
            registered(m, "blocks", has_blocks(task)),
        )
        is_last = named(m, "is_last_word", (left[WORD_BITS:] == 0) | (left == WORD_VALUES))
        claimed = Signal(pointer_bits(self.config))  # values sent to KMem, as a pointer
        limit = (keep + self.config.kmem_bytes // 2 - WORD_VALUES)[: len(claimed)]
        has_room = named(m, "has_room", has_reached(limit, claimed))
        with m.If(stores):
            m.d.sync += claimed.eq(claimed + WORD_VALUES)

        short_left, word = self._pace_short_cores(job)
        short_lanes = job.lanes - (1 << plan.phases_log2)
        short_sizes = {"SCALES": short_lanes, "BIASES": short_lanes, "WEIGHTS": job.short_weights}
        sections = self._sections(job, begun)

        # The next section follows from the state alone, and so its size is ready before `moves_on`.
        names = list(sections)
        moves_on = Signal()
        following = Signal(range(len(names) + 1), init=len(names))

        def go_past(finished: str | None, condition: Any = 1) -> None:
            m.d.comb += moves_on.eq(condition)
            with m.If(moves_on):
                m.next = "NEXT"
            for name in reversed(names[names.index(finished) + 1 if finished else 0 :]):
                with m.If(sections[name][0]):
                    m.d.comb += following.eq(names.index(name))
                    with m.If(moves_on):
                        m.next = name

        def take(name: str, item: Any, into: Signal | None) -> None:
            m.d.comb += assign(command, item=item, count=_up_to_a_word(left))
            m.d.comb += self.fills_kmem.eq(into is stores)
            with m.If(all_ready & (has_room if into is stores else 1)):
                m.d.comb += [command.take.eq(1), counts_down.eq(1)]
                m.d.comb += [] if into is None else into.eq(1)
            go_past(name, counts_down & is_last)

        def read(name: str, item: Any, into: Signal | None = None) -> None:
            with m.State(name):
                take(name, item, into)

        with m.FSM() as fsm:
            with m.State("OPEN"):
                m.d.comb += command.open.eq(1)
                m.next = "START"
            with m.State("START"):
                m.d.comb += command.seek.eq(1)
                m.next = "IDLE"
            with m.State("IDLE"):
                go_past(None, queued.valid)
            read("TABLE", Item.DENSE, fills_table)
            read("PALETTE", Item.ENTRY)
            read("PADDING", Item.PADDING)
            with m.State("MARK"):
                m.d.comb += command.mark.eq(1)
                go_past("MARK")
            with m.State("REWIND"):
                m.d.comb += [dma.pause.eq(1), command.seek.eq(dma.quiet)]
                go_past("REWIND", dma.quiet)
            read("SCALES", Item.DENSE, stores)
            read("BIASES", Item.DENSE, stores)
            read("HEADER", Item.HEADER)
            with m.State("WEIGHTS"):
                with m.If(blocks & (words_left == 0)):
                    m.d.comb += assign(command, item=Item.SCALES, take=all_ready)
                    m.d.sync += words_left.eq(Mux(all_ready, task.block_octets, 0))
                with m.Else():
                    plain = Mux(task.sparse, Item.SPARSE, Item.DENSE)
                    take("WEIGHTS", Mux(is_packed, Item.PACKED, plain), stores)
                    m.d.sync += words_left.eq(words_left - stores)
            read("END", Item.END)
            with m.State("NEXT"):
                m.d.comb += queued.ready.eq(1)
                m.d.sync += [begun.eq(1), words_left.eq(0)]
                m.next = "IDLE"
        with m.If(counts_down):
            m.d.sync += left.eq(left - WORD_VALUES)
        size = select(m, "section_size", following, [each for _, each in sections.values()])
        short_size = select(m, "short_size", following, [short_sizes.get(x, 0) for x in names])
        with m.If(moves_on):
            m.d.sync += [left.eq(size), short_left.eq(short_size), word.eq(0)]
        return fsm.ongoing("TABLE")

    def _sections(self, job: Any, begun: Signal) -> dict[str, tuple[Any, Any]]:
        """In the stream's order: whether this job has each, and its size in values.

        Every item counts as a word of values, whatever it holds.
        """
        task, plan = self.task, self.plan
        pads_palette = task.palette & (task.palette_bits == 4) & ~task.format1_stream
        return {
            "TABLE": (~begun & (task.nonlinear == Nonlinear.TABLE), TABLE_HALFWORDS),
            "PALETTE": (~begun & task.palette, Mux(task.palette_bits == 4, 16, 256) * WORD_VALUES),
            "PADDING": (
                Mux(begun, job.starts_group & plan.has_pass_data, pads_palette),
                GROUP_ALIGNMENT // WORD_OF_VALUES_BYTES * WORD_VALUES,
            ),
            "MARK": (~job.rewinds, 0),
            "REWIND": (job.rewinds, 0),
            "SCALES": (task.scale_mode, job.lanes),
            "BIASES": (task.bias_mode & plan.has_pass_data, job.lanes),
            "HEADER": (plan.convolves & task.sparse, 0),
            "WEIGHTS": (plan.convolves, job.weights),
            "END": (plan.convolves & task.sparse, 0),
        }

    def _pace_short_cores(self, job: Any) -> tuple[Signal, Signal]:
        """Drive `short_count`. Returns the short cores' values to come, and the word in 8 steps.

        Eight steps are `slots` words for a long core. A short one sits out the last `gap` of them.
        """
        m, count = self.m, self.short_count
        left = Signal(shapes.KeptBits.of(self.config).weights, name="short_left")
        word = Signal(shapes.CORE_CHANNEL)
        m.d.comb += count.eq(Mux(word + job.gap < job.slots, _up_to_a_word(left), 0))
        with m.If(self.stores):
            m.d.sync += [left.eq(left - count), word.eq(Mux(word + 1 == job.slots, 0, word + 1))]
        return left, word


def _up_to_a_word(count: Any) -> Any:
    return Mux(count[WORD_BITS:].any(), WORD_VALUES, count[:WORD_BITS])
