"""The accumulator bias: an fp16 constant that is added between the readout and the activation."""

from amaranth import Module, Mux
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib import fp16
from openane.hdl.lib.floats import HALF, to_fp16
from openane.hdl.lib.pipeline import Pipeline


class Offset(Reusable):
    """Add a constant to one fp16 value a cycle, in six stages. An infinity stays one.

    Members
    -------
    bias
        fp16. It may change only while the unit is empty.
    i, o
        Values in, and sums out.
    """

    module_name = "offset"

    bias: In(16)
    i: In(stream.Signature(16))
    o: Out(stream.Signature(16))

    def build(self, m: Module) -> None:
        p = Pipeline(m, self.i, self.o)
        is_infinite = p.keep("is_infinite", self.i.payload[10:15].all())
        negative = p.keep("negative", self.i.payload[15])
        value, bias = p.cut(
            value=HALF.from_fp16(m, "value", self.i.payload),
            bias=HALF.from_fp16(m, "bias", self.bias),
        )
        total = to_fp16(m, HALF.add(p, "total", value, bias))
        p.finish(Mux(is_infinite(), negative() << 15 | fp16.INFINITY, total))
