"""Recipes that feed chosen values to one unit and look at the bits that come out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from openane.golden import fp16
from openane.isa.errors import InputError
from openane.isa.layers import convolution_task, elementwise_task, one_task_program
from openane.isa.table_record import TABLE_HALFWORDS
from openane.isa.task import FIELDS, FP16_ONE, Nonlinear, PlanarOp, Task, TaskType
from openane.isa.views import Shape
from openane.runtime.engine import Engine
from openane.silicon.probes import record as as_
from openane.silicon.probes.record import Record

MAX_WIDTH = (1 << FIELDS["win"].width) - 1
MAX_CHANNELS = (1 << FIELDS["cin"].width) - 1
Tables = Mapping[str, np.ndarray]
Step = Callable[[Engine, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Plan:
    """A recipe that has been checked. `run` gives fp16 values, or one error figure."""

    gives: Literal["values", "max_abs_error", "relative_error"]
    run: Callable[[Engine], Any]
    values: int = 1
    elements: int = 0
    """Elements read and written, and `macs`, tell whether the RTL can be waited for."""
    macs: int = 0
    tests_arithmetic: bool = True
    """Otherwise it shows only what our own software packs or folds."""


def run_task(engine: Engine, task: Task, x: np.ndarray, **coefficients: Any) -> np.ndarray:
    program = one_task_program(task, **coefficients)
    return engine.run(program, x.reshape(program.inputs[0].shape)).outputs["y"]


def dot(recipe: Record, tables: Tables) -> Plan:
    x = recipe.get("x", lambda value: _repeated(value, MAX_CHANNELS))
    weights = np.full(len(x), recipe.get("w", as_.half), np.uint16)
    task = convolution_task((1, len(x), 1, 1), 1)
    return Plan("values", lambda engine: run_task(engine, task, x, weights=weights))


def planar_sum(recipe: Record, tables: Tables) -> Plan:
    x = recipe.get("x", lambda value: _repeated(value, MAX_WIDTH))
    task = elementwise_task((1, 1, 1, len(x)), task_type=TaskType.UNARY_REDUCE)
    return Plan("values", lambda engine: run_task(engine, task, x))


def map_values(recipe: Record, tables: Tables) -> Plan:
    x = _halves(recipe.get("x", as_.list_of(as_.half)))
    if len(x) > MAX_WIDTH:
        raise InputError(f"x has more than {MAX_WIDTH:,} values")
    steps = recipe.get("steps", as_.list_of(lambda value: _step(Record(value), tables)))

    def run(engine: Engine) -> np.ndarray:
        values = x.reshape(1, 1, 1, -1)
        for step in steps:
            values = step(engine, values)
        return values

    return Plan("values", run, len(x))


def sweep(recipe: Record, tables: Tables) -> Plan:
    step = bypass(recipe.get("activation", _activations(tables)), tables)
    reference = _REFERENCES[recipe.get("reference", as_.one_of(_REFERENCES))]
    low, high = recipe.get("range", as_.list_of(as_.number, 2))
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[np.isfinite(x) & (low <= fp16.VALUES) & (high >= fp16.VALUES)]
    if not len(x):
        raise InputError("range holds no fp16 value")
    x = np.resize(x, (1, 1, -(-len(x) // 256), 256))  # the last row repeats the first values

    def run(engine: Engine) -> float:
        return float(np.abs(fp16.decode(step(engine, x)) - reference(fp16.decode(x))).max())

    return Plan("max_abs_error", run, elements=2 * x.size)


def table_words(recipe: Record, tables: Tables) -> Plan:
    """Pack a table into a program, and read back the start of core 0's stream."""
    table = tables[recipe.get("table", as_.one_of(tables))]
    count = recipe.get("count", as_.count(TABLE_HALFWORDS))
    program = one_task_program(elementwise_task((1,) * 4, nonlinear=Nonlinear.TABLE), table=table)

    def run(engine: Engine) -> np.ndarray:
        loaded, [task] = engine.load(program), program.tasks
        address = loaded.request.bars[task.kernel_bar] + task.kernel_offset[0]
        return np.frombuffer(loaded.device.read_memory(address, 2 * count), np.float16)

    return Plan("values", run, count, tests_arithmetic=False)


