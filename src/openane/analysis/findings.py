"""`audit`: what a model, as it is written, would run into on one of Apple's engines."""

from dataclasses import replace

from openane.analysis import hazards as kinds
from openane.analysis.accuracy import TOLERANCE, golden_outputs, output_errors
from openane.analysis.answers import Answer, Block, Table, shortened
from openane.analysis.hazards import Hazard, hazards
from openane.analysis.report import Row
from openane.analysis.subjects import Given, open_model
from openane.compiler.frontends.input_shapes import Shapes
from openane.compiler.frontends.sources import Source, short_name
from openane.compiler.ir.graph import Graph, Model, Node
from openane.compiler.ir.operations import Constant, Input
from openane.compiler.pipeline import build
from openane.compiler.samples import Samples
from openane.compiler.traits import traits
from openane.isa.config import Config
from openane.isa.errors import InputError, caution
from openane.isa.text import counted
from openane.silicon.chips import MEASURED, PREDICTED, Chip, find_chip
from openane.silicon.operations import lacking_families

FORMAT = 1
LACKING = "operation"
_DETAILS = {
    kinds.OVERFLOW: "{count:,} of {size:,} values leave fp16, and reach {value:,.0f}",
    kinds.CONSTANT: "{count:,} of its constants leave fp16, and reach {value:,.0f}",
    kinds.SATURATION: "{count:,} of {size:,} sums leave the accumulator, and reach {value:,.0f}",
    kinds.UNDERFLOW: "{count:,} of {size:,} values sink below fp16, which costs {value:.0%}",
    kinds.FAINT_PRODUCTS: "its products sink below the accumulator's step, which costs {value:.0%}",
}


class Audit(Answer):
    def blocks(self) -> list[Block]:
        rows = [
            [shortened(x["layer"]), x["kind"], x["detail"], x["avoided_by"] or ""]
            for x in self.findings
        ]
        found = counted(len(rows), "finding") if rows else "Nothing found"
        ours = "cannot run it" if self.error is None else f"is {self.error:.2%} from float32"
        table: list[Block] = [Table(["Layer", "Finding", "Detail", "We avoid it by"], rows), ""]
        return [
            *(table if rows else []),
            f"{found} for the {self.chip}, on {counted(self.samples, 'input')}. "
            f"With our rewrites, our engine {ours}.",
            "Measured by others on the M1: sums saturate at 32,768, and products round to 2^-16.",
            f"The operations that the {self.chip} has are {self.labels['operations']}.",
            f"Predicted: every finding. The {self.chip} is taken to run the graph as written, with "
            "those limits; Apple's compiler may fuse or rescale too, or use the CPU.",
        ]


def audit(
    model: Source,
    inputs: Given = None,
    *,
    chip: str = "M1",
    shapes: Shapes | None = None,
    seed: int = 0,
) -> Audit:
    """Evaluate a model as it is written, and list its troubles, as `openane audit` does."""
    target = find_chip(chip)
    read, samples = open_model(model, shapes, inputs, seed)
    found = _over_samples(read.graph, samples)
    error, cures = _cures(read, samples, found)
    findings = [_finding(each, cure) for each, cure in zip(found, cures, strict=True)]
    findings += _lacking(read, target)
    arithmetic = MEASURED if target.name == "M1" else PREDICTED
    return Audit(
        format=FORMAT,
        model=short_name(model),
        chip=target.name,
        samples=len(samples),
        passed=not findings,
        findings=findings,
        error=error,
        labels={"limits": arithmetic, "operations": target.operations_label, "findings": PREDICTED},
    )


def _over_samples(graph: Graph, samples: Samples) -> list[Hazard]:
    """Each kind of each node once, as it is on the sample that is worst for it."""
    worst: dict[tuple[Node, str], Hazard] = {}
    for each in (hazard for sample in samples for hazard in hazards(graph, sample)):
        key = each.node, each.kind
        worst[key] = max(each, worst.get(key, each), key=lambda hazard: hazard.value)
    order = {node: number for number, node in enumerate(graph.nodes())}
    return sorted(worst.values(), key=lambda each: order[each.node])


def _cures(
    model: Model, samples: Samples, found: list[Hazard]
) -> tuple[float | None, list[str | None]]:
    """Our engine's error, and what spares it each hazard, if the outputs behind it are right."""
    config = Config()
    try:
        program, probes = build(model, config, samples, probed=True)
        outputs = golden_outputs(program, config, samples)
    except InputError as error:
        caution(f"Which of our rewrites help is unknown, since it does not compile: {error}")
        return None, [None] * len(found)
    errors = {name: error for name, (error, _) in output_errors(model, samples, outputs).items()}
    wrong = {name: x for name, x in model.graph.outputs.items() if errors[name] > TOLERANCE}
    suspects = set(replace(model.graph, inputs=(), outputs=wrong).nodes())
    exponents = {probe.tensor.name: probe.exponent for probe in probes}
    is_rescaled = bool(program.notes.get("rescaled"))
    cures = [None if x.node in suspects else _cure(x, exponents, is_rescaled) for x in found]
    return max(errors.values()), cures


def _cure(hazard: Hazard, exponents: dict[str, int], is_rescaled: bool) -> str | None:
    if isinstance(hazard.node.op, Input):
        return None
    if hazard.kind in (kinds.SATURATION, kinds.FAINT_PRODUCTS):
        return f"scaling the sums{', from samples' * is_rescaled}"
    if hazard.kind == kinds.CONSTANT or isinstance(hazard.node.op, Constant):
        return "rewriting the constant"
    if hazard.node.tensor not in exponents:
        return "fusing: it is never stored"
    exponent = exponents[hazard.node.tensor]
    return f"storing it times 2^{exponent}, from samples" if exponent else None


def _finding(hazard: Hazard, cure: str | None) -> Row:
    figures = {"count": hazard.count, "size": hazard.size, "value": hazard.value}
    return {
        "kind": hazard.kind,
        "layer": hazard.node.layer,
        "tensor": hazard.node.tensor or None,
        "detail": _DETAILS[hazard.kind].format(**figures),
        **figures,
        "avoided_by": cure,
    }


def _lacking(model: Model, chip: Chip) -> list[Row]:
    layers, rows = traits(model), []
    for family, found in lacking_families(layers, chip):
        for trait in found:
            names = layers[trait]
            others = f", here and in {counted(len(names) - 1, 'more layer')}" * (len(names) > 1)
            detail = f"{trait}{others}: the {chip.name} lacks {family.operations}"
            place = {"kind": LACKING, "layer": names[0], "tensor": None, "detail": detail}
            rows.append(
                {**place, "count": len(names), "size": None, "value": None, "avoided_by": None}
            )
    return rows
