"""Random valid programs: every kind of task and every field, in a few thousand cycles each."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

import numpy as np

from openane.golden.tensors import scatter
from openane.isa.coefficients import (
    GROUP_ALIGNMENT,
    has_blocks,
)
from openane.isa.config import FULL_L2_BYTES, Config
from openane.isa.layers import copy_task
from openane.isa.program import FIRST_TENSOR_BAR, Program, Tensor, assemble
from openane.isa.registers import BARS
from openane.isa.task import (
    CORES,
    RADIX,
    Element,
    Nonlinear,
    OpMode,
    Padding,
    Place,
    Task,
    TaskType,
)
from openane.isa.views import (
    L2_ALIGNMENT,
    MEMORY_ALIGNMENT,
    Operand,
    Shape,
    View,
    element_shape,
    is_transposed,
    paired,
    round_up,
    stored_shape,
    view_fields,
    view_of,
)
from testbenches.stimulus import random_tasks, random_values
from testbenches.stimulus.choices import Choices
from testbenches.stimulus.random_streams import random_streams
from testbenches.stimulus.random_tasks import MAX_ELEMENTS, with_fields

MAX_STEPS = 4
WRAPPING_START = FULL_L2_BYTES - 0x140
PADDING = 0x7E55
"""A NaN between the elements of inputs, which spoils any result that it leaks into."""
NEURAL_KINDS = (*["CONVOLVE"] * 8, "BYPASS", "BYPASS", "MAX_POOL", "IDENTITY")
PLANAR_KINDS = (
    *[each.name for each in TaskType if TaskType.NEURAL < each < TaskType.LOOKUP],
    "BINARY",
)
CHAINS = ("TO_PLANAR", "TO_PLANAR", "TO_CORES", "TO_CORES")
_CHAINED_RESULT = {"result_place": int(Place.CHAIN), "result_dma": 0}


@dataclass(frozen=True)
class Case:
    program: Program
    inputs: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Stored:
    """A tensor that an earlier task wrote, with its shape in elements."""

    view: View
    shape: Shape
    element: int = Element.FP16

    @property
    def halfwords(self) -> Shape:
        return paired(self.shape) if self.element == Element.INT8 else self.shape

    @property
    def width(self) -> int:
        return self.view.width

    @property
    def size(self) -> int:
        return self.view.end(self.halfwords) - self.view.offset


def generate(choices: Choices | int, config: Config | None = None) -> Case:
    """The program for a seed, or for choices that the shrinker has lowered.

    It uses only the options that `config` has.
    """
    choices = choices if isinstance(choices, Choices) else Choices(choices)
    return _Builder(choices, config or Config()).build()


class _Builder:
    def __init__(self, choices: Choices, config: Config) -> None:
        self.choices, self.config = choices, config
        self.input_bar = choices.integer("input BAR", FIRST_TENSOR_BAR, BARS // 2)
        self.output_bar = choices.integer("output BAR", BARS // 2 + 1, BARS - 1)
        l2_start = choices.pick("L2 start", [0, 0, 0xFF00, 0xFFC00, 0x140000, WRAPPING_START])
        if config.l2_bytes < FULL_L2_BYTES:
            l2_start = l2_start * config.l2_bytes // FULL_L2_BYTES // 2 & -2
        self.wraps = l2_start == WRAPPING_START
        self.used = {None: l2_start, self.input_bar: 0, self.output_bar: 0}
        self.tasks: list[Task] = []
        self.constants = bytearray()
        self.fills: list[tuple[View, np.ndarray]] = []
        self.written: list[_Stored] = []
        self.to_show: list[_Stored] = []
        self.reading: list[View] = []
        self.is_compact = False
        """As in a compiled network: a window keeps the width, and tensors have no gaps."""

    def build(self) -> Case:
        choices = self.choices
        steps = [n for n in range(MAX_STEPS) if choices.chance(f"has step {n}", 0.5)]
        for step in steps or [0]:
            choices.scope, self.reading = f"step {step}: ", []
            self.is_compact = choices.chance("compact", 0.3)
            tasks = self._step()
            self.tasks += [random_tasks.with_noise(choices, task) for task in tasks]
        choices.scope, self.reading, self.is_compact = "look-up: ", [], False
        if self.config.lookups and choices.chance("wanted", 0.2):
            self.tasks.append(random_tasks.with_noise(choices, self._lookup()))
        choices.scope = ""
        for stored in self.to_show:  # L2 can be seen only through memory
            shown = self._layout(
                "shown", self.output_bar, stored.halfwords, stored.width, plain=True
            )
            self.tasks.append(copy_task(stored.view, shown, stored.shape, stored.element))

        source = np.full(self.used[self.input_bar] // 2 + 1, PADDING, np.uint16)
        for view, values in self.fills:
            scatter(source.view(np.uint8), view, values)
        x, y = (
            Tensor(name, bar, *[(self.used[bar] // 2 + 1,)] * 2, (2,))
            for name, bar in (("x", self.input_bar), ("y", self.output_bar))
        )
        program = assemble(self.tasks, inputs=[x], outputs=[y], constants=self.constants)
        return Case(program, {"x": source.view(np.float16)})

    def _step(self) -> list[Task]:
        """One task, or a chained pair. Tasks that prepare for it are added meanwhile."""
        kind = self.choices.pick("kind", NEURAL_KINDS + PLANAR_KINDS + CHAINS * self.config.chains)
        if kind == "TO_PLANAR":
            return self._chain_to_planar()
        if kind == "TO_CORES":
            return self._chain_to_cores()
        if kind in NEURAL_KINDS:
            task, earlier = self._neural(kind)
            return [self._with_streams(self._with_result(task, earlier))]
        return [self._with_result(*self._planar(kind))]

    def _lookup(self) -> Task:
        """Most indices name a row, in digits of either sign. The rest are any bits."""
        choices, rng = self.choices, self.choices.rng("indices")
        most = {"groups": 3, "cout": 30, "win": choices.pick("longest row", [1, 3, 70])}
        size = {axis: choices.integer(axis, 1, limit) for axis, limit in most.items()}
        rows = choices.integer("cin", 1, MAX_ELEMENTS // (size["groups"] * size["win"]))
        task = Task(task_type=int(TaskType.LOOKUP), cin=rows, wout=size["win"], **size)
        task = self._with_source(task, "source1", None, 1, may_keep=False)
        task = self._with_source(task, "source2", None, 1)
        digits = self.fills[-1][1].view(np.float16).reshape(-1, 2)
        numbers, high = rng.integers(-1, rows + 1, len(digits)), rng.integers(-1, 2, len(digits))
        high += numbers // RADIX
        named = np.stack([high, numbers - RADIX * high], 1) + rng.choice([0, 0, 0.5], digits.shape)
        digits[:] = np.where(rng.random((len(digits), 1)) < 0.8, named.astype(np.float16), digits)
        bar = None if choices.chance("result in L2", 0.35) else self.output_bar
        shape = stored_shape(task, "result")
        self._note(stored := _Stored(self._layout("result", bar, shape), shape), "result")
        return with_fields(task, view_fields("result", stored.view))

    def _chain_to_planar(self) -> list[Task]:
        choices = self.choices
        first, _ = self._neural(choices.pick("first", NEURAL_KINDS), feeds=True)
        first = self._with_streams(replace(first, **_CHAINED_RESULT, neural_transpose=0))
        choices.scope += "second: "
        kind = choices.pick("kind", [each for each in PLANAR_KINDS if each != "POOL"])
        has_choice = kind in ("BINARY", "BINARY_REDUCE")
        chained = choices.pick("chained", ["source1", "source2"]) if has_choice else "source1"
        second, earlier = self._planar(kind, element_shape(first, "result"), chained)
        return [first, self._with_result(second, earlier)]

    def _chain_to_cores(self) -> list[Task]:
        choices = self.choices
        second, _ = self._neural(choices.pick("second", NEURAL_KINDS), is_fed=True)
        scope, choices.scope = choices.scope, choices.scope + "first: "
        kind = choices.pick("kind", [each for each in PLANAR_KINDS if "REDUCE" not in each])
        first, _ = self._planar(kind, element_shape(second, "source1"))
        choices.scope = scope
        first = replace(first, **_CHAINED_RESULT, planar_transpose=0)
        return [first, self._with_streams(self._with_result(second, None))]

    def _neural(
        self, kind: str, *, feeds: bool = False, is_fed: bool = False
    ) -> tuple[Task, _Stored | None]:
        """A task with its source, and that source if the result may replace it."""
        choices, convolves = self.choices, kind == "CONVOLVE"
        pick, chance = choices.pick, choices.chance
        window = random_tasks.window(choices, self.is_compact)
        if kind in ("BYPASS", "IDENTITY"):
            shifts = {name: window[name] for name in ("sx", "sy")} | {"px": 1, "py": 2}
            window = {name: each for name, each in shifts.items() if chance(f"has {name}", 0.2)}
        replicates = int(not is_fed and chance("replicates", 0.15))
        task = Task(
            op_mode=int(OpMode.CONVOLVE if kind == "IDENTITY" else OpMode[kind]),
            identity_kernel=int(kind == "IDENTITY"),
            unicast=int(not convolves or chance("unicast", 0.25)),
            unicast_cin=pick("unicast_cin", [1, 1, 2, 3, 5]) if convolves else 1,
            ocg=pick("ocg", [0, 1, 2, 3, 3, 4, 4, 5, 6, 7]),
            active_ne=pick("active_ne", [0, 1, 2, 3, 4, 4]),
            sparse=int(chance("sparse", 0.3)),
            small_source=int(chance("small source", 0.3)),
            format1_stream=int(chance("format 1", 0.15)),
            bias_mode=int(kind != "IDENTITY" and chance("bias", 0.5)),
            scale_mode=int(chance("scale", 0.3)),
            nonlinear=int(pick("nonlinear", [Nonlinear.NONE, *Nonlinear])),
            post_scale=random_values.scalar(choices, "post_scale"),
            neural_transpose=int(chance("transpose", 0.2)),
            replicates=replicates,
            padding_mode=int(Padding.REPLICATE) * replicates,
            **window,
        )
        if self.config.gates and task.nonlinear == Nonlinear.TABLE and chance("gated", 0.4):
            stretch = random_values.scalar(choices, "stretch") & 0x7FFF
            task = replace(task, gated=1, pre_scale=min(stretch, 0x7BFF))
        if task.op_mode == OpMode.CONVOLVE and chance("offset", 0.1 if convolves else 0.7):
            bias = int(random_values.values(choices, "accumulator_bias", 1)[0])
            task = replace(task, accumulator_bias=bias, scale_mode=0, post_scale=Task().post_scale)
        interleave = 1 if is_fed else self._source_interleave()
        earlier = None if is_fed or interleave > 1 else self._earlier("source1")
        is_fp16 = is_fed or interleave > 1
        task = task if is_fp16 else self._typed(task, "source1", earlier)
        if convolves:
            may_be_paired = not is_fp16 and (earlier is None or earlier.element == Element.INT8)
            task = random_tasks.with_weight_format(choices, self.config, task, may_be_paired)
        if convolves and not feeds and not has_blocks(task) and chance("upsamples", 0.2):
            ox, oy = pick("upsampling", [(2, 2), (2, 1), (1, 2)])
            task = replace(task, ox=ox, oy=oy, ocg=task.ocg % 6, kh=min(task.kh, 30))
        if convolves and earlier is None and chance("longer than KMem", 0.03):
            task = random_tasks.with_long_stream(choices, task)
        else:
            task = self._sized(task, earlier.shape if earlier else None)
        if is_fed:
            return replace(task, source1_place=int(Place.CHAIN), source1_dma=0), None
        task = self._with_source(task, "source1", earlier, interleave)
        unshifted = (task.sx, task.sy, task.px, task.py, task.neural_transpose) == (1, 1, 0, 0, 0)
        inside = task.wout <= task.win and task.hout <= task.hin
        return task, earlier if kind in ("BYPASS", "IDENTITY") and unshifted and inside else None

    def _planar(
        self, kind: str, shape: Shape | None = None, chained: str | None = None
    ) -> tuple[Task, _Stored | None]:
        """Likewise. In a chain, its `shape` is given, and perhaps which source is `chained`."""
        task = random_tasks.planar_arithmetic(self.choices, self.is_compact, kind, chained)
        interleave = self._source_interleave()
        is_free = shape is None and interleave == 1
        earlier = self._earlier("source1") if is_free else None
        if interleave == 1 and chained != "source1":
            task = self._typed(task, "source1", earlier)
        if shape:
            task = random_tasks.with_result_shape(task, shape)
        elif earlier:
            g, c, h, w = earlier.shape
            task = self._sized(task, (g, w, h, c) if task.source1_transpose else earlier.shape)
        else:
            task = self._sized(task, None)
        if chained == "source1":
            task = replace(task, source1_place=int(Place.CHAIN), source1_dma=0)
        else:
            task = self._with_source(task, "source1", earlier, interleave)
        if chained == "source2":
            task = replace(task, source2_place=int(Place.CHAIN))
        elif task.has_source2:
            second = None
            if interleave == 1:
                wanted = stored_shape(task, "source2")
                second = self._earlier("source2", wanted, task.source2_transpose)
                task = self._typed(task, "source2", second)
            task = self._with_source(task, "source2", second, interleave)
        whole = (task.groups, task.cin, task.hin, task.win)
        turned = task.source1_transpose or task.planar_transpose
        is_plain = not (turned or task.reduces or task.pools)
        return task, earlier if is_plain and element_shape(task, "source1") == whole else None

    def _sized(self, task: Task, limits: Shape | None) -> Task:
        return random_tasks.sized(self.choices, self.is_compact, task, limits)

    def _source_interleave(self) -> int:
        return self.choices.pick("source interleave", [1] * 14 + [2, 4, 8])

    def _typed(self, task: Task, operand: Operand, like: _Stored | None = None) -> Task:
        """Give an operand a zero point, and the type of `like` or else a random one."""
        narrow = [Element.BYTE, *[Element.INT8] * (2 - 2 * is_transposed(task, operand))]
        types = [Element.FP16] * 8 + narrow * self.config.int8
        element = like.element if like else self.choices.pick(f"{operand} type", types)
        fields = {f"{operand}_type": int(element)}
        if element == Element.INT8 and operand != "result":
            fields[f"{operand}_transpose"] = 0
        zero = random_values.zero_point(self.choices, f"{operand}_zero")
        return with_fields(task, fields | {f"{operand}_zero": zero})

    def _earlier(
        self, name: str, at_least: Shape = (1, 1, 1, 1), turned: int = 0
    ) -> _Stored | None:
        fitting = [each for each in self.written if all(np.greater_equal(each.shape, at_least))]
        fitting = [each for each in fitting if each.element != Element.INT8 or not turned]
        if fitting and self.choices.chance(f"{name} is chained", 0.55):
            return self.choices.pick(f"{name} from", fitting[::-1])
        return None

    def _with_source(
        self,
        task: Task,
        operand: Operand,
        earlier: _Stored | None,
        interleave: int,
        *,
        may_keep: bool = True,
    ) -> Task:
        width = _width(task, operand)
        choices, shape, keep = self.choices, stored_shape(task, operand), None
        elements = (element_shape(task, operand), getattr(task, f"{operand}_type"))
        if earlier:
            view = earlier.view
        else:
            view = self._layout(operand, self.input_bar, shape, width, interleave)
            is_fp16 = elements[1] == Element.FP16
            draw = random_values.values if is_fp16 else random_values.byte_pairs
            values = draw(choices, f"{operand} values", prod(shape))
            self.fills.append((view, values.astype(f"u{width}").reshape(shape)))
            if choices.chance(f"{operand} through L2", 0.2):
                fetched, view = view, self._layout(f"{operand} in L2", None, shape, width)
                self.tasks.append(copy_task(fetched, view, *elements))
        may_keep &= operand == "source1" and view.bar is not None
        if may_keep and choices.chance("keep", 0.2):
            keep = self._layout("kept", None, shape, width)
            self._note(_Stored(keep, *elements), "kept")
            self.reading.append(keep)
        self.reading.append(view)
        return with_fields(
            task, view_fields(operand, view, keep=keep) | {"source1_interleave": interleave}
        )

    def _with_result(self, task: Task, source: _Stored | None) -> Task:
        """`source` is given if the result may replace it element for element."""
        choices = self.choices
        readers = [view.offset for view in self.reading if source and view.bar == source.view.bar]
        if source and readers.count(source.view.offset) == 1 and choices.chance("in place", 0.6):
            return with_fields(
                self._typed(task, "result", source), view_fields("result", source.view)
            )
        task = self._typed(task, "result")
        may_scale = task.is_neural and task.int8_mode and not task.accumulator_bias
        if may_scale and choices.chance("sums as integers", 0.7):
            task = replace(task, post_scale=choices.pick("gain", [0x5800, 0x4C00, 0x6400, 0x7800]))
        shape, elements = (
            stored_shape(task, "result"),
            (element_shape(task, "result"), task.result_type),
        )
        bar = None if choices.chance("result in L2", 0.35) else self.output_bar
        interleave = choices.pick("interleave", [1] * 9 + [2, 4, 8])
        if task.result_type != Element.FP16 or (bar is None and not self.config.l2_kernels):
            interleave = 1
        stored = _Stored(
            self._layout("result", bar, shape, _width(task, "result"), interleave), *elements
        )
        unread = [
            each
            for each in self.written
            if each.view.bar == bar and each.size >= stored.size
            if all((view.bar, view.offset) != (bar, each.view.offset) for view in self.reading)
        ]
        if bar is None and interleave > 1:  # no source can read it, so show all that it spans
            self._watch(stored)
        elif unread and choices.chance("overwrites", 0.3):
            self.written.remove(unread[-1])
            stored = replace(stored, view=replace(stored.view, offset=unread[-1].view.offset))
            self._note(stored)
        else:
            self._note(stored, "result")
        return with_fields(task, view_fields("result", stored.view))

    def _note(self, stored: _Stored, guard: str = "") -> None:
        """Offer a tensor to later tasks. In L2, perhaps also watch the gaps between its rows."""
        if stored.view.interleave == 1:
            self.written.append(stored)
        if stored.view.bar is not None:
            return
        if guard and stored.size < 4 * MAX_ELEMENTS and self.choices.chance(f"{guard} gaps", 0.4):
            self._watch(stored)
        else:
            self.to_show.append(stored)

    def _watch(self, stored: _Stored) -> None:
        """Fill the L2 that a tensor will span, and show all of it at the end."""
        for start in range(0, stored.size, 4 * MAX_ELEMENTS):
            shape = (1, 1, 1, -(-min(stored.size - start, 4 * MAX_ELEMENTS) // 2))
            span = _Stored(View(None, (stored.view.offset + start) % FULL_L2_BYTES), shape)
            filler = self._layout("filler", self.input_bar, shape, plain=True)
            self.tasks.append(copy_task(filler, span.view, shape))
            self.to_show.append(span)

    def _layout(
        self,
        name: str,
        bar: int | None,
        shape: Shape,
        width: int = 2,
        interleave: int = 1,
        *,
        plain: bool = False,
    ) -> View:
        """Room for a tensor, with its outer axes in any order and any even gaps between them."""
        choices, alignment = self.choices, L2_ALIGNMENT if bar is None else MEMORY_ALIGNMENT
        gaps, order, start = [0] * 4, (2, 1, 0), self.used[bar]
        if self.is_compact:
            alignment = 2
        elif not plain:
            style = choices.pick(f"{name} layout", ["aligned", "aligned", "packed", "gaps"])
            alignment = alignment if style == "aligned" else 2
            if style == "gaps":
                gaps = [2 * choices.integer(f"{name} gap {n}", 0, 19) for n in range(4)]
            order = choices.pick(f"{name} order", [order] * 4 + [(1, 2, 0), (0, 1, 2), (2, 0, 1)])
            if choices.chance(f"{name} crosses 4 KiB", 0.15):
                start = round_up(start + 128, 4096) - 128
        if bar is None and not plain and choices.chance(f"{name} as Apple's", 0.25):
            alignment, gaps, order = L2_ALIGNMENT, [0] * 4, (1, 2, 0)
        sizes = (shape[0], -(-shape[1] // interleave), shape[2])
        strides, reach = [0] * 3, width * shape[3] * interleave
        for axis in order:
            strides[axis] = round_up(reach, alignment) + gaps[axis]
            reach = strides[axis] * sizes[axis]
        view = View(bar, round_up(start, alignment) + gaps[3], *strides, interleave, width)
        self.used[bar] = round_up(view.end(shape), 2)
        return view if bar is not None else replace(view, offset=view.offset % FULL_L2_BYTES)

    def _with_streams(self, task: Task) -> Task:
        choices, has_table = self.choices, task.nonlinear == Nonlinear.TABLE
        if not (streams := random_streams(choices, task)):
            return task
        gap = choices.pick("stream gap", [0] * 5 + [2, 22, 1, 37])
        padded = [bytes(gap) + stream + bytes(-len(stream) % GROUP_ALIGNMENT) for stream in streams]
        starts = np.cumsum([0, *map(len, padded)]).tolist()
        contents = b"".join(padded)
        # A copy of fp16 rewrites NaN and -0, which would corrupt sparse masks and a table's mode.
        can_copy = len(contents) < 4000 and (self.config.int8 or not (task.sparse or has_table))
        if can_copy and choices.chance("run-time stream", 0.3):
            task, base = self._copied_at_run_time(task, contents + bytes(len(contents) % 2))
        else:
            self.constants += bytes(-len(self.constants) % GROUP_ALIGNMENT)
            base = len(self.constants)
            self.constants += contents
        unused = (0,) * (CORES - len(streams))
        return replace(
            task,
            kernel_enable=(1,) * len(streams) + unused,
            kernel_offset=tuple(base + start + gap for start, _ in pairwise(starts)) + unused,
            kernel_size=tuple(map(len, streams)) + unused,
        )

    def _copied_at_run_time(self, task: Task, contents: bytes) -> tuple[Task, int]:
        """Let the task just before write the coefficients, as in a product of two tensors."""
        shape = (1, 1, 1, len(contents) // 2)
        source = self._layout("streams", self.input_bar, shape, plain=True)
        is_chained = task.feeds_chain or task.reads_chain
        in_l2 = self.config.l2_kernels and not (self.wraps or is_chained)
        in_l2 = in_l2 and self.choices.chance("streams in L2", 0.6)
        copy = self._layout("streams", None if in_l2 else self.output_bar, shape, plain=True)
        self.fills.append((source, np.frombuffer(contents, np.uint16).reshape(shape)))
        elements = (shape, Element.FP16)
        if task.sparse or task.int8_mode or task.nonlinear == Nonlinear.TABLE:
            elements = ((1, 2, 1, shape[3]), Element.INT8)
        self.tasks.append(copy_task(source, copy, *elements))
        bar = self.choices.integer("unused BAR", 0, BARS - 1) if in_l2 else self.output_bar
        task = replace(task, kernel_bar=bar, kernel_place=int(in_l2))
        return replace(task, tde=1, producer=len(self.tasks) - 1), copy.offset


def _width(task: Task, operand: Operand) -> int:
    return view_of(task, operand).width
