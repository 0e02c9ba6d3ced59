"""One lane of the planar engine's element-wise steps."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib.floats import Float, Format, choose, exceeds, from_struct
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import named, registered
from openane.isa.rules import among, two_sources
from openane.isa.task import PlanarOp, TaskType

WIDE = Format(precision=24, ties_to_even=True)
Operands = data.StructLayout({"a": 16, "b": 16, "gain": 16})
Numbers = stream.Signature(WIDE.layout)

Recipe = wiring.Signature(
    {
        "op": Out(shapes.field("op")),
        "has_gain": Out(1),
        "absolute": Out(1),  # of the operation's result
        "source1_relu": Out(1),
        "source1_negate": Out(1),
        "source2_relu": Out(1),
        "source2_negate": Out(1),
        "pre_scale": Out(WIDE.layout),
        "bias": Out(WIDE.layout),
        "scale": Out(WIDE.layout),
    }
)


def op_of(m: Module, task: Any) -> Any:
    """The task's operation. One that has none, or has a gain, adds."""
    has_op = two_sources(task) & (task.task_type != TaskType.OFFSET_GAIN)
    return registered(m, "op", Mux(has_op, task.op, PlanarOp.ADD))


def to_add(m: Module, a: Float, b: Float, op: Any, may_compare: Any = 1) -> dict[str, Float]:
    """The two terms of the operation's sum. For a maximum or a minimum, the loser is zero."""
    keeps_a = named(m, "keeps_a", exceeds(a, b) == (op == PlanarOp.MAXIMUM))
    compares = among(op, [PlanarOp.MAXIMUM, PlanarOp.MINIMUM]) & may_compare
    return {"left": a.zeroed(compares & ~keeps_a), "right": b.zeroed(compares & keeps_a)}


class Combiner(Reusable):
    """(op(a * pre_scale, b) + bias) * scale, one element a cycle.

    The operation is an addition followed by a multiplication, either of which may do nothing.

    Members
    -------
    recipe
        The operation and its constants. It may change only while the unit is empty.
    i
        fp16 operands. `gain` is the multiplication's factor if the recipe has one.
    o
        Results with 24 significant bits, in order.
    """

    module_name = "combiner"

    recipe: In(Recipe)
    i: In(stream.Signature(Operands))
    o: Out(Numbers)

    def build(self, m: Module) -> None:
        p, recipe = Pipeline(m, self.i, self.o), self.recipe
        sources = self.i.payload.shape()(*p.cut(sources=self.i.payload))
        a, b, gain = (
            WIDE.from_fp16(m, name, sources[name]).zeroed(relu & sources[name][15]).negated(negate)
            for name, relu, negate in (
                ("a", recipe.source1_relu, recipe.source1_negate),
                ("b", recipe.source2_relu, recipe.source2_negate),
                ("gain", recipe.source2_relu, 0),
            )
        )
        multiplies = recipe.op == PlanarOp.MULTIPLY
        second = p.keep("b", b.zeroed(multiplies))
        factor = p.keep("factor", choose(multiplies, b, choose(recipe.has_gain, gain, WIDE.one)))
        (a,) = p.cut(a=a)
        a = WIDE.multiply(p, "scaled", a, from_struct(recipe.pre_scale))

        a, b = p.cut(**to_add(m, a, second(), recipe.op))
        value = WIDE.add(p, "sum", a, b)
        squares = recipe.op == PlanarOp.SUM_SQUARED
        value = WIDE.multiply(p, "product", value, choose(squares, value, factor()))
        value = value._replace(negative=value.negative & ~recipe.absolute)
        value = WIDE.add(p, "biased", value, from_struct(recipe.bias))
        value = WIDE.multiply(p, "value", value, from_struct(recipe.scale))
        p.finish(value.bits())
