"""The board's end of the serial link: it carries out the host's requests."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.fpga.frames import Deframer, Framer
from openane.fpga.memory_port import HostAccess
from openane.fpga.protocol import MOST_WORDS, VERSION, Operation, Status
from openane.fpga.sdram import MEMORY_BYTES
from openane.hdl.bus.register_port import Lite
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.isa.rules import among

Header = data.StructLayout({"operation": 8, "sequence": 8, "count": 16})
WORDS_AROUND_DATA = 3
"""The header, the address and the checksum."""


class Link(Block):
    """Serve one request at a time, and only once its checksum has proved it whole.

    A damaged request gets no answer. One that repeats the last sequence number gets the last
    answer again and has no effect, so the host can retry even a push.

    Members
    -------
    received, to_send
        The serial line's bytes. What arrives before an answer has left is dropped.
    registers
        To the engine's registers, a word at a time.
    memory
        To the SDRAM, a word at a time.
    engine_reset
        High for two cycles when the host says hello.
    greeted
        The host has said hello since the board's reset.
    rejects
        A damaged frame ends in this cycle.
    """

    received: In(stream.Signature(8, always_ready=True))
    to_send: Out(stream.Signature(8))
    registers: Out(Lite)
    memory: Out(HostAccess)
    engine_reset: Out(1)
    greeted: Out(1)
    rejects: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.deframer = deframer = Deframer()
        m.submodules.framer = framer = Framer()
        connect(m, flipped(self.received), deframer.line)
        connect(m, framer.line, flipped(self.to_send))
        m.submodules.inbox = inbox = Memory(shape=32, depth=MOST_WORDS, init=[])
        m.submodules.outbox = outbox = Memory(shape=32, depth=MOST_WORDS, init=[])
        arriving = inbox.write_port()
        to_write = inbox.read_port()
        found = outbox.write_port()
        to_answer = outbox.read_port()
        bus, memory, word = self.registers, self.memory, deframer.words.payload

        header = Signal(Header)
        address = Signal(32)
        arrived = Signal(range(2 * MOST_WORDS))
        index = Signal(range(MOST_WORDS + 1))
        last_sequence = Signal(8)
        answer = Signal(32)
        m.d.comb += [
            *assign(arriving, addr=arrived - 2, data=word),
            *(port.addr.eq(index) for port in (to_write, found, to_answer)),
            *assign(bus, awaddr=address, araddr=address, wdata=to_write.data, wstrb=0xF),
            *assign(bus, bready=1, rready=1),
            *assign(memory.requests.p, address=address[2:], data=to_write.data),
        ]

        def asks(*operations: Operation) -> Any:
            return among(header.operation, operations)

        writes = named(m, "writes", asks(Operation.WRITE_REGISTERS, Operation.WRITE_MEMORY))
        is_hello = named(m, "is_hello", asks(Operation.HELLO))
        is_whole = (arrived == Mux(writes, header.count, 0) + WORDS_AROUND_DATA) & deframer.intact
        is_valid = is_whole & (header.count <= MOST_WORDS) & asks(*Operation)
        answer_count = named(m, "answer_count", Mux(writes | ~self.greeted, 0, header.count))

        def next_word(value: Any = 0) -> None:
            m.d.comb += assign(found, en=1, data=value)
            m.d.sync += [index.eq(index + 1), address.eq(address + 4)]
            m.next = "NEXT"

        m.d.sync += self.engine_reset.eq(0)
        with m.FSM():
            with m.State("LISTEN"):
                with m.If(deframer.words.valid & ~arrived.all()):
                    m.d.sync += arrived.eq(arrived + 1)
                    with m.If(arrived == 0):
                        m.d.sync += header.eq(word)
                    with m.Elif(arrived == 1):
                        m.d.sync += address.eq(word)
                    with m.Else():
                        m.d.comb += arriving.en.eq(arrived < MOST_WORDS + 2)
                with m.If(deframer.ends):
                    m.d.sync += [arrived.eq(0), index.eq(0)]
                    with m.If(is_valid):
                        m.next = "CHOOSE"
                    with m.Else():
                        m.d.comb += self.rejects.eq(arrived != 0)
            with m.State("CHOOSE"):
                m.d.sync += last_sequence.eq(header.sequence)
                with m.If(is_hello):
                    m.next = "RESET"
                with m.Elif(~self.greeted | (header.sequence == last_sequence)):
                    m.next = "HEADER"
                with m.Elif(asks(Operation.MAP_MEMORY)):
                    m.d.sync += memory.limit.eq(address[2:])
                    m.next = "CLEAR"
                with m.Else():
                    m.next = "NEXT"
            with m.State("RESET"):
                # With the memory in the link's hands, no burst of the engine is cut short.
                m.d.comb += memory.claims.eq(1)
                with m.If(memory.granted):
                    m.d.sync += [self.engine_reset.eq(1), self.greeted.eq(1), memory.limit.eq(0)]
                with m.If(self.engine_reset):
                    m.next = "SETTLE"
            with m.State("SETTLE"):
                m.d.comb += memory.claims.eq(1)
                m.next = "NEXT"
            with m.State("CLEAR"):
                m.d.comb += [memory.claims.eq(1), memory.requests.valid.eq(1)]
                m.d.comb += assign(memory.requests.p, write=1, data=0)
                with m.If(fires(memory.requests)):
                    m.d.sync += address.eq(address - 4)
                    with m.If(memory.requests.p.address == 0):
                        m.next = "NEXT"
            with m.State("NEXT"):
                with m.If(index == header.count):
                    m.d.sync += index.eq(0)
                    m.next = "HEADER"
                with m.Elif(asks(Operation.READ_MEMORY, Operation.WRITE_MEMORY)):
                    m.next = "MEMORY"
                with m.Elif(asks(Operation.READ_REGISTERS, Operation.WRITE_REGISTERS)):
                    m.d.sync += assign(bus, awvalid=writes, wvalid=writes, arvalid=~writes)
                    m.next = "REGISTER"
                with m.Else():
                    next_word(Mux(index == 0, VERSION, MEMORY_BYTES))
            with m.State("REGISTER"):
                for channel in ("aw", "w", "ar"):
                    with m.If(getattr(bus, f"{channel}ready")):
                        m.d.sync += getattr(bus, f"{channel}valid").eq(0)
                with m.If(bus.bvalid | bus.rvalid):
                    next_word(bus.rdata)
            with m.State("MEMORY"):
                m.d.comb += [memory.claims.eq(1), memory.requests.valid.eq(1)]
                m.d.comb += memory.requests.p.write.eq(writes)
                with m.If(fires(memory.requests)):
                    m.next = "AWAIT"
            with m.State("AWAIT"), m.If(writes | memory.answers.valid):
                next_word(memory.answers.payload)
            with m.State("HEADER"):
                status = Mux(self.greeted, Const(Status.DONE, 8), Const(Status.WAS_RESET, 8))
                m.d.comb += framer.words.p.value.eq(Cat(status, header.sequence, header.count))
                m.d.comb += [framer.words.valid.eq(1), framer.words.p.last.eq(answer_count == 0)]
                with m.If(framer.words.ready):
                    m.next = "FETCH"
            with m.State("FETCH"):
                m.next = "HOLD"
                with m.If(index == answer_count):
                    m.next = "LISTEN"
            with m.State("HOLD"):  # block RAM is too slow to feed the framer directly
                m.d.sync += answer.eq(to_answer.data)
                m.next = "ANSWER"
            with m.State("ANSWER"):
                m.d.comb += framer.words.valid.eq(1)
                m.d.comb += framer.words.p.value.eq(answer)
                m.d.comb += framer.words.p.last.eq(index + 1 == answer_count)
                with m.If(framer.words.ready):
                    m.d.sync += index.eq(index + 1)
                    m.next = "FETCH"
        return m
