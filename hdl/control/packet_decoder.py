"""From descriptor words to checked task registers."""

from collections import defaultdict
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus import axi
from openane.hdl.control.fault import Fault, record
from openane.hdl.control.stream_store import BLOCK_WORDS, STORED_FIELDS, StreamWrites
from openane.hdl.control.task_wires import BASES, USED_FIELDS, TaskWires
from openane.hdl.lib.bits import first_set, log2, select
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, registered
from openane.hdl.lib.streams import fires
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.descriptor import HEADER_WORDS, PACKET_ADDRESS_BITS
from openane.isa.registers import BARS, Cause
from openane.isa.task import (
    FIELDS,
    FIXED_BITS,
    HEADER,
    NEURAL_BLOCK,
    PACKETS,
    PLANAR_BLOCK,
    RESERVED_BITS,
    Nonlinear,
    Place,
)

_BLOCK_BITS = log2(4 * BLOCK_WORDS)
"""Each block of registers starts at a multiple of 2 to this power, and ends before the next."""


class Word(data.Struct):
    value: 32
    last: 1
    cause: shapes.CAUSE  # why it could not be read, or 0


class Findings(data.Struct):
    """What was wrong with the word of the cycle before."""

    cause: shapes.CAUSE
    is_unknown: 1
    sets_reserved: 2  # if the task is planar, and if it is for the cores
    address: PACKET_ADDRESS_BITS + 1


BarLookup = wiring.Signature({"number": Out(range(BARS)), "address": In(axi.ADDRESS_BITS)})
"""`address` is that of the BAR whose number was given a cycle earlier."""


