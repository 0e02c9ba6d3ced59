"""Directed programs for the arithmetic edges that random values almost never reach."""

from dataclasses import replace

import numpy as np

from openane.golden import int8
from openane.isa.config import CONFIGS
from openane.isa.descriptor import encode
from openane.isa.layers import convolution_task, elementwise_task, one_task_program
from openane.isa.program import Buffer, Pointer
from openane.isa.table_record import TABLE_HALFWORDS, Halfword
from openane.isa.task import Element, Nonlinear, PlanarMode, PlanarOp, Post, TaskType
from testbenches.stimulus.program_generator import Case, generate
from testbenches.stimulus.random_values import EDGES, MODE_WORDS

MINUS_ONE, LARGE = 0xBC00, 0x7000
FP32_JUST_OVER_ONE = 0x3F800001
SIGNED_EDGES = np.array([*EDGES, *(bits | 0x8000 for bits in EDGES)], np.uint16).view("f2")
LOWEST_BITS = {
    "bias": {"bias": MINUS_ONE, "scale": LARGE},
    "scale": {"scale": 0x3C01, "final_bias": MINUS_ONE},
    "final scale": {"final_scale": FP32_JUST_OVER_ONE, "final_bias": MINUS_ONE},
    "first scale": {"pre_scale": 0x3BFF, "scale": 0x3C01, "final_bias": MINUS_ONE},
}


def _binary(x, b, **fields):
    x, b = (each[None, None].astype("f2") for each in np.broadcast_arrays(x, b))
    task = elementwise_task(x.shape, task_type=TaskType.BINARY, **fields)
    return Case(one_task_program(task), {"x": x, "b": b})


def _lowest_of_24_bits(**fields):
    """Sums a few units of 2**-24 from 1, from which 1 is then taken to show those units."""
    x = 1 - np.array([0, 0, 2, 2])[:, None] * 2.0**-11
    return _binary(x, np.arange(1024) * np.array([1, -1, 1, -1])[:, None] * 2.0**-24, **fields)


def _ends_of_the_accumulator():
    """Sums within two units of either end of Q16.16, which half their value would still show."""
    nearly = [32752, 15.9921875, 2.0**-7 - 2.0**-13]
    terms = np.array([[*nearly, units * 2.0**-16] for units in range(5, 12)])
    x = np.concatenate([terms, -terms]).T.reshape(1, 4, 1, -1)
    task = convolution_task(x.shape, 1, post_scale=0x3800)
    return Case(one_task_program(task, weights=np.ones(4, "f2")), {"x": x.astype("f2")})


def _largest_quantised(zero):
    """In INT8 mode, bytes at one end of their range and zero points at the other."""
    types = {"source1_type": Element.INT8, "kernel_type": Element.INT8, "int8_mode": 1}
    task = convolution_task((1, 4, 1, 3), 2, source1_zero=zero, kernel_zero=zero, **types)
    far = ~int8.signed(zero)
    program = one_task_program(task, weights=np.array([[far] * 4, [far, 0, -1, 1]], "i1"))
    return Case(program, {"x": np.full((1, 2, 1, 6), far, "i1").view("f2")})


def _widest_window(**fields):
    """Rows of input that fill the staged row, with padding at either end."""
    rng = np.random.default_rng(0)
    task = convolution_task((1, 1, 12, 70), 1, kw=16, px=9, sx=2, wout=40, active_ne=0, **fields)
    program = one_task_program(task, weights=rng.uniform(0.5, 1, 16).astype("f2"))
    values = rng.standard_normal(program.inputs[0].shape).astype("f2")
    if task.source1_type == Element.INT8:  # counts of every length
        shifts = rng.integers(8, size=2 * values.size).astype("i1")
        stored = (np.frombuffer(rng.bytes(len(shifts)), "i1") >> shifts) + np.int8(3)
        values = stored.view("f2").reshape(values.shape)
    return Case(program, {"x": values})


def _every_size_of_weight():
    """Each int8 weight has a scale of its own, and is shown alone by a large and a small input."""
    rng, count = np.random.default_rng(0), 96
    x = np.concatenate([np.eye(count) * 1024, np.eye(count) / 4], axis=1)[None, :, None]
    task = convolution_task(x.shape, 8, kernel_type=Element.INT8, block_octets=1, active_ne=0)
    weights = rng.integers(-128, 128, (8, count)) >> rng.integers(8, size=(8, count))
    scales = rng.integers(1 << 16, size=(8, count), dtype="u2")
    scales[:, ::2] &= 0x8FFF  # many products are subnormal
    program = one_task_program(task, weights=weights.astype("i1"), block_scales=scales)
    return Case(program, {"x": x.astype("f2")})


def _sweep(table=None, **fields):
    """A bypass of every eleventh bit pattern, in rows that a compact engine can take."""
    x = np.arange(0, 1 << 16, 11, dtype="u2").view("f2").reshape(1, 1, 6, -1)
    return Case(one_task_program(elementwise_task(x.shape, **fields), table=table), {"x": x})


def _table_sweep(mode, resolution=2):
    record = np.random.default_rng(mode).standard_normal(TABLE_HALFWORDS).astype("f2").view("u2")
    places = [Halfword.LOWEST, Halfword.HIGHEST, Halfword.RESOLUTION, Halfword.MODE]
    record[places] = 0xF000, 0x7000, resolution % (1 << 16), mode
    return _sweep(record, nonlinear=Nonlinear.TABLE)


