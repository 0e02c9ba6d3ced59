"""Counters: nested loops, things in flight, and whose turn it is."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from openane.hdl.lib.signals import named

Loop = tuple[Any, ...]


def nested_loops(m: Module, step: Any, *loops: Loop) -> list[Signal]:
    """Count through loops given innermost first as (counter, increment, limit, more limits...).

    Each counter runs from 0 while it is below its limits, and all wrap to 0 at the end. Item i of
    the result is high during the last step of loops 0 to i together.
    """
    ends: list[Signal] = []
    for counter, increment, *limits in loops:
        name, inner_end = f"next_{counter.name}", Cat(ends[-1:]).all()
        if is_fixed := isinstance(increment, int):  # a register keeps the adder off `ends`
            following = Signal(len(counter) + 1, init=increment, name=name)
        else:
            following = named(m, name, counter + increment)
        reached = Cat(following >= limit for limit in limits)
        is_last = named(m, f"last_{counter.name}", reached.any())
        ends.append(named(m, f"end_of_{counter.name}", inner_end & is_last))
        # In this order, going back to the start is the registers' own reset and takes no logic.
        with m.If(step & ends[-1]):
            m.d.sync += counter.eq(0)
            m.d.sync += following.eq(increment) if is_fixed else []
        with m.Elif(step & inner_end):
            m.d.sync += counter.eq(following)
            m.d.sync += following.eq(following + increment) if is_fixed else []
    return ends


def tally(m: Module, count: Signal, up: Any, down: Any) -> None:
    """Count up and down, with the late signals behind the adders and not before them."""
    with m.If(up != down):
        m.d.sync += count.eq(Mux(up, count + 1, count - 1))


def reorderable_loops(
    m: Module, step: Any, inner: Sequence[Loop], outer: Sequence[Loop], swapped: Any
) -> tuple[list[Signal], list[Signal], Signal]:
    """Two nests of loops, one inside the other, or the other way round if `swapped` is high.

    Returns each nest's own ends, which are high at its last step whether it moves or not, and the
    end of both. Of the two, the one that is inside moves at every `step`.
    """
    moves = [Signal(name=f"moves_{nest[0][0].name}") for nest in (inner, outer)]
    first, second = nested_loops(m, moves[0], *inner), nested_loops(m, moves[1], *outer)
    m.d.comb += moves[0].eq(step & Mux(swapped, second[-1], 1))
    m.d.comb += moves[1].eq(step & Mux(swapped, 1, first[-1]))
    return first, second, named(m, "end_of_both", first[-1] & second[-1])


def has_reached(pointer: Any, goal: Any) -> Value:
    """For pointers that wrap, and are never half as far apart as they can count."""
    return ~(pointer - goal)[len(pointer) - 1]


def take_turns(m: Module, turn: Signal, asking: Any) -> None:
    """Move `turn` to the next bit of `asking` that is set, going round."""
    for index in reversed(range(len(asking))):
        with m.If(asking[index]):
            m.d.sync += turn.eq(index)
    for index in reversed(range(1, len(asking))):
        with m.If(asking[index] & (turn < index)):
            m.d.sync += turn.eq(index)
