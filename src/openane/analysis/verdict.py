"""`compare`: whether a model's outputs on the engine are right, and which node spoils them."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real

import numpy as np

from openane.analysis.accuracy import TOLERANCE, batch_error, squares
from openane.analysis.answers import Answer, Block, Table, shortened
from openane.analysis.comparison import LayerError, Outputs, compare_layers, uses_fills
from openane.analysis.references import Reference, graph_reference, onnxruntime_reference
from openane.analysis.report import Row
from openane.analysis.subjects import Given, open_model
from openane.compiler import check_form
from openane.compiler.errors import about
from openane.compiler.frontends.input_shapes import Shapes
from openane.compiler.frontends.sources import ONNX, Source, format_of, name_of
from openane.compiler.ir import curves
from openane.compiler.ir.graph import Graph, Model, Node
from openane.compiler.ir.operations import Activation, Movement, Softmax
from openane.compiler.pipeline import build
from openane.compiler.samples import Samples
from openane.isa.config import Config, load_config
from openane.isa.errors import Error, InputError, caution
from openane.isa.files import PathLike
from openane.isa.noted_inputs import noted
from openane.isa.text import counted
from openane.runtime.engine import Engine

FORMAT = 1
_PROBABILITY_SHARE = 0.1
"""Probabilities also pass if none is off by more than this share of the tolerance."""


class Comparison(Answer):
    def blocks(self) -> list[Block]:
        headings = "layer", "tensor", ">peak", ">worst error", ">relative", ">saturated", ""
        of_outputs = "output", ">relative", ">worst error", ">cosine", ">top-1 agrees", ""
        return [
            Table(headings, [_layer_cells(row) for row in self.layers]),
            "",
            Table(of_outputs, [_output_cells(row) for row in self.outputs]),
            "",
            f"Against float32 ({self.reference}), on {counted(self.samples, 'input')}.",
            *self._verdict(),
        ]

    def _verdict(self) -> list[str]:
        if self.passed:
            return [f"Every output passes, at a tolerance of {100 * self.tolerance:g}%."]
        hint = "--rescale shows what compiling with these inputs as samples does about it."
        blame = f"The first layer in trouble is '{self.first_trouble}': it {self.cause}."
        return [blame, *[hint] * (not self.rescale)]


def compare(
    model: Source,
    inputs: Given = None,
    *,
    config: Config | PathLike = "m1",
    shapes: Shapes | None = None,
    weights: str | None = None,
    rescale: bool = False,
    tolerance: float = TOLERANCE,
    backend: str = "golden",
    seed: int = 0,
    progress: Callable[[str], None] | bool | None = None,
) -> Comparison:
    """Run a model on the engine and in float32, as `openane compare` does."""
    if not isinstance(tolerance, Real) or not 0 < tolerance < math.inf:
        raise InputError(f"a tolerance is a positive number, not {tolerance!r}")
    check_form(weights)
    configuration = load_config(config)
    runs: list[Outputs] = []
    with Engine(backend, configuration, progress=progress) as engine:
        read, samples = open_model(model, shapes, inputs, seed)
        graph, fills = read.graph, uses_fills(read, samples)
        with about(name_of(model)):
            calibration = samples if rescale else ()
            program, probes = build(read, configuration, calibration, weights=weights, probed=True)
            names = [*(probe.tensor.name for probe in probes), *graph.outputs]
            source, reference = _reference(model, read, names, samples)
            layers = compare_layers(
                engine, program, probes, samples, reference, has_fills=fills, runs=runs
            )
    outputs = [
        _judged(name, node, [run[name] for run in runs], fills, tolerance)
        for name, node in graph.outputs.items()
    ]
    failed = {row["output"]: graph.outputs[row["output"]] for row in outputs if not row["passed"]}
    blamed, cause = _blame(Graph((), failed), layers, tolerance) if failed else (None, None)
    return Comparison(
        format=FORMAT,
        reference=source,
        samples=len(samples),
        tolerance=float(tolerance),
        rescale=bool(rescale),
        passed=not failed,
        first_trouble=blamed,
        cause=cause,
        outputs=outputs,
        layers=[_layer_row(row, tolerance) for row in layers],
    )


def _reference(
    source: Source, model: Model, names: Sequence[str], samples: Samples
) -> tuple[str, Reference]:
    if format_of(source) == ONNX:
        try:
            fixed = noted(model.notes, "fixed")
            reference = onnxruntime_reference(source, list(dict.fromkeys(names)), fixed)
            reference(samples[0])
            return "onnxruntime", reference
        except Error as error:
            reason = " ".join(str(error).split())[:160]
            caution(f"The reference is our own reading of the model, in numpy, as {reason}")
    return "numpy", graph_reference(model, names)


@np.errstate(all="ignore")
def _judged(
    name: str,
    node: Node,
    runs: Sequence[tuple[np.ndarray, np.ndarray]],
    has_fills: bool,
    tolerance: float,
) -> Row:
    error = batch_error(np.array([squares(*run, has_fills) for run in runs]))
    got, wanted = (
        np.stack([x.ravel() for x in side]).astype(float) for side in zip(*runs, strict=True)
    )
    is_finite = np.isfinite(got) & np.isfinite(wanted)
    a, b = got[is_finite], wanted[is_finite]
    worst, lengths = float(np.abs(a - b).max(initial=0)), np.linalg.norm(a) * np.linalg.norm(b)
    is_near = is_finite.all() and worst <= _PROBABILITY_SHARE * tolerance
    classes = next((size for size in reversed(node.shape) if size > 1), 1)
    tops = [x.reshape(-1, classes).argmax(axis=1) for x in (got, wanted)]
    has_classes = classes > 1 and (node.size == classes or node.ndim < 4)
    return {
        "output": name,
        "relative_error": error,
        "worst_error": worst,
        "cosine": float(a @ b / lengths) if lengths else float(not worst),
        "top1_agreement": float(np.mean(tops[0] == tops[1])) if has_classes else None,
        "passed": bool(error <= tolerance or (is_near and _is_probability(node))),
    }


def _is_probability(node: Node) -> bool:
    """Where a detector finds nothing, all its scores are tiny, and their ratios mean nothing."""
    if isinstance(op := node.op, Movement):
        return all(map(_is_probability, set(node.inputs)))
    is_sigmoid = isinstance(op, Activation) and op.curve == curves.SIGMOID
    return is_sigmoid or (isinstance(op, Softmax) and not op.is_log)


def _blame(behind: Graph, layers: Sequence[LayerError], tolerance: float) -> tuple[str, str]:
    """The first layer to leave its range, or else the one that adds most to its sources' error."""
    nodes = behind.nodes()
    names = {node.layer for node in nodes}
    for row in layers:
        if row.layer in names and (row.saturated or row.overflowed):
            return row.layer, row.trouble(tolerance)
    measured = {row.tensor: row.relative for row in layers if row.tensor}
    errors: dict[Node, float] = {}
    steps = []
    for node in nodes:
        before = max((errors[source] for source in node.inputs), default=0.0)
        errors[node] = after = measured.get(node.tensor, before)
        # An error that is large already may grow by any amount, and that is no news.
        rank = (before <= tolerance < after, after - before)
        steps.append((rank, before, after, node.layer))
    _, before, after, layer = max(steps, key=lambda step: step[0])
    if after <= before:
        return nodes[-1].layer, "gives values that fp16 cannot hold"
    return layer, f"loses precision, from a relative error of {before:.2%} to {after:.2%}"


def _layer_row(row: LayerError, tolerance: float) -> Row:
    return {
        "layer": row.layer,
        "tensor": row.tensor or None,
        "peak": row.peak,
        "worst_error": row.worst,
        "relative_error": row.relative,
        "saturated": row.saturated,
        "overflowed": row.overflowed,
        "trouble": row.trouble(tolerance) or None,
    }


def _layer_cells(row: Mapping[str, object]) -> list[object]:
    names = [shortened(str(row[key] or "")) for key in ("layer", "tensor")]
    figures = [f"{row['peak']:.4g}", f"{row['worst_error']:.2g}", f"{row['relative_error']:.3%}"]
    trouble = str(row["trouble"] or "").partition(", ")[0]
    return [*names, *(figures if row["tensor"] else [""] * 3), row["saturated"], trouble]


def _output_cells(row: Row) -> list[object]:
    errors = [f"{row['relative_error']:.3%}", f"{row['worst_error']:.2g}", f"{row['cosine']:.6f}"]
    agrees = "" if row["top1_agreement"] is None else f"{row['top1_agreement']:.1%}"
    return [shortened(row["output"]), *errors, agrees, "passes" if row["passed"] else "FAILS"]
