"""Input staging: holds input rows, and broadcasts them to the lanes for each tap."""

from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import log2, select
from openane.hdl.lib.ram import bank_row
from openane.hdl.lib.signals import assign, named, registered, without_reset
from openane.hdl.neural.mac_lane import PAIR, Operand, unpack, unpack_pair
from openane.hdl.tile.spans import SLOT_BITS
from openane.hdl.tile.vectors import values
from openane.isa.config import LANE_ROWS, TILE_WIDTHS, Config

RING_ROWS = 64
"""The tallest window has 34 rows; the rest lets the next ones load meanwhile."""
ROW_POINTER_BITS = log2(RING_ROWS) + 2

TapStrobes = wiring.Signature(
    {"read": Out(1), "pick": Out(1), "broadcast": Out(1), "broadcast_pairs": Out(1)}
)


def tap_details(config: Config) -> wiring.Signature:
    """What the stages need, beside their strobes. The first five hold still during a task."""
    return wiring.Signature(
        {
            "layout": Out(shapes.TILE_LAYOUT),
            "channel_bits": Out(shapes.JOB_CHANNELS_LOG2),
            "stride": Out(shapes.field("sx")),
            "zero": Out(shapes.ZERO_POINT),
            "width": Out(shapes.TILE_WIDTH),  # of a row, in a compact engine
            "row": Out(ROW_POINTER_BITS),
            "column": Out(SLOT_BITS),
            "ones": Out(1),
            "outside": Out(config.flat_positions),
        }
    )


def lane_inputs(config: Config) -> wiring.Signature:
    """An input for each lane of a core: as fp16, and with INT8 mode as a pair of bytes."""
    parts = {name: member.array(config.lanes) for name, member in Operand.members.items()}
    pairs = {"pairs": PAIR.flip().array(config.lanes)} if config.int8 else {}
    return wiring.Signature(parts | pairs)


def operand_of(inputs: Any, lane: int) -> Any:
    """One lane's fp16 input, with the members of an `Operand`."""
    return SimpleNamespace(**{name: getattr(inputs, name)[lane] for name in Operand.members})


class Staging(Reusable):
    """A ring of input rows in banks, so that the rows under a tile are read together.

    A tap passes three stages, each when its strobe is high:

    1. `read`: the rows from `row` on.
    2. `pick`: one value for each position of the tile, `column` to the right, on `positions`. For
       a flat tile, a row goes on into the next.
    3. `broadcast`: those values on `inputs`, repeated for each channel. They are 0 where they are
       `outside`, or all 1.0 with `ones`. `broadcast_pairs` gives them as bytes less `zero`.

    Parameters
    ----------
    config
        Gives the lanes, the banks, and whether there are flat tiles and INT8 mode.

    Members
    -------
    write, written, contents
        Store a row at this pointer.
    strobes, tap
        The stages of a tap.
    positions, inputs
        The results of the second and the third stage, from the next cycle.
    """

    module_name = "staging"

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "write": In(1),
                "written": In(ROW_POINTER_BITS),
                "contents": In(16 * config.staged_values),
                "strobes": In(TapStrobes),
                "tap": In(tap_details(config)),
                "positions": Out(16).array(config.lanes),
                "inputs": Out(lane_inputs(config)),
            }
        )

    def build(self, m: Module) -> None:
        config, tap, strobes = self.config, self.tap, self.strobes
        without_reset(*self.positions, self.inputs)
        self._pick(m, self._ring(m))
        for lane in range(config.lanes):
            row, place = divmod(lane, config.row_lanes)
            served = [(row >> n) * config.row_lanes + place for n in range(log2(LANE_ROWS) + 1)]
            value = select(m, f"value{lane}", tap.channel_bits, [self.positions[n] for n in served])
            as_float = as_pair = value
            if config.flat_tiles:
                flags = [tap.outside[n % len(tap.outside)] for n in served]
                outside = select(m, f"outside{lane}", tap.channel_bits, flags)
                as_float, as_pair = (
                    Mux(outside, 0, value),
                    Mux(outside, tap.zero.replicate(2), value),
                )
            with m.If(strobes.broadcast):
                bits = named(m, f"x{lane}", Mux(tap.ones, fp16.ONE, as_float))
                m.d.sync += unpack(operand_of(self.inputs, lane), bits)
            if config.int8:
                with m.If(strobes.broadcast_pairs):
                    bits = named(m, f"pair{lane}", as_pair)
                    m.d.sync += unpack_pair(self.inputs.pairs[lane], bits, tap.zero)

    def _ring(self, m: Module) -> list[list[Any]]:
        """The values of each row under the tile, from the tap's column on."""
        config, tap, read, count = self.config, self.tap, self.strobes.read, self.config.tile_rows
        bank_bits, banks = log2(count), []
        for index in range(count):
            m.submodules[f"bank{index}"] = bank = Memory(
                shape=len(self.contents), depth=RING_ROWS // count, init=[]
            )
            writer = bank.write_port()
            reader = bank.read_port()
            m.d.comb += [
                *assign(writer, addr=self.written[bank_bits:], data=self.contents),
                writer.en.eq(self.write & (self.written[:bank_bits] == index)),
                *assign(reader, addr=bank_row(tap.row, index, count), en=read),
            ]
            banks.append(reader.data)
        first = registered(m, "first_bank", tap.row[:bank_bits], read)
        column_bits = (
            log2(config.staged_values) if config.flat_tiles else shapes.KERNEL_COLUMN.width
        )
        column = registered(m, "tap_column", tap.column[:column_bits], read)
        rows = [select(m, f"line{y}", first, banks[y:] + banks[:y]) for y in range(count)]
        continued = -(-config.flat_positions // config.staged_values) * config.flat_tiles
        lines = []
        for y in range(min(count, config.lanes // TILE_WIDTHS[0])):
            line = Cat(rows[y : y + 1 + (y < continued)]) >> Cat(Const(0, 4), column)
            lines.append(values(named(m, f"shifted{y}", line[: len(self.contents)])))
        return lines

    def _pick(self, m: Module, lines: list[list[Any]]) -> None:
        with m.If(self.strobes.pick):
            for index, position in enumerate(self.positions):
                choices = []
                for width in self.config.tile_widths:
                    y, x = divmod(index, width)
                    # A position outside the tile is never read out, so any value will do.
                    line = lines[min(y, len(lines) - 1)]
                    choices += [line[x], line[2 * x if 2 * x < len(line) else x]]
                way = Cat(self.tap.stride[1], self.tap.layout)
                m.d.sync += position.eq(select(m, f"picked{index}", way, choices))
