"""L2: the scratchpad that tensors stay in between tasks."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.read_port import reads
from openane.hdl.ram import Ram, bank_row
from openane.hdl.streams import assign, fires, select
from openane.hdl.tile.spans import ROW_BITS
from openane.isa.config import ROW_VALUES, Config

ADDRESS_BITS = 20

L2Reads = reads(ADDRESS_BITS, ROW_BITS)
L2Writes = wiring.Signature(
    {"address": Out(ADDRESS_BITS), "mask": Out(ROW_VALUES), "halves": Out(2), "data": Out(ROW_BITS)}
)


class L2(wiring.Component):
    """32 banks, each one fp16 value wide, so any 32 consecutive values move in one cycle.

    Addresses count values, and the value at address a is at position a mod 32 of `data` and
    `mask`; `halves` says which of its bytes are written. Every cycle serves the write and one read,
    and two readers take turns.
    """

    readers: In(L2Reads).array(2)
    writes: In(L2Writes)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        first, second = (reader.requests for reader in self.readers)
        favour_second = Signal()
        m.d.comb += [
            first.ready.eq(~(second.valid & favour_second)),
            second.ready.eq(~first.valid | favour_second),
        ]
        m.d.sync += favour_second.eq(fires(first))
        address = select(m, "address", fires(second), [first.payload, second.payload])

        depth = self.config.l2_bytes // 2 // ROW_VALUES
        banks = [Ram(depth, bytewise=self.config.int8) for _ in range(ROW_VALUES)]
        for index, bank in enumerate(banks):
            m.submodules[f"bank{index}"] = bank
            m.d.comb += assign(
                bank,
                read=first.valid | second.valid,
                read_address=bank_row(address, index, ROW_VALUES),
                write=Mux(self.writes.mask[index], self.writes.halves, 0),
                write_address=bank_row(self.writes.address, index, ROW_VALUES),
                write_data=self.writes.data.word_select(index, 16),
            )
        for reader in self.readers:
            m.d.sync += reader.arrives.eq(fires(reader.requests))
            m.d.comb += reader.data.eq(Cat(bank.read_data for bank in banks))
        return m
