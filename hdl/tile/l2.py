"""L2: the scratchpad that tensors stay in between tasks."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus.read_port import reads
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.ram import Ram, bank_row
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.isa.config import Config

ADDRESS_BITS = shapes.field("result_l2_base").width - 1


def l2_reads(config: Config) -> wiring.Signature:
    return reads(ADDRESS_BITS, 16 * config.tile_values)


def l2_writes(config: Config) -> wiring.Signature:
    width = config.tile_values
    return wiring.Signature(
        {
            "address": Out(ADDRESS_BITS),
            "mask": Out(width),
            "halves": Out(2),
            "data": Out(16 * width),
        }
    )


class L2(Block):
    """`tile_values` banks, each one fp16 value wide, so that many neighbours move in one cycle.

    Addresses count values, and a value's position in `data` and `mask` is its address modulo the
    banks; `halves` says which of its bytes are written. Every cycle serves the write and one read,
    and two readers take turns. A read takes two cycles, since the banks lie far apart.

    Parameters
    ----------
    config
        Gives the size and the banks. With `int8`, single bytes can be written.

    Members
    -------
    readers
        Two read ports.
    writes
        The write port. A `mask` of 0 writes nothing.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {"readers": In(l2_reads(config)).array(2), "writes": In(l2_writes(config))}
        )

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
        asks = named(m, "asks", first.valid | second.valid)
        is_read = Signal()
        address = registered(m, "read_address", address, asks)
        m.d.sync += is_read.eq(asks)

        width = self.config.tile_values
        depth = self.config.l2_bytes // 2 // width
        banks = [Ram(depth, bytewise=self.config.int8) for _ in range(width)]
        for index, bank in enumerate(banks):
            m.submodules[f"bank{index}"] = bank
            m.d.comb += assign(
                bank,
                read=is_read,
                read_address=bank_row(address, index, width),
                write=Mux(self.writes.mask[index], self.writes.halves, 0),
                write_address=bank_row(self.writes.address, index, width),
                write_data=self.writes.data.word_select(index, 16),
            )
        for index, reader in enumerate(self.readers):
            was_served = Signal(name=f"served{index}")
            m.d.sync += [was_served.eq(fires(reader.requests)), reader.arrives.eq(was_served)]
            m.d.comb += reader.data.eq(Cat(bank.read_data for bank in banks))
        return m
