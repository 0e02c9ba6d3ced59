"""Random fields of one task: its window, arithmetic, weights' format and axes."""

from dataclasses import replace
from typing import Any

from openane.isa.coefficients import (
    stored_steps,
)
from openane.isa.config import Config
from openane.isa.task import (
    FIELDS,
    MAX_KERNEL_WIDTH,
    Element,
    Place,
    PlanarMode,
    PlanarOp,
    Post,
    Reduce,
    Task,
    TaskType,
)
from openane.isa.views import (
    Shape,
    round_up,
)
from testbenches.stimulus import random_values
from testbenches.stimulus.choices import Choices

MAX_ELEMENTS, MAX_MACS, MAX_WEIGHTS = 2500, 50_000, 8000
STRETCHES = {"": 0, "win": 140, "hin": 70, "cin": 300, "cout": 300, "groups": 20}
"""One axis may be long, to cross tiles, passes and bursts while the task stays small."""
_WINDOW = "kw kh sx sy px py padding_mode"
_PLANAR_ONLY = """reduce op planar_modes post source1_negate source2_negate bias scale final_bias
    pre_scale final_scale planar_transpose"""
_NEURAL_ONLY = """ox oy ocg active_ne unicast unicast_cin neural_transpose
    kernel_type palette sparse op_mode bias_mode scale_mode nonlinear post_scale post_shift
    palette_bits block_octets int8_mode kernel_place kernel_zero small_source identity_kernel
    binary_point replicates format1_stream accumulator_bias gated"""


def window(choices: Choices, is_compact: bool) -> dict[str, int]:
    pick, chance = choices.pick, choices.chance
    kw = choices.integer("kw", 1, pick("widest", [1, 3, 3, 5, MAX_KERNEL_WIDTH]))
    kh = choices.integer("kh", 1, pick("highest", [1, 3, 3, 5, 9, 31]))
    if is_compact:
        left, top = choices.integer("px", 0, kw - 1), choices.integer("py", 0, kh - 1)
        return {"kw": kw, "kh": kh, "sx": 1, "sy": 1, "px": left, "py": top}
    return {
        "kw": kw,
        "kh": kh,
        "sx": 1 + chance("sx", 0.3),
        "sy": 1 + chance("sy", 0.3),
        "px": choices.integer("px", 0, 31 if chance("far left", 0.06) else kw - 1),
        "py": choices.integer("py", 0, 31 if chance("far up", 0.06) else kh - 1),
    }


def planar_arithmetic(choices: Choices, is_compact: bool, kind: str, chained: str | None) -> Task:
    flags: dict[str, Any] = {}
    for source in ("source1", "source2"):
        odds = {"relu": 0.2, "negate": 0.2}
        if source != chained:
            odds |= {f"broadcast_{axis}": 0.15 for axis in "whc"} | {"transpose": 0.2}
        flags |= {
            f"{source}_{flag}": int(choices.chance(f"{source}_{flag}", probability))
            for flag, probability in odds.items()
        }
    task = Task(
        task_type=int(TaskType[kind]),
        op=int(choices.pick("op", list(PlanarOp))),
        reduce=int(choices.pick("reduce", [Reduce.SUM, *Reduce])),
        planar_modes=int(choices.pick("mode", [PlanarMode.NONE, PlanarMode.NONE, *PlanarMode])),
        post=int(choices.pick("post", [Post.NONE, Post.NONE, *Post])),
        planar_transpose=int(choices.chance("transpose", 0.2)),
        bias=random_values.scalar(choices, "bias", 0),
        final_bias=random_values.scalar(choices, "final_bias", 0),
        scale=random_values.scalar(choices, "scale"),
        pre_scale=random_values.scalar(choices, "pre_scale"),
        final_scale=random_values.fp32_scalar(choices, "final_scale"),
        **flags,
    )
    if not task.pools:
        return task
    fields = window(choices, is_compact) | {f"source1_broadcast_{axis}": 0 for axis in "whc"}
    fields |= {"scale": task.scale & 0x7FFF, "pre_scale": task.pre_scale & 0x7FFF}
    fields |= {"padding_mode": choices.pick("padding", [1, 1, 0]), "source1_negate": 0}
    return with_fields(task, fields | {"reduce": 2, "planar_modes": task.planar_modes & 1})


def with_weight_format(choices: Choices, config: Config, task: Task, may_be_paired: bool) -> Task:
    formats = ["fp16"] * 4
    if config.compression:
        formats += ["palette", "palette", "int8", "integers", "blocks", "blocks"]
    if config.int8 and may_be_paired:
        formats += ["INT8 mode"] * 3
    task = replace(task, kernel_zero=random_values.zero_point(choices, "kernel_zero"))
    in_bytes = replace(task, kernel_type=int(Element.INT8), sparse=0)
    match choices.pick("weight format", formats):
        case "palette":
            return replace(task, palette=1, palette_bits=choices.pick("bits", [4, 8]), sparse=0)
        case "int8":
            return in_bytes
        case "integers":
            return replace(in_bytes, binary_point=0)
        case "blocks":
            octets = choices.pick("block_octets", [1, 2, 3, 4, 7, 32, 4095])
            return replace(in_bytes, block_octets=octets, ocg=task.ocg % 4)
        case "INT8 mode":
            paired_up = replace(in_bytes, int8_mode=1, source1_type=int(Element.INT8))
            return replace(paired_up, unicast=0, sparse=task.sparse)
    return task


