"""The compiler's stages, in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from numpy.typing import ArrayLike

from openane.compiler.backend.emission import Probe, emit
from openane.compiler.batching import read_for_samples
from openane.compiler.errors import locating_bugs
from openane.compiler.frontends.input_shapes import Shapes
from openane.compiler.frontends.part import Part
from openane.compiler.frontends.sources import Source
from openane.compiler.integers import Integers, plan_integers
from openane.compiler.ir.graph import Graph, Model
from openane.compiler.ir.operations import Composite, Convert, Exact, Operation, Pad, Quantize
from openane.compiler.ir.printer import format_graph
from openane.compiler.ir.verifier import verify
from openane.compiler.passes.angles import reduce_angles
from openane.compiler.passes.compress import compress
from openane.compiler.passes.expand import expand
from openane.compiler.passes.fusion import fuse
from openane.compiler.passes.legalize import legalize
from openane.compiler.passes.norms import find_norms, fold_gains
from openane.compiler.passes.packing import pack
from openane.compiler.passes.quantized import fold_quantization, round_early
from openane.compiler.passes.rescale import rescale
from openane.compiler.passes.widen import widen, with_digits
from openane.compiler.samples import Samples, by_name, samples_for
from openane.compiler.task_count import check_task_count
from openane.compiler.traits import kinds_of_work, traits
from openane.isa.config import Config
from openane.isa.errors import caution
from openane.isa.files import write_file
from openane.isa.program import Program


@dataclass
class Context:
    """What the user gave, and what passes leave for later ones and for the program's notes."""

    model: Model
    samples: Samples = ()
    weights: str | None = None
    notes: dict[str, object] = field(default_factory=dict)
    integers: Integers = field(default_factory=Integers)
    wide: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Pass:
    """`absent` are the operations that the graph must not have once it has run.

    With `is_fused`, nearly every node that computes is known to need a task of its own.
    """

    name: str
    run: Callable[[Graph, Context], Graph]
    absent: tuple[type[Operation], ...] = (Convert,)
    is_fused: bool = False


def _widen(graph: Graph, context: Context) -> Graph:
    graph, context.wide = widen(graph, context.integers)
    context.samples = with_digits(context.samples, context.wide)
    return graph


def _compress(graph: Graph, context: Context) -> Graph:
    if context.weights is not None:
        graph, context.notes["compression"] = compress(graph, context.weights)
    return graph


def _rescale(graph: Graph, context: Context) -> Graph:
    graph, rescaled = rescale(graph, context.samples)
    if rescaled:
        context.notes["rescaled"] = rescaled
    return graph


def _expand(graph: Graph, context: Context) -> Graph:
    context.notes["work"] = kinds_of_work(context.model, graph)  # while the norms are still whole
    return expand(graph, has_samples=bool(context.samples))


PASSES = [
    Pass("read", lambda graph, _: graph),  # so that a front end's graph is verified and dumped too
    Pass("integers", _widen),
    Pass("angles", lambda graph, _: reduce_angles(graph), absent=(Convert, *get_args(Exact))),
    Pass("fold-quantization", lambda graph, _: fold_quantization(graph)),
    Pass("fuse", lambda graph, _: fuse(find_norms(graph)), is_fused=True),
    Pass("round-early", lambda graph, _: round_early(graph)),
    Pass("compress", _compress),
    Pass("fold-gains", lambda graph, _: fold_gains(graph)),
    Pass("rescale", _rescale),
    Pass("expand", _expand, absent=(Convert, *get_args(Composite))),
    Pass("legalize", lambda graph, _: legalize(graph), absent=(Convert, Pad)),
    Pass("pack", lambda graph, _: pack(graph), absent=(Pad, Quantize), is_fused=True),
]


def read_with_samples(
    path: Source,
    shapes: Shapes | None,
    samples: Mapping[str, ArrayLike] | ArrayLike | None,
    part: Part | None = None,
) -> tuple[Model, Samples]:
    arrays = by_name(samples)
    model = read_for_samples(path, shapes, arrays, part or Part())
    runs = samples_for(model, arrays)
    for name, x in model.graph.named_inputs.items():
        if name in model.assumed and len(runs) <= 1:
            taken = f"The free first axis of {name!r} is taken as 1: {x.shape}."
            caution(f"{taken} --shape sets another.")
    return model, runs


def build(
    model: Model,
    config: Config,
    samples: Samples = (),
    *,
    weights: str | None = None,
    probed: bool = False,
    dumps: Sequence[Path] = (),
) -> tuple[Program, list[Probe]]:
    """`dumps` has a file for each pass, which gets the graph after it."""
    notes = {**model.notes, "traits": sorted(traits(model))}
    notes |= {"pictures": dict(model.pictures)} if model.pictures else {}
    graph, context = model.graph, Context(model, samples, weights, notes)
    with locating_bugs("the check of integers"):
        context.integers = plan_integers(model, samples)
    if ranges := {**model.integer_inputs, **context.integers.ranges}:
        context.notes["integers"] = {name: list(map(int, x)) for name, x in ranges.items()}
    for number, each in enumerate(PASSES):
        with locating_bugs(f"the pass '{each.name}'"):
            graph = each.run(graph, context)
            if dumps:  # first, so that a graph that is invalid can be read
                write_file(dumps[number], format_graph(graph))
            verify(graph, each.name, each.absent)
            if each.is_fused:
                check_task_count(graph)
    with locating_bugs("the back end"):
        return emit(graph, config, notes=context.notes, wide=context.wide, probed=probed)
