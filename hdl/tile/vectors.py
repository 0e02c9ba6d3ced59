"""Operations on vectors of fp16 values."""

from typing import Any

from amaranth import Cat, Const, Value


def rotate_down(vector: Any, places: Any) -> Value:
    """Position i of the result has the value from position i + `places`, going round."""
    return Cat(vector, vector).bit_select(Cat(Const(0, 4), places), len(vector))


def run_mask(first: Any, count: Any, width: int) -> Value:
    """`count` ones from bit `first` up, wrapping round at `width`."""
    ones = ~(Const(-1, width).as_unsigned() << count[: width.bit_length()])[:width]
    moved = ones << first[: width.bit_length() - 1]
    return moved[:width] | moved[width:]


def widen(mask: Any) -> Value:
    """A mask of bits from a mask of bytes."""
    return Cat(bit.replicate(8) for bit in mask)


def values(vector: Any) -> list[Value]:
    return [vector[low : low + 16] for low in range(0, len(vector), 16)]
