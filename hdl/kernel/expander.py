"""One core's coefficient stream, from words of memory to eight fp16 values at a time."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus import axi
from openane.hdl.emit.reuse import Reusable
from openane.hdl.kernel.decompressor import Decompressor, Encoding
from openane.hdl.kernel.dma import WORDS_A_TURN, refills, word_bytes
from openane.hdl.kernel.memory import WORD_VALUES
from openane.hdl.lib.bits import count_ones, log2, select, smaller
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.loops import tally
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import never_refuses
from openane.hdl.tile.vectors import values
from openane.isa.coefficients import GROUP_ALIGNMENT, SPARSE_HEADER_BYTES
from openane.isa.config import Config
from openane.isa.registers import Cause

LATENCY_HIDDEN = 128
WORD_OF_VALUES_BYTES = 2 * WORD_VALUES
LONGEST_ITEM = 1 + WORD_OF_VALUES_BYTES


class Item(IntEnum):
    NONE = 0
    DENSE = 1  # `count` values
    SPARSE = 2  # a mask byte, and the values that it flags
    HEADER = 3  # the byte count of the sparse items that follow
    END = 4  # nothing, but that count must have been right
    PADDING = 5  # up to 16 bytes, towards the next group
    PACKED = 6  # `count` bytes, or nibbles
    SCALES = 7  # a block's eight scales
    ENTRY = 8  # one value of the palette


ITEM = shapes.enum_shape(Item)

Command = wiring.Signature(
    {
        "item": Out(ITEM),
        "count": Out(range(WORD_VALUES + 1)),
        "take": Out(1),
        "open": Out(1),  # note `address` and `size`
        "mark": Out(1),  # note the position
        "seek": Out(1),  # drop what is buffered and go back there
    }
)


class Expander(Reusable):
    """Buffer a stream, and take one item of it a cycle.

    A bus error faults only if the bytes that it hit are needed.

    Parameters
    ----------
    config
        Sizes the buffer. With `compression` it adds a `Decompressor`, and a cycle to `latency`.

    Members
    -------
    address, size
        Where the stream lies, in bytes; taken with `command.open`.
    command
        The next item, and what to do. All cores share it.
    encoding
        How the weights are stored.
    active
        The item is in this core's stream too.
    refills
        From kernel DMA.
    ready
        The item has arrived.
    values
        The item's contents, `latency` cycles after it is taken.
    has_value
        Only from a `SerialExpander`: the last of `values` is a new one, before the item is taken.
    cause
        The first fault, or 0.
    """

    module_name = "expander"

    def __init__(self, config: Config) -> None:
        self.config = config
        self.word_bytes, self.compression = word_bytes(config), config.compression
        self.latency = 3 if config.compression else 2
        share = LATENCY_HIDDEN * config.bus_bytes // (self.word_bytes * config.cores)
        self.depth = max(4 * WORDS_A_TURN, share)
        super().__init__(
            {
                "address": In(axi.ADDRESS_BITS),
                "size": In(shapes.field("kernel_size")),
                "command": In(Command),
                "encoding": In(Encoding),
                "active": In(1),
                "refills": Out(refills(config)),
                "ready": Out(1),
                "values": Out(16).array(WORD_VALUES),
                "has_value": Out(1),
                "cause": Out(shapes.CAUSE),
            }
        )

    def build(self, m: Module) -> None:
        command, item, length = self.command, self.command.item, self.word_bytes
        start, size, position, mark, sparse_end, following = self._stream(m)

        word = Signal(8 * length, reset_less=True)
        has_word = Signal()
        word_failed = Signal()
        offset = Signal(log2(length))
        mask = named(m, "mask", Mux(has_word, word.word_select(offset, 8), 0))
        lengths = {
            Item.DENSE: command.count.shift_left(1),
            Item.SPARSE: Cat(1, count_ones(mask)),
            Item.HEADER: SPARSE_HEADER_BYTES,
            Item.PADDING: smaller((-position)[: log2(GROUP_ALIGNMENT)], WORD_OF_VALUES_BYTES),
            Item.PACKED: Mux(self.encoding.nibbles, (command.count + 1)[1:], command.count),
            Item.SCALES: WORD_OF_VALUES_BYTES,
            Item.ENTRY: 2,
        }
        needed = select(m, "needed", item, [lengths.get(each, 0) for each in Item])[:5]
        end = named(m, "end", offset + needed)
        reaches_on = named(m, "reaches_on", end > length)
        arrived = named(m, "arrived", has_word & (~reaches_on | following.valid))
        overruns = named(m, "overruns", position + needed > size)
        m.d.comb += self.ready.eq(~self.active | (~overruns & (arrived | (needed == 0))))

        takes = named(m, "takes", command.take & self.active)
        reloads = named(m, "reloads", ~has_word | (takes & (end >= length)))
        m.d.comb += following.ready.eq(reloads)
        with m.If(named(m, "shifts", reloads & following.valid)):
            m.d.sync += word.eq(following.p.data)
        with m.If(reloads):
            m.d.sync += [has_word.eq(following.valid), word_failed.eq(following.p.error)]
        with m.If(takes):
            m.d.sync += [position.eq(position + needed), offset.eq(end)]
        with m.If(command.mark):
            m.d.sync += mark.eq(position)
        with m.If(command.seek):
            m.d.sync += [position.eq(mark), offset.eq(start + mark), has_word.eq(0)]

        with m.If(self.active & (self.cause == 0)):
            failed = word_failed | (reaches_on & following.p.error)
            with m.If(arrived & (needed != 0) & failed):
                m.d.sync += self.cause.eq(Cause.BUS_READ)
            with m.Elif(overruns):
                m.d.sync += self.cause.eq(Cause.STREAM_OVERRUN)
            with m.Elif((item == Item.END) & (position != sparse_end)):
                m.d.sync += self.cause.eq(Cause.STREAM_CORRUPT)

        both = Cat(word, following.p.data[: 8 * LONGEST_ITEM])
        window = both.bit_select(Cat(Const(0, 3), offset), 8 * LONGEST_ITEM)
        window = registered(m, "window", window, takes)
        taken = Signal(ITEM)
        m.d.sync += taken.eq(Mux(takes, item, Item.NONE))
        with m.If(taken == Item.HEADER):
            m.d.sync += sparse_end.eq(position + window[: 8 * SPARSE_HEADER_BYTES])
        self._expand(m, window, taken)

    def _stream(self, m: Module) -> tuple[Any, ...]:
        """Where the stream lies, the places in it that are tracked, and its words from `mark`."""
        start = registered(m, "start", self.address, self.command.open)
        bits = shapes.KeptBits.of(self.config).stream
        size = registered(m, "stream_size", self.size[:bits], self.command.open)
        position = Signal(bits)
        mark = Signal(bits)
        sparse_end = Signal(bits + 1)
        words = self._buffer(m, (start + mark)[: len(start)], (size - mark)[: len(size)])
        return start, size, position, mark, sparse_end, words

    def _expand(self, m: Module, window: Any, taken: Any) -> None:
        is_plain = named(m, "is_plain", (taken == Item.DENSE) | (taken == Item.SPARSE))
        stored, dense, expanded = values(window[8:]), values(window[:-8]), []
        for index in range(WORD_VALUES):
            before = named(m, f"before{index}", count_ones(window[:index]))
            flagged = Mux(window[index], select(m, f"kept{index}", before, stored[: index + 1]), 0)
            value = Mux(taken == Item.SPARSE, flagged, dense[index])
            expanded.append(registered(m, f"expanded{index}", value, is_plain))
        if self.compression:
            m.submodules.decompressor = unit = Decompressor()
            wiring.connect(m, wiring.flipped(self.encoding), unit.encoding)
            m.d.comb += [
                *assign(unit, window=window, plain=is_plain, weights=taken == Item.PACKED),
                *assign(unit, scales=taken == Item.SCALES, entry=taken == Item.ENTRY),
                *(port.eq(each) for port, each in zip(unit.expanded, expanded, strict=True)),
            ]
            expanded = unit.values
        m.d.comb += [port.eq(each) for port, each in zip(self.values, expanded, strict=True)]

    def _buffer(self, m: Module, address: Any, size: Any) -> Any:
        """The stream of words that hold `size` bytes from `address`, fetched afresh on a seek."""
        refill, shift = self.refills, log2(self.word_bytes)
        word = data.StructLayout({"data": 8 * self.word_bytes, "error": 1})
        queue = queue_for(self.config, word, self.depth)
        m.submodules.buffer = ResetInserter(self.command.seek)(queue)
        never_refuses(m, queue.i, "the buffer of a coefficient stream")
        words_left = Signal(len(size) + 1 - shift)
        has_words = Signal()
        reserved = Signal(range(self.depth + 1))
        m.d.comb += [
            queue.i.valid.eq(refill.arrives),
            *assign(queue.i.p, data=refill.data, error=refill.error),
            refill.can_take.eq(has_words & (reserved != self.depth)),
            refill.hungry.eq(has_words & (reserved <= self.depth - WORDS_A_TURN)),
        ]
        tally(m, reserved, refill.asked, queue.o.valid & queue.o.ready)
        with m.If(refill.asked):
            m.d.sync += [words_left.eq(words_left - 1), refill.next_word.eq(refill.next_word + 1)]
            m.d.sync += has_words.eq(words_left != 1)
        with m.If(self.command.seek):
            words = (address[:shift] + size + self.word_bytes - 1)[shift:]
            m.d.sync += [words_left.eq(words), has_words.eq(size != 0), reserved.eq(0)]
            m.d.sync += refill.next_word.eq(address[shift:])
        return queue.o