def sized(choices: Choices, is_compact: bool, task: Task, limits: Shape | None) -> Task:
    """Draw the axes, then halve the longest until the task is small enough."""
    usual = {"groups": choices.pick("most groups", [1, 1, 3]), "cin": 12, "hin": 10, "win": 20}
    stretched = choices.pick("stretched", ["", "", "win", "cout", *STRETCHES])
    axes = {
        axis: choices.integer(axis, 1, STRETCHES[axis] if axis == stretched else most)
        for axis, most in (usual | {"cout": 24}).items()
    }
    if limits:
        axes |= dict(zip(usual, limits, strict=True))
    elif choices.chance("one position", 0.12):
        axes |= {"hin": 1, "win": 1}
    spare = [choices.pick(f"spare {axis}", [0, 0, 0, 1, 2, 5]) for axis in "hwc"]
    if is_compact:
        spare[1] = task.kw - 1 - task.px
    if choices.chance("whole sets of channels", 0.3) and not limits:
        axes |= {name: round_up(axes[name], 8) for name in ("cin", "cout")}
    while True:
        drawn = _with_axes(task, axes, spare, is_cin_free=limits is None)
        outputs = drawn.groups * drawn.cout * drawn.hout * drawn.wout * drawn.phases
        elements = max(outputs, drawn.groups * drawn.cin * drawn.hin * drawn.win)
        taps = (drawn.summed_channels if drawn.is_neural else 1) * drawn.kh * drawn.kw
        weights = drawn.groups * drawn.cout * drawn.phases * stored_steps(drawn)
        fits = elements <= MAX_ELEMENTS and outputs * taps <= MAX_MACS
        longer = [axis for axis in axes if axes[axis] > 1]
        if (fits and weights <= MAX_WEIGHTS) or not longer:
            return drawn
        longest = max(longer, key=lambda axis: (axis != stretched, axes[axis]))
        axes[longest] = axes[longest] * 2 // 3


def with_long_stream(choices: Choices, task: Task) -> Task:
    """More than 64 KiB of weights for core 0, in one pass or in several."""
    cout = choices.pick("long cout", [8, 21, 70])
    cores_log2 = choices.pick("long cores", [0, 0, 1])
    win = choices.pick("long win", [1, 2, 5])
    kernel = replace(task, kw=3, kh=3, px=1, py=1, unicast=0, active_ne=cores_log2, cout=cout)
    cin = (
        34_000 // (cout * kernel.phases * stored_steps(kernel)) + 1
    ) << task.int8_mode + cores_log2
    return replace(kernel, cin=cin, hin=1, win=win, hout=1, wout=win)


def with_noise(choices: Choices, task: Task) -> Task:
    """Random bits in fields that this task must ignore."""
    if not choices.chance("noise in unused fields", 0.25):
        return task
    names = (_PLANAR_ONLY if task.is_neural else _NEURAL_ONLY).split()
    if not (task.is_neural or task.pools):
        names += _WINDOW.split()
    if task.is_neural and not task.convolves:
        names += ["kernel_type", "kernel_zero", "block_octets"]
    if task.is_neural and task.gated:
        names.remove("pre_scale")
    if not task.palette:
        names.append("palette_bits")
    if not task.has_source2:
        names += [name for name in FIELDS if name.startswith("source2")]
    for operand in ("source1", "source2", "result"):
        place = getattr(task, f"{operand}_place")
        if place in (Place.MEMORY, Place.CHAIN):
            names += [name for name in FIELDS if name.startswith(f"{operand}_l2")]
        if place in (Place.L2, Place.CHAIN):
            parts = ("bar", "offset", "row", "channel", "group", "format", "interleave")
            names += [f"{operand}_{part}" for part in parts]
    if task.result_l2_interleave:
        names.remove("result_interleave")
    if task.has_source2 and task.source2_place == Place.MEMORY:
        names = [name for name in names if name != "source1_interleave"]
    rng = choices.rng("noise")
    return with_fields(task, {name: int(rng.integers(1 << FIELDS[name].width)) for name in names})


def _with_axes(task: Task, axes: dict[str, int], spare: list[int], *, is_cin_free: bool) -> Task:
    """Complete the axes. `spare` adds rows and columns of padding, and unread input channels."""
    task = with_fields(task, axes)
    if not (task.is_neural or task.pools):
        return replace(task, cout=task.cin, hout=task.hin, wout=task.win)
    if task.pools:
        task = replace(task, cout=task.cin)
    elif task.unicast and is_cin_free:
        task = replace(task, cin=task.cout * task.unicast_cin + spare[2])
    elif task.unicast:
        each = min(task.unicast_cin, task.cin)
        task = replace(task, unicast_cin=each, cout=max(1, task.cin // each - spare[2]))
    return replace(
        task,
        hout=max(1, (task.hin + task.py - task.kh) // task.sy + 1 + spare[0]),
        wout=max(1, (task.win + task.px - task.kw) // task.sx + 1 + spare[1]),
    )


def with_result_shape(task: Task, shape: Shape) -> Task:
    """A planar task that gives this shape, before any reduction."""
    groups, channels, rows, columns = shape
    hin = max(1, (rows - 1) * task.sy + task.kh - 2 * task.py)
    win = max(1, (columns - 1) * task.sx + task.kw - 2 * task.px)
    task = replace(task, groups=groups, cin=channels, cout=channels)
    return replace(task, hout=rows, wout=columns, hin=hin, win=win)


def with_fields(task: Task, fields: dict[str, Any]) -> Task:
    return replace(task, **fields)
