"""The one kind of large memory in the design."""

from typing import Any

from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib.bits import log2


class Ram(Reusable):
    """A RAM of fp16 values with one write port and one synchronous read port.

    Nothing depends on the contents at power-up, or on a read of the address being written, so any
    block RAM or SRAM macro can stand in for it.

    Parameters
    ----------
    depth
        Values that it holds.
    bytewise
        Give `write` a bit for each byte.

    Members
    -------
    read, read_address
        Read in this cycle.
    read_data
        From the next cycle until the next read.
    write, write_address, write_data
        Write in this cycle.
    """

    def __init__(self, depth: int, *, bytewise: bool = False) -> None:
        self.depth, self.module_name = depth, f"ram{depth}{'_bytewise' * bytewise}"
        super().__init__(
            {
                "read": In(1),
                "read_address": In(range(depth)),
                "read_data": Out(16),
                "write": In(2 if bytewise else 1),
                "write_address": In(range(depth)),
                "write_data": In(16),
            }
        )

    def build(self, m: Module) -> None:
        m.submodules.cells = cells = Memory(shape=16, depth=self.depth, init=[])
        reader = cells.read_port()
        writer = cells.write_port(granularity=16 // len(self.write))
        m.d.comb += [
            reader.en.eq(self.read),
            reader.addr.eq(self.read_address),
            self.read_data.eq(reader.data),
            writer.en.eq(self.write),
            writer.addr.eq(self.write_address),
            writer.data.eq(self.write_data),
        ]


def bank_row(address: Any, bank: int, banks: int) -> Any:
    """The row at which `bank` holds one of the `banks` consecutive items from `address` on."""
    return (address + (banks - 1 - bank)) >> log2(banks)