def fold(recipe: Record, tables: Tables) -> Plan:
    """Compile s * (w * x + b) + c. It must become one task, whose weight and bias are read off."""
    # The other recipes start faster without the compiler.
    from openane.compiler.ir.graph import Graph, Model
    from openane.compiler.ops import arithmetic, products, shaping
    from openane.compiler.pipeline import build

    w, b, s, c = (recipe.get(key, as_.number) for key in "wbsc")

    def response(engine: Engine, x: float, bias: float, offset: float) -> float:
        source = shaping.placeholder("x", (1, 1, 1, 1))
        y = arithmetic.affine(products.conv(source, [[[[w]]]], np.array([bias])), s, offset)
        program, _ = build(Model(Graph((source,), {"y": y})), engine.config)
        return engine.run(program, x).outputs["y"].item() if program.task_count == 1 else math.nan

    def run(engine: Engine) -> np.ndarray:
        return np.array([response(engine, 1, 0, 0), response(engine, 0, b, c)], "f2")

    return Plan("values", run, 2, tests_arithmetic=False)


def bypass(activation: str, tables: Tables, scale: int = FP16_ONE, bias: int | None = None) -> Step:
    fields = {"nonlinear": _PLAIN.get(activation, Nonlinear.TABLE), "post_scale": scale}
    coefficients = {"table": tables.get(activation)}
    if bias is not None:  # a bypass reads its stream, and so meets the bias, only with scales
        fields |= {"bias_mode": 1, "scale_mode": 1}
        coefficients |= {"biases": _halves([bias]), "scales": _halves([FP16_ONE])}

    def step(engine: Engine, x: np.ndarray) -> np.ndarray:
        return run_task(engine, elementwise_task(_shape(x), **fields), x, **coefficients)

    return step


def _elementwise(function: str, b: int, scale: int, bias: int) -> Step:
    fields: dict[str, int] = {"task_type": TaskType.UNARY, "scale": scale, "bias": bias}
    if function != "none":
        fields |= {"task_type": TaskType.BINARY, "op": _FUNCTIONS[function]}
        fields |= {"source2_negate": int(function == "sub")}

    def step(engine: Engine, x: np.ndarray) -> np.ndarray:
        program = one_task_program(elementwise_task(_shape(x), **fields))
        inputs = {"x": x, "b": np.resize(_halves([b]), x.shape)}
        return engine.run(program, {t.name: inputs[t.name] for t in program.inputs}).outputs["y"]

    return step


def _step(step: Record, tables: Tables) -> Step:
    scale = step.get("scale", as_.half, FP16_ONE)
    bias = step.get("bias", as_.half, None)
    if step.get("op", as_.one_of(["bypass", "elementwise"])) == "bypass":
        made = bypass(step.get("activation", _activations(tables)), tables, scale, bias)
    else:
        function = step.get("fn", as_.one_of(["none", *_FUNCTIONS]))
        b = 0 if function == "none" else step.get("b", as_.half)
        made = _elementwise(function, b, scale, bias or 0)
    step.finish()
    return made


def _activations(tables: Tables) -> Callable[[Any], str]:
    return as_.one_of([*_PLAIN, *tables])


def _repeated(value: Any, most: int) -> np.ndarray:
    """The values of a list of [pattern, repeat] pairs."""
    values: list[int] = []
    for pattern, repeat in as_.list_of(as_.list_of(lambda each: each, 2))(value):
        bits, times = as_.list_of(as_.half)(pattern), as_.count(most)(repeat)
        if len(values) + len(bits) * times > most:
            raise InputError(f"one task sums at most {most:,} values")
        values += bits * times
    return _halves(values)


def _halves(bits: list[int]) -> np.ndarray:
    return np.array(bits, np.uint16).view(np.float16)


def _shape(x: np.ndarray) -> Shape:
    groups, channels, rows, columns = x.shape
    return groups, channels, rows, columns


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


_PLAIN: dict[str, int] = {"identity": Nonlinear.NONE, "relu": Nonlinear.RELU}
_FUNCTIONS = {
    "add": PlanarOp.ADD,
    "sub": PlanarOp.ADD,
    "mul": PlanarOp.MULTIPLY,
    "max": PlanarOp.MAXIMUM,
    "min": PlanarOp.MINIMUM,
    "sumsq": PlanarOp.SUM_SQUARED,
}
_REFERENCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * _sigmoid(x),
    "triangle": lambda x: np.sign(x) * np.maximum(0, 1 - 8 * np.abs(np.abs(x) - 1)),
}