def _subnormal_constants():
    """Each of the planar engine's constants with each length, beside others that show it.

    One that is normalised wrongly keeps its value, and shows only where a sum nearly cancels.
    """
    rng = np.random.default_rng(0)
    large, nearly = 2048 * rng.uniform(1, 2, 24), -rng.uniform(0.5, 2, 24)
    for length in range(1, 12):
        bits = 0x5A5 >> 11 - length
        constant = bits * 2.0**-24
        x = np.r_[0, 0, 1, -1.5, 1024, 2.0**-24, large, nearly * constant][None]
        b = np.r_[np.zeros(6), nearly * large * constant, np.zeros(24)]
        for name in ("bias", "scale", "final_bias", "pre_scale"):
            yield f"{name} of {length} bits", _binary(x, b, **{name: bits})


def _sums_beside_a_tie(power):
    """2**power times 1 + 2**-24 + 2**-k, whose rounding to 24 bits only the last term decides."""
    powers = np.array([(0, -24, -k) for k in range(25, 49)])[None, :, None]
    x, b = 2.0 ** (powers // 2), 2.0 ** (powers - powers // 2)
    scales = {"scale": 15 + power << 10, "final_scale": 127 - power << 23, "final_bias": MINUS_ONE}
    task = elementwise_task(
        x.shape, task_type=TaskType.BINARY_REDUCE, op=PlanarOp.MULTIPLY, **scales
    )
    return Case(one_task_program(task), {"x": x.astype("f2"), "b": b.astype("f2")})


def _two_long_passes(channels, columns):
    """Of eight output channels each, on one core. 4,096 input channels make a pass of 64 KiB.

    A longer pass is fetched again for each job. Of two that do not fit together, the second must
    wait until the lanes have finished with the first.
    """
    rng, shape = np.random.default_rng(0), (1, channels, 1, columns)
    task = convolution_task(shape, 16, active_ne=0)
    program = one_task_program(task, weights=rng.standard_normal((16, channels)).astype("f2"))
    return Case(program, {"x": rng.standard_normal(shape).astype("f2")})


def _chain_through_another_bar(bar=31):
    """The second descriptor lies in a buffer of its own."""
    cases = (generate(seed, CONFIGS["small"]) for seed in range(100))  # these need no optional unit
    case = next(each for each in cases if each.program.task_count == 2)
    program = case.program
    (_, words, first), (place, second_words, _) = program.descriptors
    first = replace(first, next_bar=bar, next_pointer=64)
    head = encode(first, short=words < len(encode(first)) // 4).ljust(place.offset, b"\0")
    text, *others = program.buffers
    hidden = head + bytes(4 * second_words) + text.data[place.offset + 4 * second_words :]
    moved = Buffer(1024, bytes(64) + program.read(place, 4 * second_words))
    buffers = (replace(text, data=hidden), *others, moved)
    assert bar not in program.bars
    bars = {**program.bars, bar: Pointer(len(buffers) - 1)}
    return replace(case, program=replace(program, buffers=buffers, bars=bars))


def edge_programs() -> dict[str, Case]:
    pairs = SIGNED_EDGES, SIGNED_EDGES[:, None]
    return {
        **{f"edge pairs, {op.name}": _binary(*pairs, op=op) for op in PlanarOp},
        **{f"edge pairs, {post.name}": _binary(*pairs, post=post) for post in Post if post},
        **{
            f"24 bits, {op.name}, {name}": _lowest_of_24_bits(op=op, **fields)
            for op in (PlanarOp.ADD, PlanarOp.SUM_SQUARED)
            for name, fields in LOWEST_BITS.items()
        },
        "ends of the accumulator": _ends_of_the_accumulator(),
        **{f"int8 values from {zero:#x}": _largest_quantised(zero) for zero in (0x7F, 0x80)},
        "every size of weight": _every_size_of_weight(),
        "every size of int8 result": _sweep(result_type=Element.INT8, result_zero=5),
        **{f"scale {bits:#x}": _sweep(post_scale=bits) for bits in (0x0003, 0x2555, 0xD7FF)},
        **{f"table mode {mode:#x}": _table_sweep(mode) for mode in MODE_WORDS},
        **{f"table resolution {r}": _table_sweep(1, r) for r in (-128, -40, 15, 31, 32, 64, 127)},
        **{
            f"accumulator bias {bits:#x}": _sweep(
                op_mode=0, identity_kernel=1, accumulator_bias=bits
            )
            for bits in (0x0011, 0x068E, 0x8000 | 11 * 1400, 0xF800)
        },
        "every size of byte result": _sweep(result_type=Element.BYTE),
        **{
            f"edge pairs, {mode.name} mode": _binary(*pairs, planar_modes=mode)
            for mode in PlanarMode
        },
        **dict(_subnormal_constants()),
        **{f"sums near 2**{n}": _sums_beside_a_tie(n) for n in (-14, -7, -2, -1, 0, 1, 4, 13)},
        "passes beyond KMem": _two_long_passes(4100, 2),
        "passes that wait for room in KMem": _two_long_passes(2200, 8),
        "widest window": _widest_window(),
        "widest int8 window": _widest_window(source1_type=Element.INT8, source1_zero=3),
        "a chain through another BAR": _chain_through_another_bar(),
    }