class PacketDecoder(Block):
    """After reset, take in one descriptor at a word a cycle, look up its BARs and check it.

    Registers that the descriptor does not write keep their reset value, 0. A compact engine first
    takes 64 cycles to clear those in its `StreamStore`.

    Parameters
    ----------
    config
        Gives the units and the sizes that a task may ask for.

    Members
    -------
    words
        The descriptor.
    bars
        Looks up the base addresses that it names.
    task
        Valid with `done`, unless there is a fault.
    streams
        In a compact engine: the fields that go to the `StreamStore`, and not to `task`.
    fault
        Valid with `done`: the most important thing that is wrong.
    done
        Rises ten cycles after the last word, and stays high.
    """

    words: In(stream.Signature(Word))
    bars: Out(BarLookup)
    task: Out(TaskWires)
    streams: Out(StreamWrites)
    fault: Out(Fault)
    done: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, word = self.task, self.words.p
        address = Signal(PACKET_ADDRESS_BITS + 1, init=HEADER)
        values_left = Signal(32 - PACKET_ADDRESS_BITS + 1, init=HEADER_WORDS)
        in_header, within = address[-1], address[:_BLOCK_BITS]
        # The eleventh header word is announced in the seventh, well before the tenth arrives.
        extends = in_header & (address == HEADER + 4 * (HEADER_WORDS - 1)) & task.tde
        first_reserved = [
            Signal(Fault, name=f"reserved_if_{unit}") for unit in ("planar", "neural")
        ]

        findings = Signal(Findings)
        m.d.sync += assign(findings, cause=0, is_unknown=0, sets_reserved=0)
        m.d.sync += self.streams.valid.eq(0)
        with m.If(fires(self.words)):
            m.d.sync += assign(findings, cause=word.cause, address=address)
            with m.If(values_left == 0):
                m.d.sync += address.eq(word.value[:PACKET_ADDRESS_BITS])
                m.d.sync += values_left.eq(word.value[PACKET_ADDRESS_BITS:] + 1)
            with m.Else():
                m.d.sync += [within.eq(within + 4), values_left.eq(values_left - 1 + extends)]
                self._store(m, address, word.value)
                self._check_write(m, address, word.value, findings)
        with m.If(findings.cause != 0):
            record(m, self.fault, findings.cause)
        with m.Elif(findings.is_unknown):
            record(m, self.fault, Cause.UNKNOWN_REGISTER, findings.address)
        for fault, is_set in zip(first_reserved, findings.sets_reserved, strict=True):
            with m.If(is_set):
                record(m, fault, Cause.RESERVED_BITS, findings.address)

        lookup = Signal(range(len(BASES) + 1))
        numbers = [getattr(task, f"{name}_bar") for name in BASES]
        m.d.comb += self.bars.number.eq(select(m, "bar", lookup, numbers))
        checks = Signal()
        reserved = Fault(Mux(rules.neural(task), first_reserved[1], first_reserved[0]))
        failures = {
            cause: registered(m, cause.name.lower(), Cat(x.bool() for x in conditions), checks)
            for cause, conditions in self._checks(values_left != 0, reserved.cause != 0).items()
        }
        found = Signal(Fault)
        with m.FSM():
            if self.config.compact:
                with m.State("CLEAR"):
                    index = Mux(self.streams.valid, self.streams.index + 1, 0)
                    m.d.sync += assign(self.streams, valid=1, index=index, value=0)
                    with m.If(index == BLOCK_WORDS - 1):
                        m.next = "WORDS"
            with m.State("WORDS"):
                m.d.comb += self.words.ready.eq(1)
                with m.If(self.words.valid & word.last):
                    m.next = "BARS"
            with m.State("BARS"):
                m.d.sync += lookup.eq(lookup + 1)
                for index, name in enumerate(BASES):
                    with m.If(lookup == index + 1):
                        m.d.sync += getattr(task, f"{name}_base").eq(self.bars.address)
                with m.If(lookup == len(BASES)):
                    m.next = "CHECK"
            with m.State("CHECK"):
                m.d.comb += checks.eq(1)
                m.next = "RANK"
            with m.State("RANK"):
                for cause, failed in reversed(failures.items()):
                    with m.If(failed.any()):
                        m.d.sync += assign(found, cause=cause, detail=first_set(failed))
                m.next = "REPORT"
            with m.State("REPORT"):
                detail = Mux(found.cause == Cause.RESERVED_BITS, reserved.detail, found.detail)
                record(m, self.fault, found.cause, detail)
                m.next = "DONE"
            with m.State("DONE"):
                m.d.comb += self.done.eq(1)
        return m

    def _store(self, m: Module, address: Signal, value: Any) -> None:
        by_register = defaultdict(list)
        if self.config.compact:
            self._store_in_ram(m, address, value)
        for field in USED_FIELDS:
            if self.config.compact and field.name in STORED_FIELDS:
                continue
            wires = getattr(self.task, field.name)
            for index, wire in enumerate(wires if field.count > 1 else [wires]):
                bits = value[field.low : field.low + field.width]
                by_register[field.address + 4 * index].append(wire.eq(bits))
        for register, assignments in by_register.items():
            with m.If(address == register):
                m.d.sync += assignments

    def _store_in_ram(self, m: Module, address: Signal, value: Any) -> None:
        sizes, index = FIELDS["kernel_size"], address[2:_BLOCK_BITS]
        in_block = address[_BLOCK_BITS:] == sizes.address >> _BLOCK_BITS
        m.d.sync += assign(self.streams, valid=in_block, index=index, value=value)
        # The limit on the sizes is checked on `task`, where one bit stands for all that break it.
        is_size = (index - sizes.address // 4)[: len(index)] < sizes.count
        with m.If(in_block & is_size & value[rules.COMPACT_BITS[sizes.name] :].any()):
            m.d.sync += self.task.kernel_size[0][-1].eq(1)

    def _check_write(self, m: Module, address: Signal, value: Any, findings: Any) -> None:
        def inside(block: int) -> Value:
            is_near = address[_BLOCK_BITS:] == block >> _BLOCK_BITS
            return is_near & (address[2:_BLOCK_BITS] < PACKETS[block])

        is_known = address[-1] | (Cat(map(inside, PACKETS)).any() & (address[:2] == 0))
        sets_reserved = Cat(
            (address == register) & ((value ^ FIXED_BITS.get(register, 0)) & bits).any()
            for register, bits in RESERVED_BITS.items()
            if bits
        ).any()
        # Which unit is idle, and so may hold anything, is known only when all words are in.
        counts = Cat(~inside(idle_block) for idle_block in (NEURAL_BLOCK, PLANAR_BLOCK))
        m.d.sync += assign(
            findings, is_unknown=~is_known, sets_reserved=Mux(sets_reserved, counts, 0)
        )

    def _checks(self, is_short: Any, sets_reserved: Any) -> dict[Cause, list[Value]]:
        """What can be wrong with a task, most important first. A place in a list is the detail."""
        task, config = self.task, self.config
        reads_stream = (
            rules.convolving(task) | task.scale_mode | (task.nonlinear == Nonlinear.TABLE)
        )
        has_streams = rules.neural(task) & reads_stream
        odd_bars = Cat(
            task.source1_base[0] & rules.among(task.source1_place, [Place.KEEP, Place.MEMORY]),
            task.source2_base[0] & rules.two_sources(task) & (task.source2_place == Place.MEMORY),
            task.result_base[0] & task.result_dma,
            task.kernel_base[0] & ~task.kernel_place & has_streams,
        )

        def broken(these: Any) -> list[Value]:
            return [rule.applies(task) & ~rule.holds(task) for rule in these]

        needs = config.options().items()
        return {
            Cause.SHORT_DESCRIPTOR: [is_short],
            Cause.RESERVED_BITS: [sets_reserved],
            Cause.BAD_FIELD: broken(rules.RULES),
            Cause.ABSENT_UNIT: [Const(0) if has else rules.NEEDS[x](task) for x, has in needs],
            **({Cause.TOO_LARGE: broken(rules.LIMITS)} if config.compact else {}),
            Cause.MISALIGNED: [odd_bars.any()],
        }
