"""The lane as a core drives it, by strobes, with or without INT8 mode. All 36 bits are compared."""

import os
import random
from itertools import product
from typing import NamedTuple

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge

from openane.benches.failures import compare, half
from openane.benches.ports import drive, read
from openane.benches.streams import start
from openane.golden import fp16, int8, mac
from openane.isa.task import FP16_ONE

HAS_INT8 = hasattr(cocotb.top, "x_pair_0")
STROBES = [f"strobes_{name}" for name in ("multiply", "align", "add", "first", "capture")]
STROBES += ["pair_strobes_multiply", "pair_strobes_align"] * HAS_INT8
STAGES = 4
IS_LEAN = "LEAN" in os.environ
"""A compact engine's lane needs a cycle between two sums."""


class Step(NamedTuple):
    operands: dict
    strobes: str
    """The port that takes it through the first two stages."""
    term: int
    words: str


def halves(x, w):
    operands = {}
    for port, bits in {"x": x, "w": w}.items():
        field, fraction = bits >> 10 & 31, bits & 0x3FF
        operands[f"{port}_sign"], operands[f"{port}_exponent"] = bits >> 15, max(field, 1)
        operands[f"{port}_significand"] = (field > 0) << 10 | fraction
    return Step(operands, "strobes", int(mac.product(x, w)), f"{half(x)} * {half(w)}")


def pairs(x0, x1, w0, w1):
    operands = {"x_pair_0": x0, "x_pair_1": x1, "w_pair_0": w0, "w_pair_1": w1}
    x, w = np.reshape([x0, x1, w0, w1], (2, 1, 1, 2, 1))
    term = int8.matmul(np.zeros((1, 1), int), x, w).value.item()
    return Step(operands, "pair_strobes", term, f"int8 ({x0} * {w0} + {x1} * {w1})")


def random_halves(rng):
    return halves(*(int(fp16.encode(rng.gauss(0, 30))) for _ in "xw"))


def random_pairs(rng):
    return pairs(*(rng.randint(-255, 255) for _ in range(4)))


def show(value, overflow):
    return {0: f"{value} / 65536", 1: "saturation upwards", -1: "saturation downwards"}[overflow]


async def check(dut, sums):
    """Send the sums through back to back, between stalls in which the operands are noise."""
    await start(dut, *STROBES)
    rng, held = random.Random(0), None
    noise = [make(rng) for make in [random_halves, *[random_pairs] * HAS_INT8] for _ in range(8)]
    slots = []
    for steps in sums:
        slots += [(steps, index) for index in range(len(steps))] + [None] * IS_LEAN
    inside = [None] * STAGES
    for slot in [*slots, *[None] * STAGES]:
        while rng.random() < 0.2:
            drive(dut, **dict.fromkeys(STROBES, 0) | rng.choice(noise).operands)
            drive(dut, strobes_first=rng.getrandbits(1))
            await cycle(dut, held)
        inside = [slot, *inside[:-1]]
        drive(dut, **dict.fromkeys(STROBES, 0) | controls(*inside))
        await cycle(dut, held)
        if ends_sum(inside[-1]):
            steps = inside[-1][0]
            wanted = show(*map(int, mac.accumulate([each.term for each in steps])))
            held = f"`total` for {' + '.join(each.words for each in steps)}", wanted


def controls(multiplied, aligned, added, captured):
    """The ports for what is in each stage, which is None, or a sum and a step's index in it."""
    ports = {"strobes_capture": ends_sum(captured)}
    if multiplied:
        step = multiplied[0][multiplied[1]]
        ports |= step.operands | {f"{step.strobes}_multiply": 1}
    if aligned:
        ports[f"{aligned[0][aligned[1]].strobes}_align"] = 1
    if added:
        ports |= {"strobes_add": 1, "strobes_first": added[1] == 0}
    return ports


def ends_sum(slot):
    return slot is not None and slot[1] == len(slot[0]) - 1


async def cycle(dut, held):
    """`total` must show the last sum that was captured, in every cycle."""
    await RisingEdge(dut.clk)
    if held:
        total = (read(dut, "total") ^ 1 << 35) - (1 << 35)
        compare(*held, show(total, (total > mac.HIGHEST) - (total < mac.LOWEST)))


@cocotb.test(skip=not HAS_INT8)
async def int8_pairs_at_their_extremes(dut):
    await check(dut, [[pairs(*each)] for each in product((-255, -1, 0, 128, 255), repeat=4)])


@cocotb.test(skip=not HAS_INT8)
async def int8_pairs_saturate_at_both_edges(dut):
    sums = []
    for sign, step in product((1, -1), range(-2, 3)):
        # From 32,767 and 65,280 units, which is 256 short of 2**31.
        near = [halves(int(fp16.encode(sign * x)), FP16_ONE) for x in (32752, 15, 255 / 256)]
        sums.append([*near, pairs(sign * 128, step, 2, 1)])
        sums.append([*sums[-1], pairs(-sign * 255, 0, 255, 0)])
    await check(dut, sums)


@cocotb.test()
async def sums_saturate_at_both_edges_and_stay_so(dut):
    sums = []
    for sign, units in product((1, -1), range(254, 259)):
        steps = [(32752, 1), (15, 1), (255 / 256, 1), (units / 256, 1 / 256)]
        sums.append([halves(*fp16.encode(np.array([sign * x, w])).tolist()) for x, w in steps])
        sums.append([*sums[-1], halves(int(fp16.encode(-sign)), FP16_ONE)])
    await check(dut, sums)


@cocotb.test()
async def products_on_a_tie_round_away_from_zero(dut):
    ties = product(range(-15, 16, 2), (2.0**-8, -(2.0**-8)))
    await check(dut, [[halves(*fp16.encode(np.array([x / 512, w])).tolist())] for x, w in ties])


@cocotb.test()
async def every_pair_of_exponents(dut):
    rng, exponents = random.Random(0), product(range(32), repeat=2)
    operands = ([e << 10 | rng.getrandbits(16) & 0x83FF for e in each] for each in exponents)
    await check(dut, [[halves(*each)] for each in operands])


@cocotb.test()
async def sums_of_every_kind_of_step(dut):
    rng, kinds = random.Random(0), [random_halves, *[random_pairs] * HAS_INT8]
    lengths = [rng.randint(1, 6) for _ in range(150)]
    await check(dut, [[rng.choice(kinds)(rng) for _ in range(n)] for n in lengths])
