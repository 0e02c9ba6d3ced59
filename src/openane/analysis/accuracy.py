"""A model's outputs on the engine against float32, and where a large error begins."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from openane.analysis.comparison import LayerError, compare_layers, is_filled, uses_fills
from openane.analysis.references import graph_reference
from openane.compiler import check_form
from openane.compiler.backend.emission import Probe
from openane.compiler.dump import clear, dump_files
from openane.compiler.errors import about
from openane.compiler.frontends.part import Part
from openane.compiler.frontends.sources import Source, name_of
from openane.compiler.ir.constants import ENGINE_INFINITY, rounded
from openane.compiler.ir.evaluate import evaluate
from openane.compiler.ir.graph import Graph, Model, Node
from openane.compiler.ir.operations import Compare, Quantize
from openane.compiler.pipeline import build, read_with_samples
from openane.compiler.samples import Samples, by_name, samples_for
from openane.isa.config import Config, load_config
from openane.isa.errors import InputError, caution
from openane.isa.files import PathLike
from openane.isa.program import Program
from openane.runtime.engine import Engine, Result
from openane.runtime.inputs import Inputs
from openane.runtime.troubles import attach_check

TOLERANCE = 0.02
_NAMED_LAYERS = 5
_FAINT = 2.0**-18
"""Below this, fp16 has fewer than seven bits."""


@dataclass(frozen=True)
class Accuracy:
    """`error` is the relative error of `output`, which is the worst one.

    Above 2%, `node` is where the error begins and `cause` says what that node does.
    """

    error: float
    output: str
    node: str | None = None
    cause: str | None = None

    @property
    def warning(self) -> str | None:
        if self.error <= TOLERANCE:
            return None
        where = f" The error begins at '{self.node}', which {self.cause}." if self.node else ""
        return f"output '{self.output}' differs from float32 by {self.error:,.1%}.{where}"


def compile_checked(
    path: Source,
    *,
    config: Config | PathLike = "m1",
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    samples: Mapping[str, ArrayLike] | ArrayLike | None = None,
    weights: str | None = None,
    dump: PathLike | None = None,
    fixed: Mapping[str, float] | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
) -> Program:
    """Compile an ONNX, Core ML or TFLite model, by its path or in memory, for one configuration.

    `shapes` gives an input's whole shape by its name, or a symbolic size by its own; a free first
    axis is 1 unless it says otherwise. `samples` are typical inputs, one or a batch, with which
    layers that would saturate or lose precision are rescaled by powers of two. `weights` is one of
    `WEIGHT_FORMS`; without it, they keep the form that the model gives them. `dump` is a folder
    that gets the graph after each pass, as text. `fixed` makes inputs constants. `inputs` and
    `outputs` name the tensors at which a part of the model begins and ends. The program remembers
    the model, so that its runs can be set against float32.
    """
    check_form(weights)
    configuration = load_config(config)
    part = Part.checked(inputs, outputs, fixed)
    dumps = [] if dump is None else dump_files(dump)
    clear(dumps)
    model, calibration = read_with_samples(path, shapes, samples, part)
    rebuild = partial(build, model, configuration, calibration, weights=weights)
    with about(name_of(path)):
        program = rebuild(dumps=dumps)[0]
    if rescaled := program.notes.get("rescaled"):
        more = f" and {len(rescaled) - _NAMED_LAYERS} more" * (len(rescaled) > _NAMED_LAYERS)
        caution(f"Rescaled to fit the samples: {', '.join(rescaled[:_NAMED_LAYERS])}{more}.")
    rounds_weights = weights not in (None, "fp16", "sparse")
    if rounds_weights and not configuration.compression:
        built = f"Configuration '{configuration.name}' is built without compression"
        caution(f"{built}, so the rounded weights are fp16.")
    attach_check(
        program, _Check(model, configuration, rebuild, weights if rounds_weights else None)
    )
    return program


def measure_accuracy(
    path: Source,
    inputs: Mapping[str, ArrayLike] | ArrayLike,
    *,
    config: Config | PathLike = "m1",
    shapes: Mapping[str, int | Sequence[int]] | None = None,
) -> Accuracy:
    """Compile a model with these inputs as samples, run them, and check as `openane run` does."""
    configuration = load_config(config)
    model, samples = read_with_samples(path, shapes, inputs)
    if not samples:
        raise InputError("accuracy is measured on inputs, and none were given")
    rebuild = partial(build, model, configuration, samples)
    with about(name_of(path)):
        outputs = golden_outputs(rebuild()[0], configuration, samples)
    return _Check(model, configuration, rebuild).judge(samples, outputs)


def golden_outputs(program: Program, config: Config, samples: Samples) -> dict[str, np.ndarray]:
    with Engine("golden", config, warns=False) as engine:
        session = engine.session(program, state={})
        runs = [session.run(sample).outputs for sample in samples]
    return {name: np.stack([each[name] for each in runs]) for name in runs[0]}


@np.errstate(all="ignore")
def output_errors(
    model: Model, samples: Samples, outputs: Mapping[str, np.ndarray]
) -> dict[str, tuple[float, int]]:
    """Each output's error and its worst sample. `outputs` are the engine's for all the samples."""
    graph, has_fills = model.graph, uses_fills(model, samples)
    ends = set(graph.outputs.values())
    sums = {name: np.zeros((len(samples), 3)) for name in graph.outputs}
    for item, sample in enumerate(samples):
        values = {node: value for node, _, value in evaluate(graph, sample) if node in ends}
        for name, node in graph.outputs.items():
            got = outputs[name].reshape(len(samples), -1)[item]
            sums[name][item] = squares(got, values[node], has_fills)
    return {
        name: (batch_error(items), int(np.argmax([_relative(each) for each in items])))
        for name, items in sums.items()
    }


@dataclass(frozen=True)
class _Check:
    """`rebuild` compiles the model again as it was compiled. `weights` is a form that rounds."""

    model: Model
    config: Config
    rebuild: Callable[..., tuple[Program, list[Probe]]]
    weights: str | None = None

    def __call__(self, inputs: Inputs, result: Result) -> Accuracy:
        samples = samples_for(self.model, by_name(inputs)) or [{}]
        return self.judge(samples, result.outputs)

    @np.errstate(all="ignore")
    def judge(self, samples: Samples, outputs: Mapping[str, np.ndarray]) -> Accuracy:
        errors = output_errors(self.model, samples, outputs)
        error, name, worst = max((error, name, item) for name, (error, item) in errors.items())
        if error <= TOLERANCE:
            return Accuracy(error, name)
        behind, item = Graph((), {name: self.model.graph.outputs[name]}), samples[worst]
        origin = _plain_origin(behind, item, uses_fills(self.model, samples))
        return Accuracy(error, name, *(origin or self._origin(behind, item)))

    def _origin(
        self, behind: Graph, item: Mapping[str, np.ndarray]
    ) -> tuple[str, str] | tuple[None, None]:
        """The first layer behind an output whose result is in trouble on this item, and why."""
        try:
            program, probes = self.rebuild(probed=True)
        except InputError:  # with every tensor kept, it may not fit the engine's memory
            return None, None
        reference = graph_reference(self.model, [probe.tensor.name for probe in probes])
        with Engine("golden", self.config) as engine:
            fills = uses_fills(self.model, [item])
            rows = compare_layers(engine, program, probes, [item], reference, has_fills=fills)
        nodes = behind.nodes()
        layers = {node.layer for node in nodes}
        troubled = (row for row in rows if row.layer in layers and row.trouble(TOLERANCE / 2))
        first = next(troubled, LayerError(nodes[-1].layer))
        if self.weights and not (first.saturated or first.overflowed):
            return first.layer, f"computes with weights that are rounded to {self.weights}"
        return first.layer, _cause(first, behind, item)


def squares(got: np.ndarray, wanted: np.ndarray, has_fills: bool) -> np.ndarray:
    """Of the error and of the wanted values; and the share of them that is wrongly finite."""
    got, wanted = (np.asarray(x, np.float64).ravel() for x in (got, wanted))
    is_finite = np.isfinite(wanted)
    agrees = is_filled(got, wanted) & (has_fills | ~is_finite) | np.isnan(wanted) & np.isinf(got)
    got, wanted = got[is_finite & ~agrees], wanted[is_finite & ~agrees]
    # An infinity is wholly wrong, however near the wanted value is to fp16's largest.
    errors = np.where(np.isfinite(got), got - wanted, np.maximum(np.abs(wanted), ENGINE_INFINITY))
    return np.array([errors @ errors, wanted @ wanted, np.mean(~is_finite & ~agrees)])


def _relative(sums: np.ndarray) -> float:
    error, signal, wrong = sums
    return max(math.sqrt(error / signal) if signal else float(error > 0), math.sqrt(wrong))


def batch_error(items: np.ndarray) -> float:
    """Over the whole batch, or that of its middle item if one large item hides it."""
    return max(_relative(items.mean(axis=0)), float(np.median([_relative(x) for x in items])))


def _plain_origin(
    graph: Graph, item: Mapping[str, np.ndarray], has_fills: bool
) -> tuple[str, str] | None:
    """What shows without running the engine: an input that fp16 cannot hold, or a NaN."""
    origin = None
    for node, _, value in evaluate(graph, item):
        if not node.inputs and node.layer in item:
            if _relative(squares(rounded(value), value, has_fills)) > TOLERANCE / 2:
                return node.layer, "is an input with values that fp16 cannot hold"
        elif not origin and np.isnan(value).any():
            origin = node.layer, "gives NaN, for which the engine has no value"
    return origin if np.isnan(value).any() else None


def _cause(row: LayerError, graph: Graph, item: Mapping[str, np.ndarray]) -> str:
    if row.saturated or row.overflowed:
        return row.trouble(TOLERANCE)
    if 0 < row.peak < 16 * _FAINT:
        return "gives values that are too small for fp16"
    earlier: list[Node] = []
    for node, sources, _ in evaluate(graph, item):
        earlier.append(node)
        if node.layer != row.layer:
            continue
        if any(np.mean((x != 0) & (np.abs(x) < _FAINT)) > 0.01 for x in sources):
            return "reads values that are too small for fp16"
        if isinstance(node.op, Compare):
            return "compares values that fp16 cannot tell apart"
    if any(isinstance(node.op, Quantize) for node in earlier):
        return "is quantised, and rounds some values to the neighbouring step"
    return "magnifies the rounding of the values that it reads"
